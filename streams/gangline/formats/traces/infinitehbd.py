"""The InfiniteHBD trace of node faults and repairs."""

import re
import unicodedata
from collections import defaultdict, deque
from functools import lru_cache
from heapq import heappop, heappush
from random import Random
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from gangline.formats.traces import bounds
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.records import records
from gangline.formats.traces.source import Source
from gangline.model import limits
from gangline.model.base import Text
from gangline.model.units import DAY
from gangline.model.workload import Fault, Happening, SimNode, Workload

# The trace watched this many nodes, but names only those that failed.
_WATCHED_NODES = 400
_CODE_LENGTH = 40


class _FaultType(Struct, frozen=True):
    level: Text = field(name="Level", default="")
    component: Text = field(name="Class", default="")
    symptom: Text = field(name="Desc", default="")


class _Event(Struct):
    node_id: str
    event_time: Annotated[float, Meta(ge=0, le=limits.DURATION_MS // DAY)]
    event_type: Literal["fault_start", "fault_end"]
    fault_type: _FaultType


class _Mark(NamedTuple):
    """When something happened. The place in the file orders equal times."""

    at_ms: int
    place: int


class _Spell(NamedTuple):
    """One fault, from its start to its repair."""

    code: str
    start: _Mark
    end: _Mark | None


def read(source: Source, options: TraceOptions) -> Workload:
    histories = _histories(source)
    if not histories:
        source.refuse_for_want_of("fault")
    traced = len(histories)
    histories += [[] for _ in range(_WATCHED_NODES - traced)]
    source.remark(f"the {traced:,} nodes with faults are taken to be among {len(histories):,}")
    names = sorted(set(options.node_names))
    nodes = []
    if not names:
        names = [f"node-{index:03}" for index in range(len(histories))]
        nodes = [SimNode(name, options.node_devices) for name in names]
    if sum(map(len, histories)) * len(names) / len(histories) > bounds.FAULTS:
        source.refuse(f"makes more than the limit of {bounds.FAULTS:,} faults on this cluster")
    if len(names) != len(histories):
        source.remark(f"the cluster's {len(names):,} nodes fail at the trace's rate per node")
    dealt = _deal(histories, len(names), Random(options.seed or 0))
    marked = [
        event for name, spells in zip(names, dealt, strict=True) for event in _events(name, spells)
    ]
    marked.sort(key=lambda event: event[0])
    happenings: list[Happening] = [fault for _, fault in marked]
    return Workload(nodes=nodes, happenings=happenings)


def _histories(source: Source) -> list[list[_Spell]]:
    """Each node's faults. An end belongs to the oldest open fault of its type on its node."""
    events = [
        (_Mark(round(event.event_time * DAY), place), event)
        for place, (_, event) in enumerate(records(source, _Event))
    ]
    events.sort(key=lambda pair: (pair[0].at_ms, pair[1].event_type == "fault_end"))
    spells: defaultdict[str, list[_Spell]] = defaultdict(list)
    begun: defaultdict[tuple[str, _FaultType], deque[_Mark]] = defaultdict(deque)
    for mark, event in events:
        starts = begun[event.node_id, event.fault_type]
        if event.event_type == "fault_start":
            starts.append(mark)
        elif starts:
            start = starts.popleft()
            spells[event.node_id].append(_Spell(_code(event.fault_type), start, max(start, mark)))
        else:
            source.count("repairs skipped because no fault began before them")
    for (node, fault_type), starts in begun.items():
        source.count("faults that are never repaired", len(starts))
        for start in starts:
            spells[node].append(_Spell(_code(fault_type), start, None))
    return [spells[node] for node in sorted(spells)]


@lru_cache(maxsize=4096)
def _code(fault_type: _FaultType) -> str:
    """Such as `nic-link-speed-low`."""
    text = unicodedata.normalize("NFKC", f"{fault_type.component} {fault_type.symptom}".lower())
    text = re.sub(r"\([^()]*\)", " ", text)
    code = "-".join(dict.fromkeys(re.findall(r"[a-z0-9]+", text))) or "fault"
    return code if len(code) <= _CODE_LENGTH else code[: _CODE_LENGTH + 1].rsplit("-", 1)[0]


def _deal(histories: list[list[_Spell]], nodes: int, random: Random) -> list[list[_Spell]]:
    """One history for each node, with the trace's rate of faults per node."""
    window = 1 + max((s.end or s.start).at_ms for spells in histories for s in spells)
    dealt: list[list[_Spell]] = []
    while (wanted := min(nodes - len(dealt), len(histories))) > 0:
        # Even steps through the nodes ranked by faults keep a small cluster's rate near the true.
        ranked = sorted(random.sample(histories, len(histories)), key=len)
        first = random.randrange(len(ranked))
        hand = [ranked[(first + step * len(ranked)) // wanted] for step in range(wanted)]
        # A history that is used again is moved in time, or its nodes would fail in step.
        shift = random.randrange(window) if dealt else 0
        dealt += [[_moved(spell, shift, window) for spell in spells] for spells in hand]
    random.shuffle(dealt)
    return dealt


def _moved(spell: _Spell, shift: int, window: int) -> _Spell:
    code, start, end = spell
    by = (start.at_ms + shift) % window - start.at_ms
    moved_end = None if end is None else _Mark(end.at_ms + by, end.place)
    return _Spell(code, _Mark(start.at_ms + by, start.place), moved_end)


def _events(node: str, spells: list[_Spell]) -> list[tuple[_Mark, Fault]]:
    """Faults with one code that overlap are numbered, so that a repair clears only its own."""
    events = []
    used: defaultdict[str, int] = defaultdict(int)
    repairs: defaultdict[str, list[tuple[_Mark, str]]] = defaultdict(list)
    for stem, start, end in sorted(spells, key=lambda spell: spell.start):
        if repairs[stem] and repairs[stem][0][0] < start:
            _, code = heappop(repairs[stem])
        else:
            used[stem] += 1
            code = stem if used[stem] == 1 else f"{stem}.{used[stem]}"
        events.append((start, Fault(start.at_ms, node, None, code)))
        if end is not None:
            heappush(repairs[stem], (end, code))
            events.append((end, Fault(end.at_ms, node, None, code, clear=True)))
    return events
