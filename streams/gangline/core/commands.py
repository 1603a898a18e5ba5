"""Derive a step's commands from its events and the state that they left."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gangline.core.evolve import evolve
from gangline.core.jobs.members import in_chunks, members_of, rendezvous_of, weight_of
from gangline.core.records import ABANDONED, STOPPING, Job, Node, Replica
from gangline.core.state import State
from gangline.model import events as e
from gangline.model.commands import Command, GangChunk, Launch, Start, Stop
from gangline.model.jobs import Cause
from gangline.model.rendezvous import Member, Rendezvous

# Members ride in every node's command only while that stays small; beyond, it would be quadratic.
INLINE_ALLOTMENTS = 16
INLINE_REPLICAS = 256
INLINE_BYTES = 32 * 1024


def gangs_to_publish(state: State, events: Iterable[e.Event]) -> dict[str, list[GangChunk]]:
    """The large gangs that this step placed. `issue_commands` must be told their offsets."""
    gangs = {}
    for event in events:
        if isinstance(event, e.GangPlaced) and _is_large(state, job := state.jobs[event.job]):
            chunks, attempt = in_chunks(members_of(state, job)), len(job.attempts) - 1
            gangs[job.id] = [
                GangChunk(job.id, attempt, members is chunks[-1], members) for members in chunks
            ]
    return gangs


def issue_commands(
    state: State, events: list[e.Event], gang_offsets: Mapping[str, int]
) -> list[Command]:
    """Conclude a step: one command for each node concerned. Adds the events that record this."""
    for job, offset in gang_offsets.items():
        events.append(e.GangPublished(job, offset))
        evolve(state, events[-1])
    drafts = _Drafts(state)
    for event in events:
        drafts.take(event)
    commands = drafts.finish()
    if commands:
        events.append(e.CommandsIssued([command.node for command in commands]))
        evolve(state, events[-1])
    return commands


def _is_large(state: State, job: Job) -> bool:
    attempt = job.attempts[-1]
    if job.spec.ascend and sum(map(weight_of, members_of(state, job))) > INLINE_BYTES:
        return True
    if attempt.size <= INLINE_ALLOTMENTS:
        return False
    nodes = {replica.node for replica in state.gangs[job.id].ranks.values()}
    return len(nodes) > INLINE_ALLOTMENTS or attempt.size > INLINE_REPLICAS


class _Draft:
    __slots__ = ("forget", "regroup", "repair", "resume", "resync", "shut_down", "start", "stop")

    def __init__(self) -> None:
        self.start: list[Replica] = []
        # By job, a replica that may have run on into a new attempt, and must learn its peers.
        self.regroup: dict[str, Replica] = {}
        self.stop: dict[str, Replica] = {}
        self.forget: dict[str, None] = {}
        self.repair = False
        self.resume: list[str] = []
        self.resync = False
        self.shut_down: str | None = None


class _Drafts:
    def __init__(self, state: State) -> None:
        self._state = state
        self._drafts: dict[str, _Draft] = defaultdict(_Draft)
        self._gangs: dict[str, tuple[list[Member], Rendezvous | None]] = {}

    def take(self, event: e.Event) -> None:
        state, drafts = self._state, self._drafts
        if isinstance(event, e.ReplicaEnded):
            drafts[event.node].forget[event.launch] = None
        elif isinstance(event, e.GangPlaced):
            ranks = state.gangs[event.job].ranks
            for allotment in event.allotments:
                drafts[allotment.node].start += [ranks[rank] for rank in allotment.ranks]
            if sum(len(allotment.ranks) for allotment in event.allotments) < len(ranks):
                for replica in state.gangs[event.job].in_order():
                    if replica.phase < STOPPING:
                        drafts[replica.node].regroup[event.job] = replica
        elif isinstance(event, e.StopOrdered):
            if gang := state.gangs.get(event.job):
                named = sorted(gang.ranks) if event.ranks is None else event.ranks
                self._stop(gang.ranks.get(rank) for rank in named)
        elif isinstance(event, e.ReplicasAbandoned):
            self._stop(map(state.nodes[event.node].replicas.get, event.launches))
        elif isinstance(event, e.StrayFound):
            self._stop([state.nodes[event.node].replicas.get(event.launch)])
        elif isinstance(event, e.ExitsAcknowledged):
            drafts[event.node].forget |= dict.fromkeys(event.launches)
        elif isinstance(event, e.ResyncOrdered):
            drafts[event.node].resync = True
        elif isinstance(event, e.RepairChanged):
            if event.repair and event.repair.ordered:
                drafts[event.node].repair = True
        elif isinstance(event, e.AttemptEnded):
            if event.paused_on:
                drafts[event.paused_on].resume.append(event.job)
        elif isinstance(event, e.ShutDownOrdered):
            drafts[event.node].shut_down = event.reason

    def finish(self) -> list[Command]:
        return [self._command(self._state.nodes[name], self._drafts[name]) for name in self._drafts]

    def _stop(self, replicas: Iterable[Replica | None]) -> None:
        """Those that ended later in the same step need no stop."""
        for replica in replicas:
            if replica and (replica.phase is STOPPING or replica.phase is ABANDONED):
                self._drafts[replica.node].stop[replica.launch] = replica

    def _command(self, node: Node, draft: _Draft) -> Command:
        if draft.resync:
            draft.start = [each for each in node.replicas.values() if each.phase < STOPPING]
            self._stop(node.replicas.values())
        pool = self._state.pool
        return Command(
            node.name,
            node.boot_id,
            pool.number,
            node.sequence + 1,
            pool.step,
            self._starts(draft) if draft.start or draft.regroup else [],
            [self._stop_order(replica) for replica in draft.stop.values()],
            list(draft.forget),
            node.repair.order
            if node.repair and node.repair.ordered and (draft.repair or draft.resync)
            else None,
            draft.resume,
            draft.resync,
            draft.shut_down,
        )

    def _stop_order(self, replica: Replica) -> Stop:
        if replica.phase is ABANDONED:
            # No grace: it must not overwrite its successor's checkpoint.
            return Stop(replica.launch, 0, "its job has gone on without it")
        job = self._state.jobs[replica.job]
        attempt, grace = job.attempts[-1], job.spec.grace_ms
        struck = attempt.cause in (Cause.FAULT, Cause.NODE_LOST) and not attempt.warned
        if struck and job.spec.fault_grace_ms is not None:
            grace = job.spec.fault_grace_ms
        paused = attempt.pause is not None and attempt.pause[0] == replica.node and not job.outcome
        return Stop(
            replica.launch,
            grace,
            job.reason or attempt.detail or "",
            paused,
            (job.spec.lead_ms or grace) * attempt.warned,
        )

    def _starts(self, draft: _Draft) -> list[Start]:
        launches: dict[tuple[str, int, int, int], list[Launch]] = defaultdict(list)
        for each in draft.start:
            launches[each.job, each.role, each.shape, each.share].append(
                Launch(each.launch, each.rank, each.devices)
            )
        for each in draft.regroup.values():
            launches.setdefault((each.job, each.role, each.shape, each.share), [])
        jobs = self._state.jobs
        return [
            self._start(jobs[job], role, shape, share, each)
            for (job, role, shape, share), each in launches.items()
        ]

    def _start(self, job: Job, index: int, shape: int, share: int, launches: list[Launch]) -> Start:
        state, spec, attempt = self._state, job.spec, job.attempts[-1]
        if job.id not in self._gangs:
            inline = members_of(state, job) if attempt.gang_offset is None else []
            self._gangs[job.id] = inline, rendezvous_of(state, job)
        members, rendezvous = self._gangs[job.id]
        role = spec.roles[index]
        size = role.shape(shape)
        return Start(
            job.id,
            spec.name,
            len(job.attempts) - 1,
            role.name,
            attempt.size,
            launches,
            role.program,
            attempt.port,
            spec.grace_ms,
            members,
            attempt.gang_offset,
            rendezvous,
            spec.cut_off_ms,
            share,
            spec.checkpoint_signal,
            spec.hang,
            job.user,
            size.cpu_milli,
            size.memory_mib,
            job.membership.array if job.membership else None,
            job.membership.index if job.membership else None,
        )
