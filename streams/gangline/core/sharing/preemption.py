"""Find the cheapest jobs to stop that are enough for a waiting gang to start."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gangline.core.placement.demand import Need
from gangline.core.placement.plan import Plan, amounts_in, plan_gang
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Price, Supply
from gangline.core.records import ABANDONED, Replica
from gangline.core.reservations.fence import Fence
from gangline.core.sharing.quotas import Accounts, charged, exceeded, within_limits
from gangline.core.sharing.usage import accounts_of, amounts_held
from gangline.core.sharing.victims import Claims, Victim
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.shapes import CPU, DEVICES, MEMORY

MOST_TRIED_ALONE = 32


class Eviction(NamedTuple):
    victims: list[Victim]
    plan: Plan

    @property
    def cost(self) -> int:
        return sum(victim.cost for victim in self.victims)


class Search:
    """The best set is hard to find, so it tries several plain ways and keeps the cheapest."""

    def __init__(
        self,
        state: State,
        line: Line,
        claims: Claims,
        closed: dict[str, Room | None],
        promised: Accounts,
        fence: Fence | None,
    ) -> None:
        self._state, self._line, self._claims = state, line, claims
        self._closed, self._promised, self._fence = closed, promised, fence
        self._rooms: dict[tuple[str, frozenset[str]], Room] = {}

    def cheapest(self, victims: list[Victim]) -> Eviction | None:
        if unaided := self._plan([]):
            return Eviction([], unaided)
        by_value = sorted(victims, key=lambda victim: victim.cost / victim.size)
        found = self._cheapest(by_value)
        if found and len(self._claims.allowed(sorted(found.victims, key=_size))) < len(
            found.victims
        ):
            return self._cheapest(self._claims.allowed(by_value))
        return found

    def supply_without(self, victims: list[Victim]) -> Supply:
        state, gone = self._state, {victim.job.id for victim in victims}
        names = {replica.node for job in gone for replica in state.gangs[job].ranks.values()}
        rooms: dict[str, Room | None] = {}
        for name in sorted(names & state.capacity.hardware.keys()):
            replicas = state.nodes[name].replicas.values()
            key = (name, frozenset(each.job for each in replicas if each.job in gone))
            if key not in self._rooms:
                staying = (
                    each for each in replicas if each.job not in gone or each.phase is ABANDONED
                )
                self._rooms[key] = state.capacity.hardware[name].beside(staying)[0]
            rooms[name] = self._rooms[key]
        supply = state.supply(state.capacity.free).but(rooms | self._closed)
        return (
            self._fence.around(supply, state.jobs[self._line.first].spec) if self._fence else supply
        )

    def _cheapest(self, by_value: list[Victim]) -> Eviction | None:
        if not (plan := self._plan(by_value)):
            return None
        plans = [self._plan(by_value, self._price(by_value, shared)) for shared in (True, False)]
        least, most = 0, len(by_value)
        while least < most:
            middle = (least + most) // 2
            if shorter := self._plan(by_value[:middle]):
                plan, most = shorter, middle
            else:
                least = middle + 1
        tries = [(each, by_value) for each in plans if each] + [(plan, by_value[:most])]
        found = [trimmed for each in tries if (trimmed := self._trimmed(*each))]
        if (best := min(found, key=lambda each: each.cost, default=None)) is None:
            return None
        cheaper = sorted(
            (each for each in by_value if each.cost < best.cost), key=lambda each: each[:2]
        )
        free = self._state.capacity.free.devices
        enough = [each for each in cheaper if free + each.amounts[DEVICES] >= self._line.size[0]]
        for victim in enough[:MOST_TRIED_ALONE]:
            if alone := self._plan([victim]):
                return Eviction([victim], alone)
        return best

    def _changes(self, victims: list[Victim]) -> Accounts:
        changes = {account: dict(amounts) for account, amounts in self._promised.items()}
        if self._state.pool.policy.queues:
            for victim in victims:
                charged(changes, victim.job.spec.queue, victim.job.user, victim.amounts, -1)
        return changes

    def _plan(self, victims: list[Victim], price: Price | None = None) -> Plan | None:
        state, line, changes = self._state, self._line, self._changes(victims)
        if (demand := within_limits(state, line, changes)) is None:
            return None
        plan = plan_gang(demand, self.supply_without(victims), state.pool.policy, price)
        return (
            plan
            if plan and not exceeded(state, line.queue, line.user, amounts_in(plan), changes)
            else None
        )

    def _trimmed(self, plan: Plan, victims: list[Victim]) -> Eviction | None:
        """Keep those that are in the plan's way or over a limit, then spare whom it can."""
        state, amounts = self._state, amounts_in(plan)
        in_the_way = {
            each.job for spot in plan for each in state.nodes[spot.node].replicas.values()
        }
        chosen = [victim for victim in victims if victim.job.id in in_the_way]
        others = [victim for victim in victims if victim.job.id not in in_the_way]
        while over := exceeded(
            state, self._line.queue, self._line.user, amounts, self._changes(chosen)
        ):
            relief = next(
                each
                for each in others
                if each.amounts.get(over[1])
                and over[0] in accounts_of(each.job.spec.queue, each.job.user)
            )
            chosen.append(others.pop(others.index(relief)))
        # Planning is greedy. What counts is that the plain planner finds room once they are gone.
        if not (plain := self._plan(chosen)):
            return None
        for victim in sorted(chosen, key=lambda victim: victim[:2], reverse=True):
            rest = [each for each in chosen if each is not victim]
            freed = state.capacity.free.devices + sum(each.amounts[DEVICES] for each in rest)
            if freed >= self._line.size[0] and (without := self._plan(rest)):
                chosen, plain = rest, without
        return Eviction(chosen, plain)

    def _price(self, victims: list[Victim], shared: bool) -> Price:
        """Of making room on one node. A gang's cost is `shared` among its nodes, or is each's."""
        state, by_job = self._state, {victim.job.id: victim for victim in victims}

        def price(need: Need, name: str, count: int) -> float:
            room = state.capacity.free.by_name[name].room
            short = [
                count * amount - free for amount, free in zip(need.size, room.size, strict=True)
            ]
            options = list(_occupants(state.nodes[name].replicas.values(), by_job, shared))
            if max(short) <= 0:
                fits = state.packer.fit(need, state.capacity.free.by_name[name])[0] >= count
                return 0.0 if fits else sum(cost for cost, _ in options) / count
            alone = [cost for cost, gives in options if all(map(int.__ge__, gives, short))]
            total = 0.0
            for cost, gives in sorted(options, key=lambda each: each[0] / (1 + each[1][0])):
                if any(given and lacking > 0 for given, lacking in zip(gives, short, strict=True)):
                    total += cost
                    short = [lacking - given for lacking, given in zip(short, gives, strict=True)]
            return min([total, *alone]) / count

        return price


def _occupants(
    replicas: Iterable[Replica], victims: dict[str, Victim], shared: bool
) -> Iterator[tuple[float, list[int]]]:
    """For each victim on a node, its cost and what it holds there."""
    here: dict[str, list[Replica]] = {}
    for replica in replicas:
        if replica.job in victims and replica.phase is not ABANDONED:
            here.setdefault(replica.job, []).append(replica)
    for job_id, own in here.items():
        victim, amounts = victims[job_id], amounts_held(own)
        part = len(own) / victim.job.attempts[-1].size if shared else 1
        yield victim.cost * part, [amounts[DEVICES], amounts[CPU], amounts[MEMORY]]


def _size(victim: Victim) -> int:
    return victim.size
