"""How a journal's attempts came apart: when their work stopped, and how long they took to go.

Times count from the origin.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from gangline.audit.happenings import Happenings
from gangline.audit.source import Step
from gangline.core.records import Job
from gangline.core.rows import replica_rows
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.jobs import Cause, Restart

_ALL = -1  # in place of a rank


class _Exit(NamedTuple):
    time: int
    told: int | None  # when it was ordered to stop, if it was


@dataclass(slots=True)
class Trouble:
    began: int
    # The first exit, if it was what showed the trouble: its rank and code.
    crash: tuple[int, int] | None = None
    # When each rank was first ordered to stop.
    told: dict[int, int] = field(default_factory=dict)
    # Each node's latest exit of any other replica.
    exits: dict[str, _Exit] = field(default_factory=dict)


class Troubles:
    def __init__(self, state: State, origin: int, happenings: Happenings) -> None:
        self._state, self._origin, self._happenings = state, origin, happenings
        self._found: dict[tuple[str, int], Trouble] = {}

    def of(self, job: Job, number: int) -> Trouble | None:
        return self._found.get((job.id, number))

    def take(self, step: Step) -> None:
        """Before the step is applied, while each event still belongs to the open attempt."""
        now, jobs, exits = step.time - self._origin, self._state.jobs, {}
        for event in step.events:
            if isinstance(event, e.ReplicaEnded) and event.exit_code is not None:
                job = jobs.get(event.launch.partition(".")[0])
                if job and (rank := self._rank_of(job, event)) is not None:
                    if trouble := self.of(job, len(job.attempts) - 1):
                        told = trouble.told.get(rank, trouble.told.get(_ALL))
                        trouble.exits[event.node] = _Exit(now, told)
                    exits[job.id] = (rank, event.exit_code)
            elif isinstance(event, e.AttemptBlamed) and (job := jobs.get(event.job)):
                crash = exits.get(job.id) if event.cause is Cause.ERROR else None
                self._found.setdefault((job.id, len(job.attempts) - 1), Trouble(now, crash))
            elif isinstance(event, e.StopOrdered) and (job := jobs.get(event.job)):
                trouble = self.of(job, len(job.attempts) - 1) or Trouble(now)
                for each in event.ranks or [_ALL]:
                    trouble.told.setdefault(each, now)

    def find_dead_nodes(self, job: Job) -> None:
        """Peers' errors show that a node had died, where its silence alone does not."""
        for number, attempt in enumerate(job.attempts):
            trouble = self.of(job, number)
            if trouble and trouble.crash and attempt.cause is Cause.NODE_LOST:
                for place in self._outages_in(job, number):
                    outage = self._happenings.outage(place)
                    if outage.lasts_ms is None:
                        self._happenings.found[place] = replace(outage, reboot=True)

    def halted(self, job: Job, number: int) -> int:
        """When the attempt stopped making progress."""
        attempt = job.attempts[number]
        if (trouble := self.of(job, number)) is None:
            return self._since_origin(attempt.end)
        outages = list(map(self._happenings.outage, self._outages_in(job, number)))
        if deaths := [each.at_ms for each in outages if each.reboot]:
            return min(trouble.began, *deaths)
        if trouble.crash or attempt.cause is not Cause.NODE_LOST:
            return trouble.began
        cut_off = {each.node for each in outages}
        if job.spec.restart is Restart.GANG and not cut_off >= self._nodes_of(job, number).keys():
            return trouble.began
        # Replicas that are only cut off work on, until they are replaced, return or lose a peer.
        successors = (each.running_at for each in job.attempts[number + 1 :])
        ends = [
            self._since_origin(next(filter(None, successors), job.ended)),
            *(each.at_ms + each.lasts_ms for each in outages if each.lasts_ms is not None),
            *(each.time for each in trouble.exits.values()),
            *(trouble.told.values() if job.spec.restart is Restart.REPLICA else ()),
        ]
        if job.spec.cut_off_ms is not None:
            ends += [each.at_ms + job.spec.cut_off_ms for each in outages]
        return max(trouble.began, min(ends)) if outages else trouble.began

    def times_to_stop(self, job: Job, number: int, halted: int) -> list[int]:
        if (trouble := self.of(job, number)) is None:
            return []
        exits = [each for node, each in trouble.exits.items() if not self._late(node, each, halted)]
        if job.spec.restart is Restart.REPLICA:
            # Peers survive, and are stopped later or not at all.
            return [each.time - each.told for each in exits if each.told is not None]
        # Errors that followed a node's death were its peers stopping.
        if trouble.crash and trouble.began > halted and not trouble.exits:
            return [trouble.began - halted]
        return [each.time - halted for each in exits]

    def _late(self, node: str, exit: _Exit, halted: int) -> bool:
        """A node that was cut off reported its exits late, so those say nothing of the job."""
        outages = map(self._happenings.outage, self._happenings.outages.get(node, ()))
        return any(
            each.at_ms <= exit.time and halted <= each.at_ms + (each.lasts_ms or 0)
            for each in outages
        )

    def _rank_of(self, job: Job, ended: e.ReplicaEnded) -> int | None:
        """None unless the replica still belongs to its gang."""
        replica = self._state.nodes[ended.node].replicas.get(ended.launch)
        if replica and self._state.gangs[job.id].ranks.get(replica.rank) is replica:
            return replica.rank
        return None

    def _since_origin(self, time: int | None) -> int:
        """None is the journal's end."""
        return (self._state.pool.time if time is None else time) - self._origin

    def _nodes_of(self, job: Job, number: int) -> dict[str, None]:
        return {replica.node: None for replica in replica_rows(job, number)}

    def _outages_in(self, job: Job, number: int) -> list[int]:
        attempt, outages = job.attempts[number], self._happenings.outages
        if not outages:
            return []
        first, last = self._since_origin(attempt.start), self._since_origin(attempt.end)
        places = [place for node in self._nodes_of(job, number) for place in outages.get(node, ())]
        spans = {place: self._happenings.outage(place) for place in places}
        # One of no length at the very start is what ended the attempt before.
        return [
            place
            for place, outage in spans.items()
            if first + (outage.lasts_ms == 0) <= outage.at_ms <= last
        ]
