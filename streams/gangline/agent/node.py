"""Make this machine's processes match the ledger, whether or not Kafka can be reached."""

import asyncio
import contextlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from gangline.agent.devices.inventory import Inventory, emulate
from gangline.agent.environment import Gang
from gangline.agent.gang_files import GangFiles
from gangline.agent.host import boot_id
from gangline.agent.launcher import Launcher, LaunchOptions
from gangline.agent.launching.order import COULD_NOT_START, OUTPUT, Exit, failed_by_node
from gangline.agent.launching.output import shrink_largest
from gangline.agent.ledger import STARTING, Held, Ledger
from gangline.agent.recall import LAUNCH_FILE, LEDGER_FILE, Saved, read_saved, recall
from gangline.agent.runner import KILLED, Replica, traces_of
from gangline.agent.status_file import StatusFile
from gangline.agent.storage import try_to_store
from gangline.model.base import Refused
from gangline.model.commands import Start
from gangline.model.rendezvous import Member
from gangline.stored import AGENT, claim_folder
from gangline.wire.wall_clock import now_ms

log = logging.getLogger(__name__)

KILL_PATIENCE_S = 3
OLD_OUTPUT_SHARE = 0.1  # of the disk


class Node:
    def __init__(
        self,
        folder: Path,
        options: LaunchOptions,
        fresh: Ledger,
        heartbeat_ms: int = 0,
        inventory: Inventory | None = None,
        status_file: Path | None = None,
    ) -> None:
        claim_folder(folder, AGENT)
        self._launcher = Launcher(fresh.node, options, inventory or emulate(0), heartbeat_ms)
        self._status = StatusFile(status_file or folder / "status.json")
        self._folder, self.options = folder, options
        self.launches = folder / "launches"
        self.launches.mkdir(parents=True, exist_ok=True)
        saved = recall(folder, self.launches, fresh)
        self.ledger = saved.ledger
        # The next record to read in this node's partition of `commands`.
        self.offset = saved.offset
        # Members of large gangs, by their offset on `gangs`.
        self.gangs: dict[int, list[Member]] = {}
        self._is_saved = True
        # A launch starts only once all of these allow it.
        self.gates: list[Callable[[Held], bool]] = [lambda _: self._is_saved]
        self.after_exit: Callable[[Held], None] = lambda _: None
        self._subscribers: list[asyncio.Event] = []
        self.changed = self.subscribe()
        self._running: dict[str, Replica] = {}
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
        """On a full disk the node still stops replicas and reports, but starts none."""
        self._is_saved = try_to_store(self._folder / LEDGER_FILE, Saved(self.ledger, self.offset))
        self._status.update(self.ledger)

    def reconcile(self) -> None:
        self.enforce_stops()
        ready: dict[tuple[str, int], list[Held]] = {}
        for held in self.unstarted():
            if self._members(held.start) and all(allows(held) for allows in self.gates):
                ready.setdefault((held.start.job, held.start.attempt), []).append(held)
        with GangFiles() as files:
            for group in ready.values():
                members = self._members(group[0].start)
                starts = [replace(held.start, launches=[held.launch]) for held in group]
                gang = Gang(starts, members)
                for held in group:
                    self._start(held, gang, files)
            self._tell_of_peers(files)

    def _tell_of_peers(self, files: GangFiles) -> None:
        for launch, replica in self._running.items():
            held = self.ledger.held[launch]
            if held.peers and (members := self._members(held.peers)):
                try:
                    files.put(Path(traces_of(replica.folder).home), held.peers, members)
                except Exception as error:
                    log.warning("cannot tell %s of its new peers: %s", launch, error)
                held.peers = None

    def _members(self, start: Start) -> list[Member]:
        """None yet, for a large gang that has still to be fetched."""
        return start.members or self.gangs.get(start.gang_offset or 0, [])

    def wanted_gangs(self) -> set[int]:
        """The offsets on `gangs` that some replica waits for."""
        starts = [held.start for held in self.unstarted()]
        starts += [held.peers for held in self.live() if held.peers]
        return {start.gang_offset for start in starts if start.gang_offset is not None}

    def give_up_gang(self, offset: int) -> None:
        for held in self.live():
            if held.status.state is STARTING and held.start.gang_offset == offset:
                held.gone("could not start, because its gang's members have expired")
            if held.peers and held.peers.gang_offset == offset:
                held.peers = None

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
        """Clear up after forgotten launches. It blocks."""
        forgotten = [each for each in self.launches.iterdir() if each.name not in self.ledger.held]
        for folder in forgotten:
            with contextlib.suppress(OSError):
                Replica(folder).clear_up()
        budget = int(OLD_OUTPUT_SHARE * shutil.disk_usage(self.launches).total)
        shrink_largest((folder / OUTPUT for folder in forgotten), budget)

    def _adopt(self) -> None:
        for folder in self.launches.iterdir():
            replica, held = Replica(folder), self.ledger.held.get(folder.name)
            if replica.attach():
                held = held or msgspec.json.decode((folder / LAUNCH_FILE).read_bytes(), type=Held)
                self.ledger.held[folder.name] = held
                log.info("adopted %s", folder.name)
                self._watch(held, replica)
                continue
            if replica.is_unswept:
                replica.kill()  # an engine keeps its containers even across a reboot
            if held and not held.status.ended and replica.was_started:
                if ending := replica.finish():
                    held.ended(*astuple(ending))
                else:
                    held.gone("was killed together with its agent")
        for launch, held in self.ledger.held.items():
            if (
                not held.status.ended
                and held.status.state is not STARTING
                and launch not in self._running
            ):
                held.gone("left no trace on its node")

    def _start(self, held: Held, gang: Gang, files: GangFiles) -> None:
        replica = Replica(self.launches / held.launch.id)
        try:
            replica.prepare()
            (replica.folder / LAUNCH_FILE).write_bytes(msgspec.json.encode(held))
            order = self._launcher.prepare(held, gang, replica.folder)
            files.put(Path(order.traces.home), held.start, self._members(held.start))
            replica.start(order)
        except OSError as error:
            replica.finish()
            held.gone(failed_by_node(error))
        except Exception as error:  # no job may take its node down, now and at every restart
            if not isinstance(error, Refused):
                log.exception("cannot start %s", held.launch.id)
            replica.finish()
            held.ended(COULD_NOT_START, str(error) or repr(error), at=now_ms())
        else:
            log.info("started %s", held.launch.id)
            self._watch(held, replica)
        if held.status.ended:
            self.save()  # or the next agent would start what has been reported as ended

    def _watch(self, held: Held, replica: Replica) -> None:
        loop, control = asyncio.get_running_loop(), replica.control
        assert control is not None

        def on_exit() -> None:
            loop.remove_reader(control)
            if replica.is_unswept:
                loop.run_in_executor(None, replica.kill).add_done_callback(lambda _: report())
            else:
                report()

        def report() -> None:
            del self._running[held.launch.id]
            ending = replica.finish() or Exit(KILLED, "its keeper process was killed")
            if not replica.was_started:
                ending = Exit(COULD_NOT_START, failed_by_node("its keeper never began"), True)
            held.ended(*astuple(ending))
            log.info("%s ended with code %d", held.launch.id, held.status.exit_code)
            self.after_exit(held)
            self._announce()

        held.started()
        self._running[held.launch.id] = replica
        loop.add_reader(control, on_exit)


async def stop_replicas(folder: Path, most_grace_ms: int) -> None:
    """Stop what an agent left running. Its next start reports them as the node's doing."""
    saved = read_saved(folder)
    fresh = Ledger(saved.ledger.node, boot_id(), saved.ledger.pool) if saved else Ledger("", "", 0)
    node = Node(folder, LaunchOptions(), fresh)
    await node.abort_all("was stopped by `gangline down`", most_grace_ms)
