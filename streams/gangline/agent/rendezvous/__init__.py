"""What a replica is told about its gang. Pure, so that a dry run can show the very same."""

from collections.abc import Callable, Iterable, Iterator

from gangline.agent.rendezvous import ascend, frameworks
from gangline.agent.rendezvous.hccl import table_of
from gangline.agent.rendezvous.layout import Layout
from gangline.model.commands import Start
from gangline.model.rendezvous import Member

RANK_TABLE = "hccl.json"


def all_variables(
    starts: Iterable[Start], members: list[Member]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rank and variables of every launch of one attempt, for one look at its members.

    Raises Refused if no process could hold them.
    """
    tell = None
    for start in starts:
        tell = tell or _teller(start, members)
        for launch in start.launches:
            yield launch.rank, tell(start, launch.rank)


def rank_table(start: Start, members: list[Member]) -> bytes | None:
    """The text of `hccl.json`, if the job wants one. Raises Refused if HCCL could not use it."""
    gang = start.rendezvous
    if not (gang and gang.ascend and gang.ascend.rank_table):
        return None
    return table_of(start.job, Layout(gang, members, start.port), gang.ascend)


def _teller(start: Start, members: list[Member]) -> Callable[[Start, int], dict[str, str]]:
    if (gang := start.rendezvous) is None:
        return lambda start, rank: {}
    layout, wishes = Layout(gang, members, start.port), gang.ascend
    if wishes and wishes.variables:
        return lambda start, rank: ascend.variables(start, layout, layout.seats[rank], wishes)
    return lambda start, rank: frameworks.variables(start, layout, layout.seats[rank])
