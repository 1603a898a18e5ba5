"""The checker's rules for the events of jobs and their replicas."""

from msgspec.structs import replace

from gangline.model import events as e
from gangline.model.jobs import Cause, Outcome, launch_id
from gangline.model.shapes import Shape
from gangline.sim.checker.node_book import Use
from gangline.sim.checker.rules import Books, Job, rule


@rule
def _on_submitted(books: Books, event: e.JobSubmitted) -> None:
    if event.job in books.jobs:
        books.fail(f"two jobs have the id {event.job}")
    job = books.jobs[event.job] = Job(event.spec, event.user)
    for after in event.spec.after:
        if after.outcome is None:
            books.waiting_for[after.job].append(job)
        if after.outcome is None or not after.when.is_met_by(after.outcome):
            job.awaits.append(after)
    if event.membership:
        job.array, array = event.membership.array, books.jobs[event.membership.array]
        array.members.add(event.job)
        most = array.spec.array and array.spec.array.max_running
        if array.awaits or (most and len(array.members) > most):
            books.fail(f"array {array.spec.name} submitted a member too soon")


@rule
def _on_updated(books: Books, event: e.JobUpdated) -> None:
    job = books.jobs[event.job]
    if job.alive and event.queue != job.spec.queue:
        books.fail(f"job {job.spec.name} changed its queue while it ran")
    job.spec = replace(job.spec, priority=event.priority, queue=event.queue, held=event.held)


@rule
def _on_placed(books: Books, event: e.GangPlaced) -> None:
    job = books.jobs[event.job]
    name, survivors = job.spec.name, job.alive.keys() | job.done
    if job.spec.held or job.awaits or job.spec.array:
        books.fail(f"job {name} was placed, though it was to be kept back")
    if job.placed:
        books.fail(f"job {name} was placed while its last attempt was open")
    if not job.stopped.isdisjoint(job.alive):
        books.fail(f"job {name} began an attempt before the one before had stopped")
    wanted: set[str] = set()
    for allotment in event.allotments:
        shape = job.spec.roles[allotment.role].shape(allotment.shape)
        wanted |= _allot(books, event.job, job, shape, allotment)
    size = len(job.alive.keys() | job.done)
    least = job.size if survivors else job.spec.min_replicas or job.spec.replicas
    if not least <= size <= job.spec.replicas:
        books.fail(f"job {name} started with {size} replicas, and needs {least}")
    if booked := books.plan.joined(job.spec, job.user):
        nodes = {node for slot in booked.at(books.time) for node in slot.nodes}
        if not nodes.issuperset(each.node for each in event.allotments):
            books.fail(f"job {name} started outside reservation {booked.spec.name}")
    else:
        for excess in books.quotas.over_limits(job.spec, job.user, wanted):
            books.fail(f"job {name} took {excess}")
    topology = job.spec.topology
    if topology and topology.required and not topology.block_devices:
        places = {
            books.nodes[each.node].offer.labels.get(topology.level) for each in event.allotments
        }
        if len(places) > 1 or None in places:
            books.fail(f"job {name} is not within one {topology.level}")
    job.placed, job.size, job.started = True, size, books.time
    job.attempts += 1
    books.recovering.discard(event.job)
    job.stopped.clear()


def _allot(books: Books, job_id: str, job: Job, shape: Shape, allotment: e.Allotment) -> set[str]:
    """Returns the resources that it takes some of."""
    node, who = books.nodes[allotment.node], f"job {job.spec.name} on {allotment.node}"
    each, wanted = len(allotment.devices) // len(allotment.ranks), set[str]()
    if not shape.npu_cores and (each, allotment.share) != (shape.devices, shape.share):
        books.fail(f"{who}: devices {allotment.devices} are not what it asked for")
    for place, rank in enumerate(allotment.ranks):
        if rank in job.alive:
            books.fail(f"{who}: rank {rank} already runs")
        devices = allotment.devices[place * each : (place + 1) * each]
        use = job.alive[rank] = Use.of(
            job_id, rank, allotment.node, shape, devices, allotment.share
        )
        for objection in node.take(launch_id(job_id, job.attempts, rank, books.era), use):
            books.fail(f"{who}: {objection}")
        books.quotas.charge(job.spec, job.user, use, 1)
        wanted.update(name for name, amount in use.amounts.items() if amount)
    for objection in node.objections(allotment.node, shape, job.spec):
        books.fail(f"{who}: {objection}")
    return wanted


