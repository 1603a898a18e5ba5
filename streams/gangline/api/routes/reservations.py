"""Routes for reservations."""

import time
from datetime import UTC

from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response

from gangline.api.answers import json_reply
from gangline.api.aside import on_a_copy
from gangline.api.backend import Backend
from gangline.api.caller import caller_of
from gangline.api.contract import Contract, Key, ReservationDocument, ref, shaped
from gangline.api.http import Failure, fields_of, read_json, reply, request_id
from gangline.api.paging import LINK, PAGING, Page
from gangline.api.routing import route
from gangline.core.reservations.calendar import Reservation
from gangline.core.reservations.rows import ReservationRow, reservation_row
from gangline.core.state import State
from gangline.core.step import step
from gangline.formats import fields as f
from gangline.formats.reservations.definition import reservation_document, take_reservation
from gangline.formats.reservations.moments import Clock
from gangline.model.access import Clearance
from gangline.model.base import Refused
from gangline.model.requests import AddReservation, DeleteReservation, UpdateReservation
from gangline.model.reservations import WEEK, ReservationSpec
from gangline.model.units import SECOND
from gangline.wire.topics import Topic


class ReservationDetails(ReservationRow, kw_only=True):
    definition: ReservationDocument


_FILTERS = {
    "from": Key(str, "Only those that hold anything from this time on."),
    "until": Key(str, "Only those that begin by this time."),
    "queue": Key(str, "Only this queue's."),
    "user": Key(str, "Only this user's."),
}
_DRY_RUN = {"dry_run": Key(bool, "Book nothing, and answer with what would be booked.")}
_LIST = Contract("List reservations", list[ReservationRow], _FILTERS | PAGING, headers=LINK)
_SHOW = Contract("Show a reservation", ReservationDetails)
_DELETE = Contract("Delete a reservation", ReservationRow, refusals=(409,), repeatable=True)
_ADD = replace(_DELETE, summary="Book", query=_DRY_RUN, body=ReservationDocument, statuses=(201,))
_UPDATE = replace(
    _DELETE, summary="Change a reservation", query=_DRY_RUN, body=shaped(ref("ReservationChange"))
)


@route("GET", "/v1/reservations", Clearance.VIEWER, _LIST)
async def list_reservations(backend: Backend, request: Request) -> Response:
    clock = _clock()
    with fields_of(dict(request.query_params)) as query:
        since = query.take("from", lambda text: clock.read(text, clock.now), None)
        until = query.take("until", lambda text: clock.read(text, since or clock.now), None)
        queue, user = query.take("queue", f.word, None), query.take("user", f.word, None)
        if since is not None and until is not None and until < since:
            query.complain("until", "is before `from`")
        page = Page(request, query)
    await backend.catch_up()
    queue = queue and (backend.policy.queue_named(queue) or queue)
    first = clock.now if since is None else since
    rows = [
        reservation_row(state, each, clock.now, (first, until or first + WEEK))
        for state in backend.views.states
        for each in state.reservations.values()
        if queue in (None, each.spec.queue) and user in (None, each.user)
        if since is None or any(each.bookings(since, until + 1 if until else 2**62))
        if until is None or each.start <= until
    ]
    return page.reply(sorted(rows, key=_place), _place)


def _place(row: ReservationRow) -> str:
    return f"{row.start or 0:017.3f} {row.name} {row.id}"


