"""Why a job waits, worked out from a copy of the state when someone asks."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from gangline.core.placement.demand import Demand, Need
from gangline.core.placement.index import RoomIndex, objections
from gangline.core.placement.packer import kind_objection
from gangline.core.placement.plan import plan_gang
from gangline.core.placement.rings import is_legal
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
from gangline.core.records import Node
from gangline.core.reservations.explain import why_kept_out, why_member_waits
from gangline.core.reservations.fence import Fence
from gangline.core.reservations.occupancy import reservation_of
from gangline.core.schedule import claimed_nodes
from gangline.core.sharing.preemption import Search
from gangline.core.sharing.quotas import Accounts, exceeded, held, promised
from gangline.core.sharing.spares import kept_from
from gangline.core.sharing.victims import Claims, may_preempt
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.shapes import DEVICES, WHOLE
from gangline.model.units import plural
from gangline.model.wording import amount_text

FITS = "with room"


class Explainer:
    """It shares work between the lines that it is asked about. Use it before the state changes."""

    def __init__(self, state: State, *, brief: bool) -> None:
        """`brief` leaves out what preempting could do, which looks at every running job."""
        self._state, self._brief = state, brief
        self._reasons: dict[Line, str] = {}
        self._emptied: dict[object, Supply] = {}

    def why_waiting(self, line: Line) -> str:
        if line not in self._reasons:
            self._state.capacity.refresh()
            self._reasons[line] = why_never(self._state, line) or self._why_not_now(line)
        return self._reasons[line]

    @cached_property
    def _promised(self) -> Accounts:
        return promised(self._state)

    def _why_not_now(self, line: Line) -> str:
        state, demand = self._state, _without_wishes(line.demand)
        job = state.jobs[line.first]
        if state.queues.is_stopped(line.queue):
            return f"queue {line.queue} is stopped"
        if reservation := reservation_of(state, job):
            return why_member_waits(state, job, demand, reservation)
        if job.claim and job.claim.victims:
            return f"waiting for {plural(len(job.claim.victims), 'preempted job')} to stop"
        if over := exceeded(state, line.queue, line.user, line.amounts, self._promised):
            account, resource = over
            most = dict(state.queues.ceilings(line.queue, line.user))[account][resource]
            used = amount_text(resource, held(state, account, resource, self._promised))
            limit = amount_text(resource, most)
            return f"{_owner(account)} holds {used} against a limit of {limit}"
        supply = state.supply(state.capacity.free)
        if _fits(state, demand, supply):
            if not _fits(state, demand, supply.but(kept_from(state, line))):
                return "there is room, but it is kept as a spare for another job's recovery"
            if kept := why_kept_out(state, job, demand, supply):
                return kept
            return "there is room, but it is held for a job that is ahead of this one"
        shortfall = _shortfall(demand, supply)
        if not _fits(state, demand, state.supply(state.capacity.usable)):
            return f"needs {_wanted(demand)}; {shortfall} until nodes or devices return to service"
        return f"waiting for room for {_wanted(demand)}; {shortfall}{self._by_preempting(line)}"

    def _by_preempting(self, line: Line) -> str:
        state = self._state
        if self._brief or not may_preempt(state, line):
            return ""
        if not (claims := Claims(state, line, self._promised)):
            return ""
        closed = claimed_nodes(state) | kept_from(state, line)
        supply = self._without_victims(line, claims).but(closed)
        supply = Fence(state).around(supply, state.jobs[line.first].spec)
        if _fits(state, line.demand, supply):
            return "; it will preempt others once they have had their minimum run time"
        return f"; even by preempting all that it may, {_shortfall(line.demand, supply)}"

    def _without_victims(self, line: Line, claims: Claims) -> Supply:
        """The nodes as they would be once it had preempted all that it may."""
        state, key = self._state, (line.queue, frozenset(claims.kinds.items()))
        if key in self._emptied and not line.recovering:
            return self._emptied[key]
        search = Search(state, line, claims, {}, self._promised, None)
        supply = search.supply_without(claims.allowed(claims.victims()))
        if line.recovering:  # its victims are its own
            return supply
        index = RoomIndex()  # or each line would index the changed nodes anew
        for name in sorted(state.capacity.hardware):
            index.put(name, supply.room(name))
        return self._emptied.setdefault(key, state.supply(index))


def why_never(state: State, line: Line) -> str | None:
    """Why it would not start even if the pool were empty and well."""
    demand, installed = line.demand, state.supply(state.capacity.installed)
    if not all(demand.roles):
        return "can never fit: no device can be cut into a virtual NPU of that many cores"
    if not state.nodes:
        return f"needs {_wanted(demand)}; no node has joined its pool"
    for account, ceiling in state.queues.ceilings(line.queue, line.user):
        for resource, most in ceiling.items():
            if line.amounts.get(resource, 0) > most:
                wanted, limit = (amount_text(resource, n) for n in (line.amounts[resource], most))
                return (
                    f"can never fit: needs {wanted}, and {_owner(account)} has a limit of {limit}"
                )
    if _fits(state, demand, installed):
        return None
    counts = ruled_out(state, demand, state.capacity.installed)
    causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.most_common(3))
    shortfall = _shortfall(demand, installed)
    return f"can never fit on this pool's nodes ({causes}): needs {_wanted(demand)}; {shortfall}"


def ruled_out(state: State, demand: Demand, index: RoomIndex) -> Counter[str]:
    """How many nodes each cause rules out, for the role that is shortest of room."""
    need = _scarcest(demand, state.supply(index))[0]
    counts, eligible = Counter[str](), state.capacity.eligible(need)
    for bucket in index.with_devices(0):
        if count := len(bucket.names if eligible is None else eligible.intersection(bucket.names)):
            fits = state.packer.fit(need, bucket)[0]
            counts[FITS if fits else _lack(state, need, bucket.room)] += count
    present = index.by_name.keys() if eligible is None else eligible & index.by_name.keys()
    if len(present) < len(state.nodes):
        objection = objections(need)
        others = map(state.nodes.__getitem__, sorted(state.nodes.keys() - present))
        counts.update(objection(node) or _absence(node) for node in others)
    return counts


def _fits(state: State, demand: Demand, supply: Supply) -> bool:
    return plan_gang(_without_wishes(demand), supply, state.pool.policy) is not None


def _without_wishes(demand: Demand) -> Demand:
    """A preferred topology decides where a gang goes but never whether, and is dear to plan for."""
    wishes = demand.topology and not demand.topology.required
    return replace(demand, topology=None, blocks=[]) if wishes else demand


def _owner(account: str) -> str:
    queue, _, user = account.partition("/")
    return f"user {user} in queue {queue}" if user else f"queue {queue}"


def _absence(node: Node) -> str:
    if node.presence != "alive":
        return "not heard from"
    return "faulty or under repair" if node.service == "open" else "cordoned or drained"


def _lack(state: State, need: Need, room: Room) -> str:
    if objection := kind_objection(need, room.kind):
        return objection
    product = state.packer.products.get(room.kind.product)
    if (
        product
        and need.devices
        and need.share == WHOLE
        and not is_legal(product, need.devices, alone=need.alone)
    ):
        return f"on which {need.devices} is not a legal device count"
    free = dict(room.resources)
    lacks = {
        "short of devices": sum(card >= need.share for card in room.cards) < need.devices,
        "short of CPU": room.cpu_milli < need.cpu_milli,
        "short of memory": room.memory_mib < need.memory_mib,
        **{f"short of {name}": free.get(name, 0) < each for name, each in need.resources.items()},
        "with its port or exclusive name taken": need.rules
        and set(need.rules.locks) & set(room.locks),
        "at the limit of replicas": not room.replicas,
    }
    return next((cause for cause, applies in lacks.items() if applies), "with no ring that fits")


def _scarcest(demand: Demand, supply: Supply) -> tuple[Need, int]:
    """A role's best shape, and how many replicas of it there is room for."""

    def room_for(need: Need) -> tuple[Need, int]:
        return need, sum(count for _, count in supply.choose(need, None, None, ()))

    best = [max(map(room_for, options), key=lambda each: each[1]) for options in demand.roles]
    return min(best, key=lambda each: each[1] - each[0].least)


def _shortfall(demand: Demand, supply: Supply) -> str:
    need, room = _scarcest(demand, supply)
    if (short := need.least - room) <= 0:
        topology = demand.topology
        where = (
            f"within one {topology.level}"
            if topology and topology.required
            else "for all roles at once"
        )
        return f"there is no room {where}"
    devices = f" ({amount_text(DEVICES, short * need.size[0])})" if need.devices else ""
    return f"there is room for {room:,}, which is {plural(short, 'replica')}{devices} short"


def _wanted(demand: Demand) -> str:
    return " and ".join(_describe(options[0]) for options in demand.roles if options[0].replicas)


def _describe(need: Need) -> str:
    sizes = [
        amount_text(resource, amount) for resource, amount in need.amounts(1).items() if amount
    ]
    return plural(need.least, "replica") + (f" of {', '.join(sizes)}" if sizes else "")
