"""Where a user's secrets are kept, and how a replica's are fetched."""

import mmap
import os
import subprocess
from pathlib import Path

from gangline.agent.launching.accounts import Account, open_regular
from gangline.agent.launching.order import NodeAtFault, Order
from gangline.model.base import Refused

MOST_BYTES = 60_000  # container engines read no longer line of variables
COMMAND_TIMEOUT_S = 60


def folder_of(account: Account) -> Path:
    """By the account and not its environment, which an agent cannot know."""
    return Path(account.home, ".config", "gangline", "secrets")


def value_of(name: str, data: bytes) -> str:
    """Without the mark and the blank end that an editor, `echo` or pasting adds."""
    if len(data) > MOST_BYTES:
        raise Refused(f"secret {name} is longer than {MOST_BYTES} bytes")
    if b"\0" in data:
        raise Refused(f"secret {name} has a NUL byte, which no variable can hold; is it UTF-16?")
    text = os.fsdecode(data).removeprefix("\ufeff").rstrip()
    if not text:
        raise Refused(f"secret {name} is empty")
    return text


class Secrets:
    """A replica's, for its keeper's children. Later commands get what the first one got.

    The values are in memory that the children share, and that the keeper itself never reads.
    """

    def __init__(self, order: Order, account: Account) -> None:
        self._order, self._account, self._names = order, account, order.program.secrets
        self._shared = mmap.mmap(-1, 1 + len(self._names) * (MOST_BYTES + 1))

    def values(self, *, first: bool) -> dict[str, str]:
        if self._shared[0]:
            kept = self._shared[1:].split(b"\0", len(self._names))
            return dict(zip(self._names, map(os.fsdecode, kept), strict=False))
        values = [_fetch(name, self._order, self._account) for name in self._names]
        if first:
            data = b"\0".join(map(os.fsencode, values))
            self._shared[1 : 1 + len(data)] = data
            self._shared[0] = 1  # only now are they whole
        return dict(zip(self._names, values, strict=True))


def _fetch(name: str, order: Order, account: Account) -> str:
    if not name.isidentifier():
        raise Refused(f"secret {name}: that is not the name of a variable")
    source = _from_command if order.secret_command else _from_file
    return value_of(name, source(name, order, account))


def _from_file(name: str, order: Order, account: Account) -> bytes:
    folders = [Path(order.secrets)] if account.is_ours and order.secrets else []
    for folder in [*folders, folder_of(account)]:
        try:
            with (
                account.rights(),
                os.fdopen(open_regular(folder / name, os.O_RDONLY), "rb") as file,
            ):
                return file.read(MOST_BYTES + 1)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise Refused(f"secret {name} cannot be read in {folder}: {error.strerror}") from None
    raise Refused(f"secret {name} is not set for {account.name}: run `gangline secret set {name}`")


def _from_command(name: str, order: Order, account: Account) -> bytes:
    asker = {"GANGLINE_USER": account.name, "GANGLINE_JOB": order.fixed["GANGLINE_JOB"]}
    try:
        return subprocess.run(
            [*order.secret_command, name],
            env=order.agent_env | asker,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # it may quote the value, or the operator's credential
            timeout=COMMAND_TIMEOUT_S,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        problem = f"ended with status {error.returncode}"
    except subprocess.TimeoutExpired:
        problem = f"took more than {COMMAND_TIMEOUT_S}s"
    except OSError as error:
        raise NodeAtFault(f"its --secret-command cannot be run: {error.strerror}") from None
    raise Refused(f"secret {name}: the node's --secret-command {problem}")
