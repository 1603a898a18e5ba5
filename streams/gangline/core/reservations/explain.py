"""Why a reservation keeps a job waiting."""

from gangline.core.placement.demand import Demand
from gangline.core.placement.plan import nodes_in, plan_gang
from gangline.core.placement.supply import Supply
from gangline.core.records import Job
from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.fence import Fence
from gangline.core.reservations.members import Share
from gangline.core.reservations.occupancy import gives_way
from gangline.core.state import State
from gangline.model.wording import format_instant


def why_member_waits(state: State, job: Job, demand: Demand, reservation: Reservation) -> str:
    now, policy, name = state.pool.time, state.pool.policy, reservation.spec.name
    start = reservation.next_start(now)
    if start is not None and not any(reservation.bookings(now, now + 1)):
        return f"waiting for reservation {name}, which starts at {format_instant(start)}"
    share = Share(state, reservation)
    if plan_gang(demand, share.with_loans_returned(job), policy):
        return f"waiting for the jobs that borrowed from reservation {name} to stop"
    if plan_gang(demand, share.whole(), policy):
        return f"waiting for room in reservation {name}"
    then = "for its next slot" if start is not None else "to join its queue when that ends"
    return f"it does not fit in what reservation {name} holds now, and waits {then}"


def why_kept_out(state: State, job: Job, demand: Demand, supply: Supply) -> str | None:
    """For a job that there is room for."""
    policy, now, fence = state.pool.policy, state.pool.time, Fence(state)
    if not state.calendar.on_node or plan_gang(demand, fence.around(supply, job.spec), policy):
        return None
    nodes = fence.booked(job.spec).keys() & nodes_in(plan_gang(demand, supply, policy) or [])
    keys = {key for node in nodes for key in state.calendar.on_node[node]}
    coming = (state.reservations[owner].next_booking(place, now) for owner, place in keys)
    if (first := min(filter(None, coming), default=None)) is None:
        return None
    text = f"there is room, but it is booked for {first.reservation.title}"
    if first.start <= now:
        return f"{text} until {format_instant(first.end)}"
    text += f" from {format_instant(first.start)}"
    if gives_way(job.spec, policy):
        return text
    return f"{text}; a job that cannot be preempted needs a time limit that ends before then"
