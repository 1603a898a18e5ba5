"""Start a replica's first process, or a later one, in a child of the keeper.

The child does whatever may hang, such as opening shared storage or asking a vault, so the keeper
can still be told to stop. The keeper itself never reads a secret.
"""

import contextlib
import errno
import fcntl
import os
import resource
import signal
import socket
import termios
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISFIFO
from typing import NamedTuple, NoReturn

import msgspec

from gangline.agent.launching import apptainer, cgroups, docker, mounts, variables
from gangline.agent.launching.accounts import Account, open_regular
from gangline.agent.launching.order import (
    COULD_NOT_START,
    Entry,
    NodeAtFault,
    Order,
    failed_by_node,
)
from gangline.agent.launching.secrets import Secrets
from gangline.model.base import Refused


class Unstarted(NamedTuple):
    message: str
    by_node: bool


def start_replica(order: Order, account: Account, secrets: Secrets, keeper: socket.socket) -> int:
    """The child sends `keeper` its output file, if that is its own, and why it cannot start."""

    def prepare() -> None:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        if order.traces.output:
            with account.rights():
                output = _open_output(Path(order.traces.output))
            socket.send_fds(keeper, [b"output"], [output])
            os.dup2(output, 1)
            os.dup2(output, 2)
        _run(order, account, secrets, None)

    return _fork(prepare, keeper)


def start_entry(
    order: Order, account: Account, secrets: Secrets, entry: Entry, streams: list[int]
) -> int:
    def prepare() -> None:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            # Or the user could not open /dev/stdout.
            if not account.is_ours and (os.isatty(number) or S_ISFIFO(os.fstat(number).st_mode)):
                os.fchown(number, account.uid, -1)
        if entry.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if order.traces.container:
            _exec(docker.exec_command(order.traces, entry), order.agent_env)
        _run(order, account, secrets, entry)

    return _fork(prepare, None)


def _fork(prepare: Callable[[], None], keeper: socket.socket | None) -> int:
    # Until the child has dropped the keeper's handlers, a signal to it would be lost.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if pid := os.fork():
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pid
    try:
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        prepare()
    except Exception as error:
        by_node = isinstance(error, NodeAtFault)
        message = failed_by_node(error) if by_node else _in_words(error)
        message = message.encode(errors="replace").decode()
        if keeper:
            keeper.send(msgspec.json.encode(Unstarted(message[:2000], by_node)))
        os.write(2, f"gangline: {message}\n".encode())
    finally:
        os._exit(COULD_NOT_START)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


@contextlib.contextmanager
def _nodes_duty(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NodeAtFault(f"cannot {what}: {_in_words(error)}") from None


def _open_output(path: Path) -> int:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open_regular(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    except OSError as error:
        raise Refused(f"output {path}: {error.strerror}") from None


def _run(order: Order, account: Account, secrets: Secrets, entry: Entry | None) -> NoReturn:
    program, traces = order.program, order.traces
    if order.hardware is None:  # the operator's own command
        _enter(program.workdir)
        _exec(program.command, program.env)
    keepers_folder = Path.cwd()
    os.chdir("/")  # or a job could name it as /proc/self/cwd
    command, env = variables.complete(order, account, secrets.values(first=not entry))
    if entry:
        command, env = entry.command, env | entry.env
    if traces.container:
        with account.rights():
            binds = mounts.gather(order, account)
        if not account.is_ours:
            with account.rights():
                mounts.check_reach(binds, program.workdir)
            binds = mounts.pin(binds, account, traces.container)
        os.chdir(keepers_folder)  # for `docker.OOM_MARK`
        _exec_engine(docker.run_command(order, account, command, env, binds), order.agent_env)
    host_env = variables.inherited(order, account)
    with _nodes_duty("join its cgroup"):
        cgroups.join(traces.cgroups)
    _allow_locked_memory()
    with _nodes_duty(f"become {account.name}"):
        account.become()
    if program.container:
        verb = "run" if program.container.keep_entrypoint and not entry else "exec"
        command = apptainer.command_line(order, verb, command, mounts.gather(order, account))
        _exec_engine(command, host_env | apptainer.environment(env))
    _enter(program.workdir or traces.home)
    _exec(command, env)


def _allow_locked_memory() -> None:
    """RDMA pins its buffers."""
    for most in (resource.getrlimit(resource.RLIMIT_MEMLOCK)[1], resource.RLIM_INFINITY):
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))


def _enter(workdir: str) -> None:
    try:
        os.chdir(workdir)
    except OSError as error:
        raise Refused(f"workdir {workdir}: {error.strerror}") from None


def _exec_engine(command: list[str], env: dict[str, str]) -> NoReturn:
    """The job can only make its arguments too long."""
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        culprit = Refused if error.errno == errno.E2BIG else NodeAtFault
        raise culprit(f"{command[0]} cannot be run: {error.strerror}") from None


def _exec(command: list[str], env: dict[str, str]) -> NoReturn:
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        raise Refused(f"command {command[0]}: {error.strerror}") from None
