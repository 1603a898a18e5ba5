"""Move running jobs by choice: off ailing hardware, and back up to their full size.

The new nodes are claimed before anything is stopped.
"""

from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import replace

from gangline.core.health.faults import holders
from gangline.core.jobs.gang import Gang
from gangline.core.jobs.recovery import best_plan
from gangline.core.placement.demand import Block, Demand, demand_of
from gangline.core.placement.plan import Plan, amounts_in, nodes_in, plan_gang
from gangline.core.placement.supply import Supply
from gangline.core.records import STOPPING, Fault, Job, Replica
from gangline.core.reservations.occupancy import is_sheltered
from gangline.core.sharing.quotas import exceeded, promised
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model import limits
from gangline.model.jobs import Cause, OnWarning, Restart
from gangline.model.shapes import DEVICES


def heed_warnings(turn: Turn, supply: Callable[[Job], Supply]) -> None:
    state = turn.state
    warned: dict[str, list[tuple[Replica, str]]] = {}
    for node in (state.nodes[name] for name in sorted(state.ailing)):
        for fault in filter(lambda each: each.warns, node.faults.values()):
            for replica in holders(node, fault.tally.device):
                if replica.phase < STOPPING and _heeds(state.jobs[replica.job], fault):
                    warned.setdefault(replica.job, []).append(
                        (replica, f"{fault.tally.label} of {node.name}")
                    )
    for job_id, found in warned.items():
        job, replicas = state.jobs[job_id], {replica.rank: replica for replica, _ in found}
        strategy, counts = job.spec.on_warning, Counter(each.role for each in replicas.values())
        plan = _plan_more(state, job, counts, supply(job), elastic=False)
        if plan or strategy is not OnWarning.HOT_SWITCH:
            ranks = sorted(replicas) if job.spec.restart is Restart.REPLICA else None
            _move(
                turn,
                job,
                plan,
                Cause.FAULT,
                f"moving away from {found[0][1]}",
                ranks,
                strategy is not OnWarning.FORCE_EXIT,
            )


def grow_back(turn: Turn, supply: Callable[[Job], Supply]) -> int | None:
    """Only with what no waiting job has taken. Returns when one that is too young may grow."""
    state, wakes = turn.state, []
    for job in sorted(map(state.jobs.__getitem__, state.shrunken), key=lambda job: job.serial):
        attempt = job.open_attempt
        if not attempt or attempt.cause or state.gangs[job.id].wanted < attempt.size:
            continue
        # One that asks for its replicas to be left running is restarted only to regain a loss.
        shrank = any(each.size > attempt.size for each in job.attempts)
        if job.spec.restart is Restart.REPLICA and not shrank:
            continue
        lacking = Counter({len(job.spec.roles) - 1: job.spec.replicas - attempt.size})
        plan = _plan_more(state, job, lacking, supply(job), elastic=True)
        if plan and (
            is_sheltered(state, job)
            or not exceeded(state, job.spec.queue, job.user, amounts_in(plan), promised(state))
        ):
            if (ripe := attempt.start + _growth_delay(state, job)) > turn.now:
                wakes.append(ripe)
            else:
                size = attempt.size + sum(spot.replicas for spot in plan)
                _move(
                    turn,
                    job,
                    plan,
                    Cause.RESIZED,
                    f"growing to {size} replicas",
                    None,
                    job.spec.on_warning is not OnWarning.IGNORE or job.spec.warning_ms > 0,
                )
    return min(wakes, default=None)


def wishes(state: State, job: Job, demand: Demand) -> list[Demand]:
    """In order. Left to itself, a job that was stopped to grow might stay small and close."""
    if job.claim and job.id in state.shrunken and not state.gangs[job.id].ranks:
        return [demand.at_least(job.attempts[-1].size + 1), demand]
    return [demand]


def _growth_delay(state: State, job: Job) -> int:
    """It doubles with each restart that brought no more replicas, or no work would get done."""
    pairs = zip(reversed(job.attempts[:-1]), reversed(job.attempts), strict=False)
    futile = takewhile(
        lambda pair: pair[0].cause is Cause.RESIZED and pair[1].size <= pair[0].size, pairs
    )
    return min(state.pool.policy.grow_after_ms << min(len(list(futile)), 30), limits.DURATION_MS)


def _heeds(job: Job, fault: Fault) -> bool:
    attempt = job.open_attempt
    undisturbed = attempt is not None and attempt.cause is None
    concerned = not fault.verdict.link or job.spec.replicas > 1
    return undisturbed and concerned and job.spec.on_warning is not OnWarning.IGNORE


def _plan_more(
    state: State, job: Job, counts: Counter[int], supply: Supply, *, elastic: bool
) -> Plan | None:
    """For so many more replicas of each role, beside those that it has."""
    replicas, whole = state.gangs[job.id].in_order(), demand_of(job, Gang(), state.pool.policy)
    shapes = {replica.role: replica.shape for replica in replicas}
    roles = [
        [
            replace(
                need, replicas=counts[role], least=min(counts[role], 1) if elastic else counts[role]
            )
            for need in options
            if need.shape == shapes.get(role, 0)
        ]
        for role, options in enumerate(whole.roles)
    ]
    present = (
        [[each.node for each in replicas if each.role == role] for role in range(len(roles))]
        if elastic
        else []
    )
    blocks = [Block([counts[role] for role in range(len(roles))], replicas[0].node)]
    demand = Demand(roles, whole.topology, blocks if whole.topology else [], present)
    if demand.amounts(most=False).get(DEVICES, 0) > state.capacity.free.devices:
        return None
    plan = plan_gang(demand, supply, state.pool.policy)
    return plan and best_plan(state, job, demand, supply, plan)


def _move(
    turn: Turn,
    job: Job,
    plan: Plan | None,
    cause: Cause,
    detail: str,
    ranks: list[int] | None,
    warn: bool,
) -> None:
    turn.emit(e.AttemptBlamed(job.id, cause, detail))
    turn.emit(e.StopOrdered(job.id, ranks, warn))
    if plan:
        turn.emit(e.NodesClaimed(job.id, nodes_in(plan), []))
