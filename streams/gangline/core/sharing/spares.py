"""Room for a gang to recover in, which small preemptible jobs use until it is needed."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from gangline.core.jobs.gang import Gang
from gangline.core.jobs.recovery import former_nodes
from gangline.core.placement.demand import demand_of
from gangline.core.placement.room import Room
from gangline.core.records import ABANDONED, Job
from gangline.core.sharing.waiting import Line, may_borrow
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model.events import SparesChanged


def spare_nodes(state: State, but: Job | None = None) -> dict[str, Room | None]:
    """As changes to a supply that close them."""
    jobs = (state.jobs[job] for job in state.with_spares)
    return dict.fromkeys(sorted(name for job in jobs if job is not but for name in job.spares))


def kept_from(state: State, line: Line) -> dict[str, Room | None]:
    """The spares on which its jobs may not start."""
    job = state.jobs[line.first]
    return {} if not state.with_spares or may_borrow(job.spec) else spare_nodes(state, but=job)


def borrowers(state: State, job: Job) -> Iterator[Job]:
    """Those that a recovering job may preempt whatever their age or queue.

    A large gang loses so much by waiting that every small job counts as being on its spares.
    """
    if not job.recovering:
        return
    size = state.pool.policy.lend_spares_from
    large = 0 < size <= len(former_nodes(job))
    on_spares = {
        each.job
        for name in job.spares
        for each in state.nodes[name].replicas.values()
        if each.phase is not ABANDONED
    }
    for job_id in state.usage.jobs if large else on_spares:
        other = state.jobs[job_id]
        if may_borrow(other.spec) and (
            job_id in on_spares or other.spec.priority <= job.spec.priority
        ):
            yield other


def keep_spares(turn: Turn) -> None:
    state = turn.state
    for job in sorted(map(state.jobs.__getitem__, state.with_spares), key=lambda job: job.serial):
        if not job.open_attempt:
            continue
        own = {replica.node for replica in state.gangs[job.id].ranks.values()}
        need = max(
            (each[0] for each in demand_of(job, Gang(), state.pool.policy).roles),
            key=lambda each: each.size,
        )
        fit = {name for name, _ in state.supply(state.capacity.usable).offers(need)} - own
        spares = [name for name in job.spares if name in fit]
        if len(spares) < job.spec.spares:
            spares += _best(state, job, own, fit - spare_nodes(state).keys())[
                : job.spec.spares - len(spares)
            ]
        if spares != job.spares:
            turn.emit(SparesChanged(job.id, spares))


def _best(state: State, job: Job, own: set[str], names: set[str]) -> list[str]:
    """Those that can be cleared and are least at risk, in turn from each of the job's domains."""

    def merit(name: str) -> tuple[bool, float, str]:
        node = state.nodes[name]
        stuck = any(
            each.phase is ABANDONED or not may_borrow(state.jobs[each.job].spec)
            for each in node.replicas.values()
        )
        return stuck, node.risk_now(state.pool.time), name

    if (topology := job.spec.topology) is None:
        return sorted(names, key=merit)
    domains = [
        nodes
        for nodes in state.capacity.domains(topology.level).values()
        if not own.isdisjoint(nodes)
    ]
    near = [
        name
        for name in chain(
            *zip_longest(*(sorted(names.intersection(each), key=merit) for each in domains))
        )
        if name
    ]
    return near if topology.required else near + sorted(names.difference(near), key=merit)
