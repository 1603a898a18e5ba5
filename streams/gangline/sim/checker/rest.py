"""What must hold once nothing more can happen."""

from collections.abc import Callable

from gangline.model.jobs import JobSpec
from gangline.model.policy import Order, Policy
from gangline.model.shapes import WHOLE, Rules
from gangline.sim.checker.node_book import queues_above
from gangline.sim.checker.rules import Books, Job


def judge_at_rest(books: Books, never_ends: Callable[[str], bool]) -> None:
    """Every job that could finish must have."""
    waiting = [job for job in books.jobs.values() if not job.placed and _is_free_to_start(job)]
    for job_id, job in books.jobs.items():
        if job.placed and not never_ends(job_id) and not books.outage:
            books.fail(f"job {job.spec.name} was placed but never finished")
    rooms: dict[tuple[int, int, int], int] = {}
    # It judges only the plain cases, in which counting tells whether there is room.
    plain = [
        job for job in waiting if _is_plain(job.spec, books.policy) and not (job.alive or job.done)
    ]
    fitting = []
    for job in plain:
        role = job.spec.roles[0]
        if books.links_failed and role.replicas > 1:
            continue
        if (size := (role.devices, role.cpu_milli, role.memory_mib)) not in rooms:
            rooms[size] = sum(node.room_for(*size) for node in books.nodes.values())
        if rooms[size] >= (job.spec.min_replicas or role.replicas):
            fitting.append(job)
    # Room may be held for one that does not fit, while jobs that never end are in its way.
    busy = any(node.uses for node in books.nodes.values())
    if books.policy.order is Order.GREEDY or len(fitting) == len(waiting) or not busy:
        for job in [] if any(each.keeps_spares for each in books.jobs.values()) else fitting:
            books.fail(f"job {job.spec.name} still waits, though there is room for it")


def _is_free_to_start(job: Job) -> bool:
    return not (job.spec.held or job.awaits or job.spec.array or job.spec.scaling)


def _is_plain(spec: JobSpec, policy: Policy) -> bool:
    role = spec.roles[0]
    extras = role.alternatives or role.resources or role.models or role.npu_cores or spec.topology
    bound = any(queue in policy.queues for queue in queues_above(spec.queue))
    return (
        len(spec.roles) == 1
        and role.share == WHOLE
        and role.rules == Rules()
        and not (extras or bound)
    )
