"""All-or-nothing placement of one gang: its roles, and the blocks that its topology asks for."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from gangline.core.placement.demand import Block, Demand, Need
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Price, Sizes, Supply
from gangline.model.policy import Policy
from gangline.model.shapes import Amounts


class Spot(NamedTuple):
    role: int
    need: Need
    node: str
    replicas: int


# A role's spots are in the order of its ranks.
Plan = list[Spot]


def plan_gang(
    demand: Demand,
    supply: Supply,
    policy: Policy,
    price: Price | None = None,
    only: Sequence[str] | None = None,
) -> Plan | None:
    if only is not None and demand.topology:
        supply, only = supply.but(dict.fromkeys(sorted(supply.capacity.nodes.keys() - only))), None
    planner = _Planner(demand, supply, policy, price)
    # Much the cheaper question, and if it has no answer the other has none.
    anywhere = planner.roles(demand.roles, only)
    return planner.blocks() if anywhere and demand.topology else anywhere


def amounts_in(plan: Plan) -> Amounts:
    total: Amounts = {}
    for need, spots in groupby(plan, attrgetter("need")):
        for name, amount in need.amounts(sum(spot.replicas for spot in spots)).items():
            total[name] = total.get(name, 0) + amount
    return total


def nodes_in(plan: Plan) -> list[str]:
    return list(dict.fromkeys(spot.node for spot in plan))


def remaining(supply: Supply, plan: Plan) -> Supply:
    rooms: dict[str, Room] = {}
    for spot in plan:
        room = rooms.get(spot.node) or supply.room(spot.node)
        assert room
        rooms[spot.node] = supply.packer.after(spot.need, room, spot.replicas)
    return supply.but(rooms)


class _Planner:
    def __init__(self, demand: Demand, supply: Supply, policy: Policy, price: Price | None) -> None:
        self._demand, self._supply, self._policy, self._price = demand, supply, policy, price
        self._plan: Plan = []
        # By level and need.
        self._sizes: dict[tuple[str, bytes], tuple[Need, Sizes]] = {}

    def roles(
        self, roles: list[list[Need]], only: Sequence[str] | None, price: Price | None = None
    ) -> Plan | None:
        if not all(roles):
            return None
        plan: Plan = []
        supply = self._supply
        # Those with the fewest places to go choose first.
        for role in sorted(range(len(roles)), key=lambda n: _pickiness(roles[n][0]), reverse=True):
            if not roles[role][0].replicas:
                continue
            spots = self._role(role, roles[role], supply, only, price or self._price)
            if spots is None:
                return None
            plan += spots
            if len(roles) > 1:
                supply = remaining(supply, spots)
        return plan

    def _role(
        self,
        role: int,
        options: list[Need],
        supply: Supply,
        only: Sequence[str] | None,
        price: Price | None,
    ) -> Plan | None:
        earlier = [spot for spot in self._plan if spot.role == role]
        present = [*self._demand.present[role]] if self._demand.present else []
        for need in options:
            if earlier and (need.shape, need.cores) != (
                earlier[0].need.shape,
                earlier[0].need.cores,
            ):
                continue
            if need.rules and need.rules.max_per:
                present += [spot.node for spot in earlier for _ in range(spot.replicas)]
            chosen = supply.choose(need, only, price, present)
            if chosen and sum([count for _, count in chosen]) >= need.least:
                if len(chosen) > 1:
                    chosen.sort(key=self._network_order)
                return [Spot(role, need, name, count) for name, count in chosen]
        return None

    def _network_order(self, chosen: tuple[str, int]) -> tuple[str, ...]:
        """So that neighbouring ranks are close."""
        labels, topology = (
            self._supply.capacity.nodes[chosen[0]].registration.labels,
            self._demand.topology,
        )
        levels = self._policy.levels[::-1]
        if topology and topology.level not in levels:
            levels = [topology.level, *levels]
        return (*(labels.get(level, "") for level in levels), chosen[0])

    def blocks(self) -> Plan | None:
        for block in self._demand.blocks:
            roles = [
                [need.times(count) for need in options]
                for options, count in zip(self._demand.roles, block.missing, strict=True)
            ]
            if (spots := self._block(block, roles)) is None:
                return None
            self._plan += spots
            if block is not self._demand.blocks[-1]:
                self._use(spots)
        return self._plan

    def _use(self, spots: Plan) -> None:
        before, self._supply = self._supply, remaining(self._supply, spots)
        for (level, _), (need, sizes) in self._sizes.items():
            for sign, supply in ((-1, before), (1, self._supply)):
                for value, change in supply.by_domain(need, level, nodes_in(spots)).items():
                    replicas, nodes = sizes.get(value, (0, 0))
                    sizes[value] = replicas + sign * change[0], nodes + sign * change[1]

    def _block(self, block: Block, roles: list[list[Need]]) -> Plan | None:
        topology, levels = self._demand.topology, self._policy.levels
        assert topology
        lead = max(
            (options for options in roles if options[0].replicas),
            key=lambda each: _pickiness(each[0]),
        )
        wider = levels[levels.index(topology.level) + 1 :] if topology.level in levels else []
        for level in [topology.level, *([] if topology.required else wider)]:
            plans = (self.roles(roles, nodes) for nodes in self._domains(level, block, lead))
            found = filter(None, plans)
            if (
                plan := min(found, key=self._cost, default=None)
                if self._price
                else next(found, None)
            ):
                return plan
        if topology.required:
            return None
        return self.roles(roles, None, self._price or self._fewest_domains(topology.level, lead))

    def _cost(self, plan: Plan) -> float:
        assert self._price
        return sum(
            self._price(spot.need, spot.node, spot.replicas) * spot.replicas for spot in plan
        )

    def _domains(self, level: str, block: Block, lead: list[Need]) -> list[list[str]]:
        """Those that may hold the block, tightest first, to keep large ones for large gangs."""
        capacity, topology = self._supply.capacity, self._demand.topology
        domains = capacity.domains(level)
        if block.beside:
            value = capacity.nodes[block.beside].registration.labels.get(level)
            return [] if value is None else [domains[value]]
        spares = self._policy.spare_nodes if topology and topology.block_devices else 0
        wanted, ranked = lead[0].replicas, []
        for value, (replicas, nodes) in self._sizes_for(level, lead).items():
            if replicas >= lead[0].least:
                left = replicas - wanted
                ranked.append((left < 0, left * nodes < spares * replicas, abs(left), value))
        return [domains[each[-1]] for each in sorted(ranked)]

    def _sizes_for(self, level: str, options: list[Need]) -> Sizes:
        for need in options:
            if (level, need.key) not in self._sizes:
                self._sizes[level, need.key] = need, self._supply.by_domain(need, level)
        best, *others = [self._sizes[level, need.key][1] for need in options]
        for sizes in others:
            best = best | {key: max(size, best.get(key, size)) for key, size in sizes.items()}
        return best

    def _fewest_domains(self, level: str, lead: list[Need]) -> Price:
        capacity, sizes = self._supply.capacity, self._sizes_for(level, lead)
        order = sorted(capacity.domains(level), key=lambda each: (-sizes.get(each, (0,))[0], each))
        places: dict[str | None, int] = {value: place for place, value in enumerate(order)}
        domain_of = capacity.domain_of(level)
        return lambda need, name, count: places.get(domain_of.get(name), len(order))


def _pickiness(need: Need) -> tuple[bool, tuple[int, int, int]]:
    rules = need.rules
    bound = (
        need.models
        or need.resources
        or (rules and (rules.require or rules.nodes or rules.dedicated))
    )
    return bool(bound), need.size
