"""Act with the rights of a job's submitter.

Rights belong to a whole process, so only a keeper's child takes them on.
It imports nothing afterwards: the user may be unable to read our Python.
"""

import contextlib
import errno
import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gangline.model.base import Refused


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str
    shell: str
    is_ours: bool

    def become(self) -> None:
        if not self.is_ours:
            os.setgroups(self.groups)
            os.setgid(self.gid)
            os.setuid(self.uid)

    @contextlib.contextmanager
    def rights(self) -> Iterator[None]:
        if self.is_ours:
            yield
            return
        gid, groups = os.getegid(), os.getgroups()
        os.setgroups(self.groups)
        os.setegid(self.gid)
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(groups)


def find(user: str) -> Account:
    """The account that `user`'s replicas run as. With no name, it is our own."""
    if not user:
        name, home, shell = str(os.getuid()), "/", "/bin/sh"
        with contextlib.suppress(KeyError):  # an agent in a container may have no entry
            name, _, _, _, _, home, shell = pwd.getpwuid(os.getuid())
        return Account(name, os.getuid(), os.getgid(), os.getgroups(), home, shell, True)
    try:
        name, _, uid, gid, _, home, shell = pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise Refused(f"user {user} has no account on this node") from None
    if uid == 0:
        raise Refused("jobs do not run as root on a shared cluster: submit as an ordinary user")
    if os.getuid() not in (0, uid):
        raise Refused(f"cannot run as {user}, since this node's agent does not run as root")
    return Account(name, uid, gid, os.getgrouplist(name, gid), home, shell, uid == os.getuid())


def open_regular(path: str | Path, flags: int) -> int:
    """A pipe or a device could keep its reader or writer waiting for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode) and not os.path.samestat(found, Path(os.devnull).stat()):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    os.set_blocking(descriptor, True)
    return descriptor