@route("GET", "/v1/reservations/{reservation}", Clearance.VIEWER, _SHOW)
async def show_reservation(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    state, found = _find(backend, request.path_params["reservation"])
    row = asdict(_row(state, found))
    return reply(ReservationDetails(**row, definition=reservation_document(found.spec)))


@route("POST", "/v1/reservations", Clearance.USER, _ADD)
async def add_reservation(backend: Backend, request: Request) -> Response:
    caller, dry_run = caller_of(request), _is_dry_run(request)
    with fields_of(await read_json(request)) as fields:
        spec = take_reservation(fields, _clock())
    await backend.catch_up()
    state = _pool_of(backend, request, spec)
    for other in backend.views.states:
        if other is not state and spec.name in other.calendar.open:
            raise Failure(409, f"name: pool {other.pool.number} has one named {spec.name}")
    order = AddReservation(request_id(request), caller.user, spec, caller.is_admin)
    return await _book(backend, state, order, dry_run, 201)


@route("PATCH", "/v1/reservations/{reservation}", Clearance.USER, _UPDATE)
async def update_reservation(backend: Backend, request: Request) -> Response:
    dry_run = _is_dry_run(request)
    body, caller, clock = await read_json(request), caller_of(request), _clock()
    await backend.catch_up()
    state, old = _find(backend, request.path_params["reservation"])
    caller.must_own(old.user, f"change reservation {old.spec.name}")
    with fields_of(body) as fields:
        spec = take_reservation(fields, clock, old.as_begun(clock.now))
    if _pool_of(backend, request, spec) is not state:
        raise Refused("queue: is in another pool; add a reservation there, and delete this one")
    order = UpdateReservation(request_id(request), caller.user, old.id, spec, caller.is_admin)
    return await _book(backend, state, order, dry_run, 200)


@route("DELETE", "/v1/reservations/{reservation}", Clearance.USER, _DELETE)
async def delete_reservation(backend: Backend, request: Request) -> Response:
    await backend.catch_up()
    caller, (state, old) = caller_of(request), _find(backend, request.path_params["reservation"])
    caller.must_own(old.user, f"delete reservation {old.spec.name}")
    order = DeleteReservation(request_id(request), caller.user, old.id, caller.is_admin)
    await backend.order(Topic.JOBS, state, order)
    return reply(_row(state, state.reservations.get(old.id, old)))


def _is_dry_run(request: Request) -> bool:
    with fields_of(dict(request.query_params)) as query:
        return query.take("dry_run", f.flag, False)


async def _book(
    backend: Backend,
    state: State,
    order: AddReservation | UpdateReservation,
    dry_run: bool,
    status: int,
) -> Response:
    def booked() -> ReservationRow:
        if (found := state.calendar.named(order.spec.name)) is None:
            raise Failure(409, "Idempotency-Key: was used before, for another reservation")
        return _row(state, found)

    def rehearse() -> ReservationRow:
        step(state, _clock().now, [order])
        if refusal := state.answers[order.request].refusal:
            raise Failure(409, refusal)
        return booked()

    if dry_run:
        return json_reply(await on_a_copy([state], rehearse), status)
    await backend.order(Topic.JOBS, state, order)
    return reply(booked(), status)


def _pool_of(backend: Backend, request: Request, spec: ReservationSpec) -> State:
    states = backend.views.states
    if spec.maintenance:
        if not caller_of(request).is_admin:
            raise Failure(403, "only an administrator may book maintenance")
        pools = [state for state in states if not state.nodes.keys().isdisjoint(spec.maintenance)]
        if len(pools) > 1:
            raise Refused("maintenance: the nodes are in several pools; book a window in each")
        return pools[0] if pools else states[0]
    pool = backend.policy.pool_of(spec.queue)
    if pool is None or pool >= len(states):
        raise Refused(f"queue: no queue is named {spec.queue}")
    caller_of(request).must_use_queues(backend.policy, [spec.queue])
    return states[pool]


def _find(backend: Backend, name_or_id: str) -> tuple[State, Reservation]:
    """Of several with one name, the one that has not ended, or else the latest."""
    states = backend.views.states
    found = [(state, each) for state in states if (each := state.calendar.named(name_or_id))] or [
        (state, each) for state in states if (each := state.reservations.get(name_or_id))
    ]
    if not found:
        raise Failure(404, f"no reservation has the name or id {name_or_id}")
    return max(found, key=lambda each: (each[1].ended is None, each[1].ended or 0))


def _row(state: State, reservation: Reservation) -> ReservationRow:
    return reservation_row(state, reservation, max(_clock().now, state.pool.time))


def _clock() -> Clock:
    return Clock(int(time.time()) * SECOND, UTC)
