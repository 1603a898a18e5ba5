"""What a node's program is to do next, worked out from the agent's own ledger. No I/O."""

from msgspec import Struct

from gangline.agent.ledger import STARTING, Held, Ledger
from gangline.model.commands import Launch, Start
from gangline.model.rendezvous import Member


class StartReplica(Struct, frozen=True):
    """Start it, and then call `started`, or `exited` if it would not start."""

    launch: Launch
    start: Start  # what to run, as whom, and for which job
    members: list[Member]  # the whole gang, however large
    again: bool  # an earlier run of the program was given this order, and may have started it


class StopReplica(Struct, frozen=True):
    """Stop it, and then call `exited`. A second order for it may shorten the grace."""

    launch: Launch
    grace_ms: int
    reason: str
    warn_ms: int  # first send the start's `checkpoint_signal`, and wait up to this long


class NewPeers(Struct, frozen=True):
    """A replica runs on into a new attempt, with these members."""

    launch: Launch
    attempt: int
    members: list[Member]


class RepairDevices(Struct, frozen=True):
    """Reset the devices, or reboot, and then call `repaired`."""

    id: str
    devices: list[int]
    reboot: bool


Order = StartReplica | StopReplica | NewPeers | RepairDevices


class Saved(Struct):
    ledger: Ledger
    offset: int | None = None
    # Launches that the program was told to start, in this run or an earlier one.
    given: set[str] = set()


class Orders:
    def __init__(self, saved: Saved) -> None:
        self._saved = saved
        # Members of large gangs by their offset on `gangs`; None for those that have expired.
        self.gangs: dict[int, list[Member] | None] = {}
        self._started: set[str] = set()
        self._stopped: dict[str, int] = {}
        self._repair = ""

    def wanted_gangs(self) -> set[int]:
        waiting = [held.start for held in self._live() if self._is_to_start(held)]
        waiting += [held.peers for held in self._live() if held.peers]
        wanted = {start.gang_offset for start in waiting if start.gang_offset is not None}
        self.gangs = {offset: self.gangs[offset] for offset in wanted & self.gangs.keys()}
        return wanted - self.gangs.keys()

    def settle(self) -> None:
        """End what will never reach the program, and forget what the ledger has."""
        saved = self._saved
        for held in self._live():
            if held.launch.id not in saved.given and held.stop_grace_ms is not None:
                held.skip_if_unstarted()
            elif self._is_to_start(held) and self._members(held.start) is None:
                held.gone("could not start, because its gang's members have expired")
        live = {held.launch.id for held in self._live()}
        saved.given &= live
        self._started &= live
        self._stopped = {each: self._stopped[each] for each in live & self._stopped.keys()}

    def take(self) -> Order | None:
        """Stops come first, since they free what the rest needs."""
        live, ledger = self._live(), self._saved.ledger
        for held in live:
            grace, launch = held.stop_grace_ms, held.launch
            if grace is not None and grace != self._stopped.get(launch.id):
                self._stopped[launch.id] = grace
                return StopReplica(launch, grace, held.stop_reason, held.warn_ms)
        if (repair := ledger.repair) and repair.id != self._repair:
            self._repair = repair.id
            return RepairDevices(repair.id, repair.devices, repair.reboot)
        for held in live:
            if self._is_to_start(held):
                if members := self._members(held.start):
                    again = held.launch.id in self._saved.given
                    self._started.add(held.launch.id)
                    self._saved.given.add(held.launch.id)
                    return StartReplica(held.launch, held.start, members, again)
            elif (peers := held.peers) and (members := self._members(peers)):
                held.peers = None
                return NewPeers(held.launch, peers.attempt, members)
        return None

    def _live(self) -> list[Held]:
        return [held for held in self._saved.ledger.held.values() if not held.status.ended]

    def _is_to_start(self, held: Held) -> bool:
        unstopped = held.status.state is STARTING and held.stop_grace_ms is None
        return unstopped and held.launch.id not in self._started

    def _members(self, start: Start) -> list[Member] | None:
        """Empty while they are being fetched."""
        return start.members if start.gang_offset is None else self.gangs.get(start.gang_offset, [])
