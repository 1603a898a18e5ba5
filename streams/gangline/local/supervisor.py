"""Run a whole cluster as children of one process, and restart any part that dies."""

import contextlib
import logging
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator

from gangline.local import broker
from gangline.local import home as homes
from gangline.local.accounts import own_account
from gangline.local.home import Home
from gangline.local.lost_time import note_restore_if_marked
from gangline.local.parts import BROKER, GANGLINE, SUPERVISOR, Part, already_up, record_parts
from gangline.local.plan import UpOptions, plan_cluster
from gangline.local.ports import LOOPBACK
from gangline.local.shutdown import SUPERVISED, stop_parts, stop_replicas
from gangline.model.base import Refused
from gangline.wire import readiness
from gangline.wire.admin import set_up
from gangline.wire.settings import Settings

log = logging.getLogger(__name__)

START_TIMEOUT_S = 180
LONGEST_RESTART_DELAY_S = 30
LOG_BYTES = 32 * 1024 * 1024


class _Child:
    def __init__(self, home: Home, name: str, command: list[str], env: dict[str, str]) -> None:
        self.log = home.folder("logs") / f"{name}.log"
        self._ready_file = home.folder("ready") / name
        self._name, self._command, self._home = name, command, home
        self._env = os.environ | env | {readiness.VARIABLE: str(self._ready_file)}
        self._delay_s = 0.25
        self.start()

    def start(self) -> None:
        self._ready_file.unlink(missing_ok=True)
        self._restart_at: float | None = None
        self._since = time.monotonic()
        with self.log.open("ab") as output:
            self._log_start = output.tell()
            # In a session of its own, so that Ctrl-C reaches only us and we choose the order.
            self.process = subprocess.Popen(
                self._command,
                cwd=self._home.path,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.part = Part.of(self._name, self.process.pid, "starting")

    def tend(self, is_ready: Callable[[], bool] | None = None) -> None:
        now = time.monotonic()
        if (status := self.process.poll()) is None:
            if self.part.state == "starting" and (is_ready or self._ready_file.exists)():
                self.part.state = "running"
            if self.log.exists() and self.log.stat().st_size > LOG_BYTES:
                with contextlib.suppress(OSError):  # on a full disk, the room matters more
                    shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
                os.truncate(self.log, 0)
        elif status == 0:
            self.part.state = "stopped"  # an agent that was told to shut down
        elif self._restart_at is None:
            lasted = now - self._since > LONGEST_RESTART_DELAY_S or self.part.state == "running"
            self._delay_s = 0.5 if lasted else min(2 * self._delay_s, LONGEST_RESTART_DELAY_S)
            self._restart_at, self.part.state = now + self._delay_s, "restarting"
            log.warning("%s ended with status %d; see %s", self._name, status, self.log)
        elif now >= self._restart_at:
            self.start()

    def last_words(self) -> str:
        text = self.log.read_bytes()[self._log_start :].decode(errors="replace")
        return "\n".join(text.strip().splitlines()[-12:])


class Supervisor:
    def __init__(self, home: Home, options: UpOptions) -> None:
        self.home, self._options = home, options
        self._children: dict[str, _Child] = {}
        self._own = Part.of(SUPERVISOR, os.getpid(), "starting")
        self._recorded: list[tuple[int, str]] = []
        self._broker_port = 0

    def start(self) -> None:
        """Returns once every part has begun its work."""
        home, options = self.home, self._options
        self.tend()
        cluster, private, api_flags, address = plan_cluster(home, options)
        if private:
            self._broker_port = private.port
            self._run(BROKER, broker.prepare_broker(home, private), None)
            self._wait_until_running()
        # Our own broker listens a little before it can answer.
        agent_user, patience_s = (broker.AGENT, 30) if cluster.broker_ports else (None, 0)
        pools = set_up(cluster.settings, options.pools, None, agent_user, patience_s).pools
        if private:
            note_restore_if_marked(home, cluster.settings)
        home.remember(cluster)
        self.settings = cluster.settings
        for part in ("monitor", "decider", "notifier"):
            self._run(part, [*GANGLINE, "serve", part], cluster.settings)
        self._run("api", [*GANGLINE, "serve", "api", *api_flags], cluster.settings)
        for name, flags in _agents(options, pools, address).items():
            (home.folder("agents", name) / SUPERVISED).touch()
            command = [*GANGLINE, "agent", f"--name={name}", "--heartbeat=2s", *flags]
            command += [f"--label={each}" for each in options.label]
            self._run(f"agent-{name}", command, cluster.agent_settings)
        self._wait_until_running()
        if options.listen:  # the certificate must be good for the address
            home.own_client().status()
        self._own.state = "running"
        self.tend()

    def tend(self) -> None:
        for name, child in self._children.items():
            child.tend(self._broker_listens if name == BROKER else None)
        if (summary := [(part.pid, part.state) for part in self._parts]) != self._recorded:
            try:
                record_parts(self.home, self._parts)
                self._recorded = summary
            except OSError:
                # A full disk ends the broker too, which is when a supervisor is most needed.
                if self._own.state != "running":
                    raise

    @property
    def _parts(self) -> list[Part]:
        return [self._own, *(child.part for child in self._children.values())]

    def stop(self) -> None:
        record_parts(self.home, self._parts)
        stop_parts(self.home)
        stop_replicas(self.home)
        for child in self._children.values():
            child.process.poll()
        record_parts(self.home, [])

    def _run(self, name: str, command: list[str], settings: Settings | None) -> None:
        env = {homes.VARIABLE: str(self.home.path)} | (
            settings.as_environment() if settings else {}
        )
        # Only on a private cluster may the owner's jobs run with the agent's own rights.
        env["GANGLINE_OWNER"] = "" if self._options.listen else own_account()
        self._children[name] = _Child(self.home, name, command, env)
        self.tend()

    def _broker_listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._broker_port)) == 0

    def _wait_until_running(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S + len(self._children)
        while True:
            self.tend()
            late = [
                each
                for each in self._children.values()
                if each.part.state not in ("running", "stopped")
            ]
            if not late:
                return
            for child in late:
                if child.part.state == "restarting" or time.monotonic() > deadline:
                    raise Refused(
                        f"{child.part.name} did not start; {child.log} ends with:",
                        child.last_words(),
                    )
            time.sleep(0.05)


def _agents(options: UpOptions, pools: int, address: str) -> dict[str, list[str]]:
    devices = [] if options.devices is None else [f"--devices={options.devices}"]
    if options.nodes is None:
        return {socket.gethostname(): [f"--address={address}", *devices]}
    emulated = [f"--address={address}", "--cpu=96", "--memory=1Ti", *(devices or ["--devices=8"])]
    return {f"node-{n}": [*emulated, f"--pool={n % pools}"] for n in range(options.nodes)}


@contextlib.contextmanager
def running_cluster(home: Home, options: UpOptions) -> Iterator[Supervisor]:
    """SIGTERM and a closed terminal act like Ctrl-C, and nothing interrupts the clean-up."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    with home.lock("up", already_up(home)):
        stop_parts(home)  # those of a supervisor that was killed; their replicas run on
        supervisor = Supervisor(home, options)
        before = [signal.signal(number, signal.default_int_handler) for number in signals]
        try:
            supervisor.start()
            yield supervisor
        finally:
            for number in signals:
                signal.signal(number, signal.SIG_IGN)
            supervisor.stop()
            for number, handler in zip(signals, before, strict=True):
                signal.signal(number, handler)
