"""Work out a keeper's order from a launch and this node's settings. Nothing here may hang."""

import os
import shutil
from pathlib import Path
from stat import S_IWGRP, S_IWOTH, S_IXOTH

import msgspec
from msgspec import Struct, field

from gangline.agent.devices.driver import Chip
from gangline.agent.devices.inventory import Inventory
from gangline.agent.environment import Gang, replica_variables
from gangline.agent.launching import folders
from gangline.agent.launching.cgroups import Limits
from gangline.agent.launching.order import (
    OUTPUT_MIB,
    TRACES,
    UNSWEPT,
    Engine,
    HangRule,
    Hardware,
    Order,
    Traces,
    sendable,
)
from gangline.agent.ledger import Held
from gangline.model.base import Refused
from gangline.model.programs import Container, output_path

_DAVINCI = "/dev/davinci"
_ASCEND_DEVICES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_ASCEND_FILES = (
    *("/usr/local/Ascend/driver", "/usr/local/dcmi", "/usr/local/bin/npu-smi"),
    *("/etc/ascend_install.info", "/etc/hccn.conf"),
)


class LaunchOptions(Struct):
    owner: str | None = None  # whose jobs run as the agent's own account
    secrets: Path | None = None
    secret_command: list[str] = []
    scratch: Path = Path()  # where other users' replicas get their folders
    engine: Engine = field(default_factory=Engine)
    output_mib: int = OUTPUT_MIB

    def account_name(self, user: str) -> str:
        """Empty for the agent's own."""
        return "" if user == self.owner else user or "(unnamed)"


class Launcher:
    def __init__(
        self, node: str, options: LaunchOptions, inventory: Inventory, heartbeat_ms: int
    ) -> None:
        self._node, self._options, self._inventory = node, options, inventory
        self._heartbeat_ms = heartbeat_ms

    def prepare(self, held: Held, gang: Gang, folder: Path) -> Order:
        """Makes the replica's own folder and its cgroups, after noting them in `folder`."""
        start, launch, options = held.start, held.launch, self._options
        # Several agents, and several clusters, may share a host.
        name = f"gangline-{launch.id}-{os.urandom(4).hex()}"
        user = options.account_name(start.user)
        home = self._homes(user, folder) / name
        traces = Traces(user, str(home), self._output(held), keep_ms=start.program.keep_ms)
        hardware = self._hardware(held)
        if start.program.container:
            traces.engine = self._engine(start.program.container, user)
            traces.container = "" if traces.engine.is_apptainer else name
        own = {chip.file for chip in self._inventory.select(launch.devices)}
        others = [chip.file for chip in self._inventory.chips if chip.file not in own | {""}]
        limits = None if traces.container else Limits(name, hardware, others)
        traces.cgroups = sorted({*map(str, limits.folders.values())}) if limits else []
        defaults, fixed = replica_variables(self._node, start, launch, gang, home)
        (folder / TRACES).write_bytes(msgspec.json.encode(traces))
        (folder / UNSWEPT).touch()
        folders.make(home)
        confined = "devices" in limits.impose() if limits else True
        fixed |= self._visibility(held, hardware, confined, bool(traces.container))
        real = bool(launch.devices and not self._inventory.emulated)
        hang, ascend = start.hang, start.rendezvous and start.rendezvous.ascend
        return Order(
            start.program,
            traces,
            defaults,
            fixed,
            start.grace_ms / 1000,
            # Contact is overdue only once the next heartbeat should have been sent.
            start.cut_off_ms and (start.cut_off_ms + self._heartbeat_ms) / 1000,
            HangRule(hang.after_ms / 1000, hang.by_progress, real) if hang else None,
            hardware,
            ascend.rank_table_folder if ascend and ascend.rank_table else "",
            str(options.secrets or ""),
            options.secret_command,
            sendable(os.environ),
            options.output_mib << 20,
        )

    def _homes(self, user: str, folder: Path) -> Path:
        """Another user cannot enter the agent's own folders."""
        if not user or os.getuid():
            (homes := folder.parent.with_name("replicas")).mkdir(exist_ok=True)
            return homes
        homes = self._options.scratch
        if not homes.exists():
            homes.mkdir(parents=True, exist_ok=True)
            homes.chmod(0o711)
        if problem := scratch_problem(homes):
            raise OSError(f"--scratch: {problem}")
        return homes

    def _output(self, held: Held) -> str:
        start = held.start
        return output_path(
            start.program.output,
            job=start.name,
            job_id=start.job,
            attempt=start.attempt,
            rank=held.launch.rank,
            index=start.index,
            node=self._node,
            role=start.role,
            user=start.user,
        )

    def _engine(self, container: Container, user: str) -> Engine:
        chosen, is_file = self._options.engine, container.image.startswith("/")
        if chosen.command and (chosen.is_apptainer or not is_file):
            return chosen
        # These act with the agent's rights, so only the operator opens them to other users.
        privileged = (
            [] if is_file or (user and not os.getuid()) else ["podman", "docker", "nerdctl"]
        )
        for name in [*privileged, "apptainer", "singularity"]:
            if path := shutil.which(name):
                return Engine([path], [] if chosen.command else chosen.options)
        if is_file:
            raise Refused(f"image {container.image}: a file needs Apptainer, which this node lacks")
        raise Refused(
            "this node runs no containers: its agent needs Apptainer or --container-engine"
        )

    def _hardware(self, held: Held) -> Hardware:
        hardware = Hardware(held.start.cpu_milli, held.start.memory_mib)
        chips = self._inventory.select(held.launch.devices)
        hardware.nvidia = [chip.handle for chip in chips if chip.file.startswith("/dev/nvidia")]
        if ascend := _ascend_files(chips):
            hardware.device_files = [*ascend, *filter(os.path.exists, _ASCEND_DEVICES)]
            hardware.host_files = list(filter(os.path.exists, _ASCEND_FILES))
        return hardware

    def _visibility(
        self, held: Held, hardware: Hardware, confined: bool, in_container: bool
    ) -> dict[str, str]:
        devices = held.launch.devices
        cuda, ascend = "CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES"
        env = dict.fromkeys((cuda, ascend), ",".join(map(str, devices)))
        env |= self._inventory.variables(devices)
        # A runtime numbers from 0 the devices that it can reach.
        from_zero = ",".join(map(str, range(len(devices))))
        if confined and hardware.nvidia and hardware.nvidia[0].isdigit():
            env[cuda] = from_zero
        if in_container:
            # The vendors' container runtimes hand over whatever these name.
            env["NVIDIA_VISIBLE_DEVICES"] = ",".join(hardware.nvidia) or "void"
            if _ascend_files(self._inventory.chips):
                own = _ascend_files(self._inventory.select(devices))
                env["ASCEND_VISIBLE_DEVICES"] = ",".join(
                    each.removeprefix(_DAVINCI) for each in own
                )
                env[ascend] = from_zero
        return env


def scratch_problem(folder: Path) -> str:
    found = folder.lstat()
    if found.st_uid or found.st_mode & (S_IWGRP | S_IWOTH | S_IXOTH) != S_IXOTH:
        return f"{folder} must be a folder of root's that others may enter and not write"
    return ""


def _ascend_files(chips: list[Chip]) -> list[str]:
    return [chip.file for chip in chips if chip.file.startswith(_DAVINCI)]
