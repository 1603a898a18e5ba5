"""Make this machine's processes match the ledger, whether or not Kafka can be reached."""

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from gangline.agent.devices.inventory import Inventory
from gangline.agent.environment import GANG_FILE, MissingSecret, replica_environment
from gangline.agent.host import boot_id
from gangline.agent.keeper import HangRule
from gangline.agent.ledger import STARTING, Held, Ledger
from gangline.agent.runner import KILLED, Replica
from gangline.agent.status_file import StatusFile
from gangline.agent.storage import load, store
from gangline.model.base import Refused
from gangline.model.rendezvous import Member

log = logging.getLogger(__name__)

KILL_PATIENCE_S = 3
LOG_RETENTION_S = 7 * 86_400
_LEDGER_FILE, _LAUNCH_FILE, _STATUS_FILE = "ledger.json", "launch.json", "status.json"


class _Saved(msgspec.Struct):
    ledger: Ledger
    offset: int | None


class Node:
    def __init__(
        self,
        folder: Path,
        secrets: Path,
        fresh: Ledger,
        heartbeat_ms: int = 0,
        inventory: Inventory | None = None,
        status_file: Path | None = None,
    ) -> None:
        self._heartbeat_ms, self._inventory = heartbeat_ms, inventory
        self._status = StatusFile(status_file or folder / _STATUS_FILE)
        self._folder, self._secrets = folder, secrets
        self.launches = folder / "launches"
        self.launches.mkdir(parents=True, exist_ok=True)
        self.ledger = fresh
        # The next record to read in this node's partition of `commands`.
        self.offset: int | None = None
        # Members of large gangs, by their offset on `gangs`.
        self.gangs: dict[int, list[Member]] = {}
        # A launch starts only once all of these allow it.
        self.gates: list[Callable[[Held], bool]] = []
        self.after_exit: Callable[[Held], None] = lambda _: None
        self._subscribers: list[asyncio.Event] = []
        self.changed = self.subscribe()
        self._running: dict[str, Replica] = {}
        self._load()
        self._adopt()
        self._status.update(self.ledger)

    def subscribe(self) -> asyncio.Event:
        """An event that is set whenever the ledger may have changed."""
        self._subscribers.append(news := asyncio.Event())
        return news

    def act(self) -> None:
        self.save()  # on disk before anything is done about it
        self.reconcile()
        self._announce()

    def _announce(self) -> None:
        self._status.update(self.ledger)
        for news in self._subscribers:
            news.set()

    def save(self) -> None:
        store(self._folder / _LEDGER_FILE, _Saved(self.ledger, self.offset))
        self._status.update(self.ledger)

    def reconcile(self) -> None:
        self.enforce_stops()
        for held in self.unstarted():
            members = held.start.members or self.gangs.get(held.start.gang_offset or 0)
            if members and all(allows(held) for allows in self.gates):
                self._start(held, members)

    def enforce_stops(self) -> None:
        for launch, held in self.ledger.held.items():
            if held.stop_grace_ms is None:
                continue
            if launch in self._running:
                warn_ms = held.warn_ms if held.stop_grace_ms and not held.abort_reason else 0
                self._running[launch].stop(
                    held.stop_grace_ms, held.stop_reason, warn_ms, held.start.checkpoint_signal
                )
            else:
                held.skip_if_unstarted()

    def renew_leases(self) -> None:
        for launch, replica in self._running.items():
            if self.ledger.held[launch].start.cut_off_ms is not None:
                replica.renew_lease()

    def report_use(self, busy: list[bool | None]) -> None:
        """Tell the keepers that watch for hangs, given for each device whether it is busy."""
        for launch, replica in self._running.items():
            held = self.ledger.held[launch]
            own = [each for index, each in enumerate(busy) if index in held.launch.devices]
            if held.start.hang and own and (any(own) or None not in own):
                replica.report_use(any(own))

    def live(self) -> list[Held]:
        return [held for held in self.ledger.held.values() if not held.status.ended]

    def unstarted(self) -> list[Held]:
        return [held for held in self.ledger.held.values() if held.status.state is STARTING]

    async def abort_all(self, reason: str, most_grace_ms: int) -> None:
        for held in self.ledger.held.values():
            held.abort(reason, min(held.start.grace_ms, most_grace_ms))
        self.save()
        self.reconcile()
        grace_ms = max((held.stop_grace_ms or 0 for held in self.ledger.held.values()), default=0)
        await self._until_all_ended(grace_ms / 1000 + KILL_PATIENCE_S)
        for replica in self._running.values():
            replica.kill()  # its keeper is frozen
        await self._until_all_ended(KILL_PATIENCE_S)
        self.save()
        if self._running:
            raise Refused(
                f"{self.ledger.node}: even SIGKILL did not end {', '.join(self._running)}"
            )

    async def _until_all_ended(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._running:
                    self.changed.clear()
                    await self.changed.wait()

    def prune_logs(self) -> None:
        for folder in self.launches.iterdir():
            old = time.time() - folder.stat().st_mtime > LOG_RETENTION_S
            if old and folder.name not in self.ledger.held:
                shutil.rmtree(folder, ignore_errors=True)

    def _load(self) -> None:
        if (saved := _read(self._folder)) is None:
            return  # the fresh ledger asks for a resync
        if (saved.ledger.node, saved.ledger.boot_id) != (self.ledger.node, self.ledger.boot_id):
            return
        if saved.ledger.pool == self.ledger.pool:
            self.ledger, self.offset = saved.ledger, saved.offset
            self.ledger.shut_down = None
        elif any(not held.status.ended for held in saved.ledger.held.values()):
            raise Refused(
                f"this node still holds replicas of pool {saved.ledger.pool}; drain it first"
            )

    def _adopt(self) -> None:
        for folder in self.launches.iterdir():
            replica, held = Replica(folder), self.ledger.held.get(folder.name)
            if replica.attach():
                held = held or msgspec.json.decode((folder / _LAUNCH_FILE).read_bytes(), type=Held)
                self.ledger.held[folder.name] = held
                log.info("adopted %s", folder.name)
                self._watch(held, replica)
            elif held and not held.status.ended and replica.was_started:
                if ending := replica.finish():
                    held.ended(*ending)
                else:
                    held.gone("was killed together with its agent")
        for launch, held in self.ledger.held.items():
            if (
                not held.status.ended
                and held.status.state is not STARTING
                and launch not in self._running
            ):
                held.gone("left no trace on its node")

    def _start(self, held: Held, members: list[Member]) -> None:
        replica, program = Replica(self.launches / held.launch.id), held.start.program
        try:
            replica.prepare()
            (replica.folder / GANG_FILE).write_bytes(msgspec.json.encode(members))
            (replica.folder / _LAUNCH_FILE).write_bytes(msgspec.json.encode(held))
            inventory, devices, hang = self._inventory, held.launch.devices, held.start.hang
            visible = inventory.variables(devices) if inventory else {}
            env = replica_environment(
                self.ledger.node, held, members, replica.folder, self._secrets, visible
            )
            # Contact is overdue only once the next heartbeat should have been sent.
            lease = held.start.cut_off_ms and held.start.cut_off_ms + self._heartbeat_ms
            workdir = program.workdir or str(replica.folder)
            real = bool(devices and inventory and not inventory.emulated)
            rule = HangRule(hang.after_ms / 1000, hang.by_progress, real) if hang else None
            replica.start(program.command, workdir, env, held.start.grace_ms, lease, rule)
        except MissingSecret as error:
            held.ended(1, str(error))
        except OSError as error:
            replica.finish()
            held.gone(f"could not be started by its node: {error}")
        else:
            log.info("started %s", held.launch.id)
            self._watch(held, replica)

    def _watch(self, held: Held, replica: Replica) -> None:
        loop, control = asyncio.get_running_loop(), replica.control
        assert control is not None

        def on_exit() -> None:
            loop.remove_reader(control)
            del self._running[held.launch.id]
            held.ended(*replica.finish() or (KILLED, "its keeper process was killed"))
            log.info("%s ended with code %d", held.launch.id, held.status.exit_code)
            self.after_exit(held)
            self._announce()

        held.started()
        self._running[held.launch.id] = replica
        loop.add_reader(control, on_exit)


async def stop_replicas(folder: Path, most_grace_ms: int) -> None:
    """Stop what an agent left running. Its next start reports them as the node's doing."""
    saved = _read(folder)
    fresh = Ledger(saved.ledger.node, boot_id(), saved.ledger.pool) if saved else Ledger("", "", 0)
    await Node(folder, folder, fresh).abort_all("was stopped by `gangline down`", most_grace_ms)


def _read(folder: Path) -> _Saved | None:
    return load(folder / _LEDGER_FILE, _Saved)
