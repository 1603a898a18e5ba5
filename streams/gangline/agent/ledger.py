"""What a node has been told and what it holds. No I/O: the simulator's nodes use it too."""

from msgspec import Struct
from msgspec.structs import replace

from gangline.model import limits
from gangline.model.commands import Command, Launch, Repair, Start
from gangline.model.nodes import Heartbeat, Registration, RepairResult, ReplicaState, ReplicaStatus

STARTING, RUNNING, EXITED, ABORTED = ReplicaState


class Held(Struct, gc=False):
    """One launch, from its start command until it is forgotten."""

    start: Start
    launch: Launch
    status: ReplicaStatus
    stop_grace_ms: int | None = None
    stop_reason: str = ""
    warn_ms: int = 0
    paused: bool = False
    resumed: bool = False  # it takes the place of one that was paused
    abort_reason: str | None = None
    peers: Start | None = None  # of a later attempt, until the replica has been told of them
    last_attempt: int = 0

    @property
    def place(self) -> str:
        return f"{self.start.job}/{self.launch.rank}"

    def stop(self, grace_ms: int, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        if self.stop_grace_ms is None or grace_ms < self.stop_grace_ms:
            self.stop_grace_ms = grace_ms

    def abort(self, reason: str, grace_ms: int = 0) -> None:
        """Stop it for the node's own reasons, so that the job is not blamed for its exit."""
        if not self.status.ended:
            self.abort_reason = self.abort_reason or reason
            self.stop(grace_ms, f"it {reason}")

    def started(self) -> None:
        self.status = ReplicaStatus(self.launch.id, RUNNING, self.launch.devices)

    def ended(self, exit_code: int, message: str = "", aborted: bool = False, at: int = 0) -> None:
        if aborted:
            self.abort(message)
        state = ABORTED if self.abort_reason else EXITED
        message = (self.abort_reason or message)[: limits.TEXT_LENGTH]
        self.status = ReplicaStatus(
            self.launch.id, state, self.launch.devices, exit_code, message, at
        )

    def skip_if_unstarted(self) -> None:
        """For one that is to be stopped and has no process."""
        if self.status.state is STARTING:
            self.gone("was stopped before it started")

    def gone(self, reason: str) -> None:
        self.abort(reason)
        self.ended(0)


class Ledger(Struct):
    node: str
    boot_id: str
    pool: int
    last_command: int = 0
    wants_resync: bool = True
    held: dict[str, Held] = {}
    # The repair to carry out, the id of the last one that was ordered, and how that went.
    repair: Repair | None = None
    last_repair: str = ""
    repaired: RepairResult | None = None
    # Replicas stopped for a repair, as `job/rank`, until they start again or are given up.
    paused: dict[str, Held] = {}
    shut_down: str | None = None

    def apply(self, command: Command) -> None:
        """Only notes what is wanted. Acting after the whole backlog skips what is superseded."""
        ours = command.boot_id == self.boot_id and command.pool == self.pool
        if not ours or command.sequence <= self.last_command:
            return
        if not command.resync and (self.wants_resync or command.sequence > self.last_command + 1):
            self.wants_resync = True
            return
        self.last_command, self.wants_resync = command.sequence, False
        if command.resync:
            self._drop_unlisted(command)
        for start in command.start:
            shared = replace(start, launches=[])
            for launch in start.launches:
                if launch.id not in self.held:
                    status = ReplicaStatus(launch.id, STARTING, launch.devices)
                    fresh = self.held[launch.id] = Held(shared, launch, status)
                    fresh.resumed = self.paused.pop(fresh.place, None) is not None
        for stop in command.stop:
            if held := self.held.get(stop.launch):
                held.stop(stop.grace_ms, stop.reason)
                held.warn_ms, held.paused = stop.warn_ms, stop.pause
                if stop.pause:
                    self.paused[held.place] = held
        self._note_peers(command.start)
        for launch_id in command.forget:
            if launch_id in self.held and self.held[launch_id].status.ended:
                del self.held[launch_id]
        if command.repair and command.repair.id != self.last_repair:
            self.repair, self.last_repair = command.repair, command.repair.id
        for place, held in list(self.paused.items()):
            if command.resync or held.start.job in command.resume:
                del self.paused[place]
        self.shut_down = command.shut_down or self.shut_down
        if self.shut_down:
            for held in self.held.values():
                held.abort("was stopped when its node shut down", held.start.grace_ms)

    @property
    def may_leave(self) -> bool:
        return self.shut_down is not None and all(each.status.ended for each in self.held.values())

    def heartbeat(self, session: str, offer: Registration, previous: Heartbeat | None) -> Heartbeat:
        """`previous` itself if nothing has changed."""
        beat = Heartbeat(
            self.node,
            self.boot_id,
            session,
            previous.counter if previous else 0,
            offer,
            self.last_command,
            self.wants_resync,
            [held.status for held in self.held.values()],
            None,
            self.may_leave,
            self.repaired,
        )
        return (
            previous if previous and beat == previous else replace(beat, counter=beat.counter + 1)
        )

    def _note_peers(self, starts: list[Start]) -> None:
        latest = {start.job: start for start in starts if start.attempt}
        for held in self.held.values() if latest else ():
            start = latest.get(held.start.job)
            known = max(held.start.attempt, held.last_attempt)
            if start and start.attempt > known and held.stop_grace_ms is None:
                held.peers, held.last_attempt = replace(start, launches=[]), start.attempt

    def _drop_unlisted(self, command: Command) -> None:
        listed = {launch.id for start in command.start for launch in start.launches}
        for launch_id in sorted(self.held.keys() - listed - {stop.launch for stop in command.stop}):
            if self.held[launch_id].status.ended:
                del self.held[launch_id]
            else:
                self.held[launch_id].stop(0, "the decider does not know it")
