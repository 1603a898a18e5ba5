"""One job, one node, or the calendar. The same functions serve the present and the past."""

from msgspec.structs import asdict

from gangline.api.console.overview import Json, device_letters
from gangline.api.http import Failure
from gangline.core.conditions import waits_for_a_person
from gangline.core.job_conditions import first_failure
from gangline.core.node_rows import fault_row, is_active, node_row
from gangline.core.pools import pool_of_node
from gangline.core.queue_rows import why
from gangline.core.records import Fault, Job
from gangline.core.reservations.rows import ReservationRow, reservation_row
from gangline.core.rows import job_rows, replica_rows
from gangline.core.state import State
from gangline.formats.jobs import job_document
from gangline.sim.machine import SIMULATED_LABEL

MOST_REPLICAS = 512
MOST_REPAIRS = 50


def job_page(state: State, job: Job, now: int, *, owned: bool) -> Json:
    """Only a caller who owns the job learns what it runs."""
    placement = replica_rows(job, len(job.attempts) - 1) if job.attempts else []
    waits = job.outcome is None and not (job.open_attempt or job.tally)
    hosts = [state.nodes[replica.node] for replica in placement[:1]]
    return asdict(job_rows(state, brief=True)(job)) | {
        "placement": placement[:MOST_REPLICAS],
        "why": why(state, job, now) if waits else None,
        "simulated": any(SIMULATED_LABEL in node.registration.labels for node in hosts),
        "first_failure": first_failure(job),
        "owned": owned,
        "spec": job_document(job.spec) if owned and job.spec.roles else None,
    }


def node_page(states: list[State], name: str) -> Json:
    if (state := pool_of_node(states, name)) is None:
        raise Failure(404, f"no node is named {name}")
    node, catalogue = state.nodes[name], state.capacity.catalogue
    row, product = node_row(state, node), catalogue.product_of(node.registration)
    users: dict[int, list[str]] = {}
    for replica in node.replicas.values():
        for index in replica.devices if replica.job in state.jobs else ():
            users.setdefault(index, []).append(replica.job)
    return asdict(row) | {
        "service": node.service,
        "address": node.registration.address,
        "isolated": waits_for_a_person(node),
        "product": product,
        "ring": catalogue.products[product].ring if product else None,
        "cards": [
            {"index": each.index, "model": each.model, "letter": letter}
            | {"jobs": list(dict.fromkeys(users.get(each.index, [])))}
            for each, letter in zip(node.registration.devices, device_letters(node), strict=True)
        ],
        "jobs": list(map(job_rows(state, brief=True), (state.jobs[job] for job in row.jobs))),
        "faults": [fault_entry(fault) for fault in node.faults.values()],
        "repairs": [
            asdict(past) | {"time": past.time / 1000} for past in node.repairs[-MOST_REPAIRS:]
        ],
    }


def calendar(states: list[State], now: int, start: int, end: int) -> list[ReservationRow]:
    """The reservations that hold anything between those times."""
    rows = [
        reservation_row(state, each, now, (start, end))
        for state in states
        for each in state.reservations.values()
        if any(each.bookings(start, end))
    ]
    return sorted(rows, key=lambda row: (row.start, row.name))


def fault_entry(fault: Fault) -> Json:
    return asdict(fault_row(fault)) | {"active": is_active(fault)}
