"""Which nodes a gang should have, given what has befallen it and them."""

from collections.abc import Iterable

from gangline.core.health.blame import is_suspect
from gangline.core.placement.demand import Demand, Need
from gangline.core.placement.plan import Plan, plan_gang
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Favouring, Supply
from gangline.core.records import Job
from gangline.core.state import State
from gangline.model.jobs import Cause
from gangline.model.units import HOUR

# A node's score is about this a month after one fault.
RISKY = 0.03
SHORT_MS = HOUR
_SHUNNED = 1000.0


def former_ranks(job: Job) -> dict[int, tuple[str, int, list[int]]]:
    """The node, role and devices that each rank had in the latest attempt."""
    found: dict[int, tuple[str, int, list[int]]] = {}
    for attempt in reversed(job.attempts):
        for allotment in attempt.allotments:
            for rank, devices in allotment.devices_by_rank().items():
                found.setdefault(rank, (allotment.node, allotment.role, devices))
        if len(found) >= job.attempts[-1].size:
            break
    return found


def former_nodes(job: Job) -> set[str]:
    return {node for node, _, _ in former_ranks(job).values()}


def risky_nodes(
    state: State, job: Job, among: Iterable[str] | None = None
) -> dict[str, Room | None]:
    """As changes to a supply that close them. The job's own nodes have served it well so far."""
    if not _minds_risk(state, job):
        return {}
    nodes, now = state.nodes, state.pool.time
    names = state.at_risk if among is None else among
    risky = {name for name in names if nodes[name].risk_now(now) >= RISKY}
    return dict.fromkeys(sorted(risky and risky - former_nodes(job)))


def best_plan(state: State, job: Job, demand: Demand, supply: Supply, plan: Plan) -> Plan:
    """Given one plan that fits: keep the job's healthy nodes, and avoid doubtful ones."""
    if not (job.attempts or state.at_risk or state.accused):
        return plan
    policy, nodes, now = state.pool.policy, state.nodes, state.pool.time
    at_risk = state.at_risk if len(plan) > 1 and _minds_risk(state, job) else ()
    own = former_nodes(job) if job.attempts and policy.keep_nodes else ()
    shunned, accused = _shunned(state, job), state.accused

    def price(need: Need, name: str, count: int) -> float:
        if name == shunned:
            return _SHUNNED
        cost = nodes[name].risk_now(now) if name in at_risk else 0.0
        if name in accused and is_suspect(state, nodes[name]):
            cost = _SHUNNED
        # It has not fared worse there than a stranger would, unless the node's own risk says so.
        return cost - 0.5 if name in own else cost

    if not own and not any(price(spot.need, spot.node, spot.replicas) for spot in plan):
        return plan
    better = plan_gang(demand, supply, policy, Favouring(price, own))
    return better if better and _size(better) >= _size(plan) else plan


def _minds_risk(state: State, job: Job) -> bool:
    limit = job.spec.time_limit_ms
    return state.pool.policy.risk and (limit is None or limit > SHORT_MS)


def _shunned(state: State, job: Job) -> str | None:
    """An error is first retried in place, unless that has been tried or others fail there too."""
    culprit = job.attempts[-1].culprit if job.attempts else None
    if culprit is None or culprit not in job.failed_on:
        return None
    twice = sum(each.culprit == culprit and each.cause is Cause.ERROR for each in job.attempts) > 1
    node = state.nodes[culprit]
    return culprit if twice or len(node.accusers) + node.proofs > 1 else None


def _size(plan: Plan) -> int:
    return sum(spot.replicas for spot in plan)
