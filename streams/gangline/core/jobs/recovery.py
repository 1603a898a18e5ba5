"""Which nodes a gang should have, given what has befallen it and them."""

from gangline.core.health.blame import is_suspect
from gangline.core.placement.demand import Demand, Need
from gangline.core.placement.plan import Plan, plan_gang
from gangline.core.placement.room import Room
from gangline.core.placement.supply import Supply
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


def risky_nodes(state: State, job: Job) -> dict[str, Room | None]:
    """As changes to a supply that close them. The job's own nodes have served it well so far."""
    own = former_nodes(job)
    scores = _risks(state, job)
    return {name: None for name in sorted(scores) if scores[name] >= RISKY and name not in own}


def best_plan(state: State, job: Job, demand: Demand, supply: Supply, plan: Plan) -> Plan:
    """Given one plan that fits: keep the job's healthy nodes, and avoid doubtful ones."""
    policy, prices = state.pool.policy, {}
    if not (job.attempts or state.at_risk or state.accused):
        return plan
    if len(plan) > 1:
        prices = _risks(state, job)
    prices |= {name: _SHUNNED for name in state.accused if is_suspect(state, state.nodes[name])}
    keeps = bool(job.attempts) and policy.keep_nodes
    if keeps:
        # It has not fared worse there than a stranger would, unless the node's own risk says so.
        prices |= {node: prices.get(node, 0.0) - 0.5 for node in former_nodes(job)}
    if shunned := _shunned(state, job):
        prices[shunned] = _SHUNNED
    if not keeps and not any(prices.get(spot.node) for spot in plan):
        return plan

    def price(need: Need, name: str, count: int) -> float:
        return prices.get(name, 0.0)

    better = plan_gang(demand, supply, policy, price)
    return better if better and _size(better) >= _size(plan) else plan


def _risks(state: State, job: Job) -> dict[str, float]:
    limit, pool = job.spec.time_limit_ms, state.pool
    if not pool.policy.risk or (limit is not None and limit <= SHORT_MS):
        return {}
    return {name: state.nodes[name].risk_now(pool.time) for name in state.at_risk}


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
