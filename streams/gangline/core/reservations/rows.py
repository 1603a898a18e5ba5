"""Reservations as people see them. Times are in seconds."""

from msgspec import Struct

from gangline.core.reservations.calendar import Booking, Reservation
from gangline.core.reservations.loads import rises_of
from gangline.core.reservations.occupancy import is_sheltered, occupants
from gangline.core.state import State
from gangline.model.node_ranges import natural
from gangline.model.reservations import ReservationSpec, Standing
from gangline.model.shapes import DEVICES, WHOLE

MOST_SLOTS_SHOWN = 2000


class SlotRow(Struct, gc=False):
    stage: int
    start: float
    end: float
    replicas: int
    devices: int
    nodes: list[str]


class ReservationRow(Struct):
    id: str | None
    name: str
    user: str
    queue: str
    pool: int
    state: str
    reason: str | None
    arrival: float
    deadline: float
    period_s: float | None
    priority: int
    maintenance: list[str]
    users: list[str]
    note: str
    phase: str = "over"
    # Of its present or next occurrence.
    start: float | None = None
    end: float | None = None
    total_devices: int = 0
    slots: list[SlotRow] = []
    jobs: list[str] = []


def bare_row(
    key: str | None, user: str, spec: ReservationSpec, pool: int, state: Standing, why: str | None
) -> ReservationRow:
    return ReservationRow(
        key,
        spec.name,
        user,
        spec.queue,
        pool,
        state.value,
        why,
        arrival=spec.arrival / 1000,
        deadline=spec.deadline / 1000,
        period_s=spec.period_ms / 1000 or None,
        priority=spec.priority,
        maintenance=spec.maintenance,
        users=spec.users,
        note=spec.note,
    )


def reservation_row(
    state: State, each: Reservation, now: int, shown: tuple[int, int] = (0, 0)
) -> ReservationRow:
    """If it recurs, with the slots of its next occurrence and any others in the time `shown`."""
    spec = each.spec
    row = bare_row(each.id, each.user, spec, state.pool.number, each.standing, each.reason)
    period, shift = spec.period_ms, 0
    if period and each.is_live:
        shift = max((now - each.end) // period + 1, 0) * period
    start, end = each.start + shift, each.end + shift
    if each.is_live and now < end:
        row.phase = "active" if start <= now else "upcoming"
    bookings = list(each.bookings(start, end))
    if period and each.is_live:
        last = min(shown[1], max(shown[0], start) + period * (MOST_SLOTS_SHOWN // len(each.slots)))
        bookings += [one for one in each.bookings(shown[0], last) if not start <= one.start < end]
    row.slots = [_slot_row(state, one) for one in sorted(bookings)]
    loads = (
        (one.start, one.end, {DEVICES: _devices(state, one)}) for one in each.bookings(start, end)
    )
    row.total_devices = max((high[DEVICES] for _, high in rises_of(loads)), default=0)
    row.start, row.end = start / 1000, end / 1000
    if row.phase == "active":
        nodes = {node for slot in each.slots for node in slot.nodes}
        jobs = [state.jobs[job] for job in {job for n in nodes for job in occupants(state, n)}]
        row.jobs = [
            job.id
            for job in sorted(jobs, key=lambda job: job.serial)
            if job.spec.reservation == spec.name and is_sheltered(state, job)
        ]
    return row


def _slot_row(state: State, booking: Booking) -> SlotRow:
    slot, times = booking.slot, (booking.start / 1000, booking.end / 1000)
    nodes = sorted(slot.nodes, key=natural)
    return SlotRow(slot.stage, *times, slot.replicas, _devices(state, booking), nodes)


def _devices(state: State, booking: Booking) -> int:
    slot = booking.slot
    if booking.reservation.spec.maintenance:
        return sum(len(state.nodes[node].registration.devices) for node in slot.nodes)
    return slot.each.get(DEVICES, 0) * slot.replicas // WHOLE