@rule
def _on_spares(books: Books, event: e.SparesChanged) -> None:
    books.jobs[event.job].keeps_spares = bool(event.nodes)


@rule
def _on_blamed(books: Books, event: e.AttemptBlamed) -> None:
    job = books.jobs[event.job]
    if event.cause is Cause.PREEMPTED and "preempted by job" not in event.detail:
        may = job.spec.reservation or (job.spec.preemptible and books.policy.preemption)
        if not may or not (books.plan.live or job.spec.reservation):
            books.fail(f"job {job.spec.name} was made to give way, which was not allowed")
        return
    booked = event.cause is Cause.PREEMPTED and books.plan.joined(job.spec, job.user)
    if booked and books.plan.shelters(booked, job.alive.values(), books.time):
        books.fail(f"job {job.spec.name} was preempted within its reservation")
    young = books.time - job.started < books.policy.min_run_time_ms
    # Youth does not protect a small job from a gang that is recovering.
    if young and job.spec.replicas == 1 and event.cause is Cause.PREEMPTED:
        young = not books.recovering
    if event.cause is Cause.PREEMPTED and (
        young or not job.spec.preemptible or not books.policy.preemption
    ):
        books.fail(f"job {job.spec.name} was preempted, which was not allowed")


@rule
def _on_stop(books: Books, event: e.StopOrdered) -> None:
    job = books.jobs[event.job]
    ranks = job.alive.keys() | job.done if event.ranks is None else set(event.ranks)
    job.stopped |= ranks
    job.done -= ranks


@rule
def _on_replica_ended(books: Books, event: e.ReplicaEnded) -> None:
    use = books.nodes[event.node].release(event.launch)
    if use.job:
        job = books.jobs[use.job]
        job.alive.pop(use.rank, None)
        books.quotas.charge(job.spec, job.user, use, -1)
        if event.exit_code == 0 and use.rank not in job.stopped:
            job.done.add(use.rank)


@rule
def _on_abandoned(books: Books, event: e.ReplicasAbandoned) -> None:
    uses = books.nodes[event.node].uses
    for launch in event.launches:
        job = books.jobs[uses[launch].job]
        job.alive.pop(uses[launch].rank, None)
        books.quotas.charge(job.spec, job.user, uses[launch], -1)
        uses[launch] = uses[launch]._replace(job="")


@rule
def _on_attempt_ended(books: Books, event: e.AttemptEnded) -> None:
    job = books.jobs[event.job]
    job.placed = False
    job.errors += event.cause is Cause.ERROR
    if event.cause is Cause.PREEMPTED:
        books.recovering.discard(event.job)
    else:
        books.recovering.add(event.job)


@rule
def _on_reopened(books: Books, event: e.AttemptReopened) -> None:
    books.jobs[event.job].placed = True


@rule
def _on_refunded(books: Books, event: e.RetryRefunded) -> None:
    books.jobs[event.job].errors -= 1


@rule
def _on_requeued(books: Books, event: e.JobRequeued) -> None:
    job = books.jobs[event.job]
    if event.retries_used != job.errors or job.errors > job.spec.retries:
        counts = f"{event.retries_used} of {job.spec.retries} retries for {job.errors} errors"
        books.fail(f"job {job.spec.name} was charged {counts}")


@rule
def _on_ending(books: Books, event: e.JobEnding) -> None:
    job = books.jobs[event.job]
    job.outcome, spec = event.outcome, job.spec
    needed = {rank for rank in spec.ranks_of(spec.succeeds_with or "") if rank < job.size}
    finished = needed <= job.done if needed else 0 < job.size == len(job.done)
    if event.outcome is Outcome.SUCCEEDED and not (finished or spec.array):
        books.fail(f"job {spec.name} succeeded though not every replica did")


@rule
def _on_ended(books: Books, event: e.JobEnded) -> None:
    job = books.jobs.pop(event.job)
    books.recovering.discard(event.job)
    if job.alive or job.members:
        books.fail(f"job {job.spec.name} ended with replicas or members alive")
    if job.array:
        books.jobs[job.array].members.remove(event.job)
    for other in books.waiting_for.pop(event.job, ()):
        other.awaits = [
            after
            for after in other.awaits
            if after.job != event.job or not (job.outcome and after.when.is_met_by(job.outcome))
        ]
