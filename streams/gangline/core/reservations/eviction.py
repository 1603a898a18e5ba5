"""Choose the jobs that must leave a node for a reservation, and stop them."""

from collections.abc import Callable

from gangline.core.jobs.lifecycle import evict
from gangline.core.placement.demand import Need
from gangline.core.placement.index import Bucket
from gangline.core.records import Job, Replica
from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.occupancy import gives_way, must_go_for, occupants, room_beside
from gangline.core.sharing.victims import lost_work
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import limits

# Above 0, the highest priority among the jobs that would be stopped; then the work that they lose.
Cost = tuple[int, int]


def cost_of(state: State, job: Job) -> Cost:
    return job.spec.priority + limits.PRIORITY + 1, lost_work(state, job)


def clearing_cost(state: State, node: str, need: Need, count: int, time: int, spread: int) -> Cost:
    """A gang's loss is shared among its nodes, but among no more than the `spread` wanted."""
    here = {
        job: replicas
        for job, replicas in occupants(state, node).items()
        if must_go_for(state, state.jobs[job], time)
    }
    if not here or node not in state.capacity.hardware:
        return 0, 0

    def lack(staying: list[Replica]) -> int:
        return max(count - state.packer.fit(need, Bucket(room_beside(state, node, staying)))[0], 0)

    priority = work = 0
    for job in victims(state, here, [], lack):
        urgency, lost = cost_of(state, job)
        nodes = job.attempts[-1].size // len(here[job.id])
        priority, work = max(priority, urgency), work + lost // max(min(nodes, spread), 1)
    return priority, work


def victims(
    state: State,
    candidates: dict[str, list[Replica]],
    fixed: list[Replica],
    lack: Callable[[list[Replica]], object],
    is_too_slow: Callable[[Job], bool] = lambda job: False,
) -> list[Job]:
    """The cheapest to stop, such that `lack` of those that stay is as it would be with none."""
    policy, staying, jobs = state.pool.policy, list(fixed), []
    for job in map(state.jobs.__getitem__, candidates):
        if gives_way(job.spec, policy):
            jobs.append(job)
        else:
            staying += candidates[job.id]
    least, chosen = lack(staying), []
    jobs.sort(key=lambda job: (is_too_slow(job), cost_of(state, job), -job.serial), reverse=True)
    for job in jobs:
        if lack(staying + candidates[job.id]) == least:
            staying += candidates[job.id]
        else:
            chosen.append(job)
    return chosen


def make_way(turn: Turn, job: Job, reservation: Reservation) -> None:
    evict(turn, job, f"preempted for {reservation.title}")
