"""Containers through the command line that docker, podman and nerdctl share.

The engine runs with the agent's rights and the agent's variables, and the container as the user.
"""

import os
import re
import subprocess
from pathlib import Path

from gangline.agent.launching import mounts
from gangline.agent.launching.accounts import Account
from gangline.agent.launching.order import Engine, Entry, Hardware, Order, Traces
from gangline.model.base import Refused
from gangline.model.programs import Mount

RDMA = Path("/dev/infiniband")
ENGINE_TIMEOUT_S = 30
# With cgroups of version 1, podman only leaves this where it was started, and reports nothing.
OOM_MARK = Path("oom")
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:/@-]*", re.ASCII)
# With these, an engine would read a file of the host with its own rights.
_TRANSPORT = re.compile(
    r"(dir|sif|tarball|ostree|containers-storage|oci(-archive)?|docker-(archive|daemon)):"
)


def check_reference(image: str) -> str:
    reference = image.removeprefix("docker://")
    if not _REFERENCE.fullmatch(reference) or _TRANSPORT.match(reference) or ":/" in reference:
        raise Refused(f"image {image!r}: it is neither a name in a registry nor an absolute path")
    return reference


def run_command(
    order: Order, account: Account, command: list[str], env: dict[str, str], binds: list[Mount]
) -> list[str]:
    container, engine, workdir = order.program.container, order.traces.engine, order.program.workdir
    assert container and order.hardware
    words = [
        f"--name={order.traces.container}",
        "--init",  # a first process would ignore the signals that it does not handle
        "--network=host",
        f"--user={account.uid}:{account.gid}",
        *(f"--group-add={group}" for group in account.groups),
        *_limits(order.hardware, container.shm_mib),
        *_devices(order.hardware, engine),
        *map(mounts.option, binds),
        *_variables(env, order),
    ]
    if account.uid:
        words += ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
    if engine.name in ("podman", "docker"):
        words.append("--log-driver=none")  # it would keep a second copy, of any size
    if engine.name == "podman":
        words.append("--http-proxy=false")  # it would hand on the agent's proxy settings
        if os.getuid():
            words.append("--userns=keep-id")
    if workdir:
        words.append(f"--workdir={os.path.normpath(workdir)}")
    if not container.keep_entrypoint:
        words.append("--entrypoint=")
    image = check_reference(container.image)
    return [*engine.command, "run", *words, *engine.options, "--", image, *command]


def exec_command(traces: Traces, entry: Entry) -> list[str]:
    words = ["--interactive", *(f"--env={name}={value}" for name, value in entry.env.items())]
    if entry.terminal:
        words.append("--tty")
    return [*traces.engine.command, "exec", *words, "--", traces.container, *entry.command]


def _limits(hardware: Hardware, shm_mib: int | None) -> list[str]:
    host_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    # NCCL and data loaders need far more than the usual 64 MiB. It costs only what is used.
    words = [f"--shm-size={shm_mib or hardware.memory_mib or host_mib // 2}m"]
    if hardware.memory_mib:
        words += [f"--memory={hardware.memory_mib}m", f"--memory-swap={hardware.memory_mib}m"]
    if 0 < hardware.cpu_milli < 1000 * (os.cpu_count() or 1):  # docker refuses more
        words.append(f"--cpus={max(hardware.cpu_milli, 10) / 1000}")
    return words


def _devices(hardware: Hardware, engine: Engine) -> list[str]:
    rdma = sorted([*RDMA.glob("uverbs*"), *RDMA.glob("rdma_cm")])
    words = [f"--device={file}" for file in [*hardware.device_files, *rdma]]
    if engine.name == "podman":
        words += [f"--device=nvidia.com/gpu={each}" for each in hardware.nvidia]
    elif hardware.nvidia:
        words.append(f'--gpus="device={",".join(hardware.nvidia)}"')
    return [*words, "--ulimit=memlock=-1:-1"] if words else []


def _variables(env: dict[str, str], order: Order) -> list[str]:
    """In a file that is only in memory. As the engine's own, they could redirect it."""
    words, file = [], os.memfd_create("variables", 0)
    with open(file, "wb", closefd=False) as lines:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
                raise Refused(f"variable {name!r}: a container engine would misread its name")
            if "\n" not in value and not value.endswith("\r"):
                lines.write(os.fsencode(f"{name}={value}\n"))
            elif value == order.program.env.get(name):
                words.append(f"--env={name}={value}")
            else:
                engine = order.traces.engine.name
                raise Refused(f"{name} has several lines, which {engine} cannot take in secret")
    return [f"--env-file=/dev/fd/{file}", *words]


def inspect(traces: Traces, field: str, env: dict[str, str]) -> str:
    """A field of the container's state, or nothing if there is no such container."""
    words = ["container", "inspect", f"--format={{{{.State.{field}}}}}", traces.container]
    return _ask(traces, words, env) or ""


def remove(traces: Traces, env: dict[str, str]) -> bool:
    """Say whether the engine agrees that it is gone."""
    _ask(traces, ["kill", traces.container], env)  # podman's `rm` would wait before it killed
    removed = _ask(traces, ["rm", "--force", "--volumes", traces.container], env) is not None
    mounts.unpin(traces.container)
    listing = ["ps", "--all", "--quiet", f"--filter=name={traces.container}"]
    return removed or _ask(traces, listing, env) == ""


def _ask(traces: Traces, words: list[str], env: dict[str, str]) -> str | None:
    try:
        return subprocess.run(
            [*traces.engine.command, *words],
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=ENGINE_TIMEOUT_S,
            check=True,
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
