"""What a container sees of its host, and no more than its user could."""

import contextlib
import csv
import ctypes
import io
import os
import stat
from pathlib import Path, PurePosixPath

from gangline.agent.launching.accounts import Account
from gangline.agent.launching.order import INFO, Order
from gangline.model.base import Refused
from gangline.model.programs import Mount

# Apart from every folder that is ever removed with its contents, as these hold users' data.
PINS = Path("/run/gangline-mounts")
_BIND, _RECURSIVE, _SLAVE, _DETACH = 0x1000, 0x4000, 0x80000, 2


def gather(order: Order, account: Account) -> list[Mount]:
    """The job's mounts and ours, each with a source that exists. It needs the user's rights."""
    container, home = order.program.container, Path(order.traces.home)
    assert container
    mounts = [Mount(str(home), str(home))]
    if order.rank_table_folder:
        mounts.append(Mount(str(home / INFO), order.rank_table_folder, True))
    for number, (target, text) in enumerate(container.files.items()):
        if not (file := home / f"file-{number}").exists():
            file.write_text(text, encoding="utf-8")
            file.chmod(0o755)
        mounts.append(Mount(str(file), target, True))
    for number, mount in enumerate(container.mounts):
        if mount.optional and not os.path.lexists(mount.source):
            continue
        if not mount.source:
            (empty := home / f"volume-{number}").mkdir(exist_ok=True)
        mounts.append(Mount(mount.source or str(empty), mount.target, mount.read_only))
    # Images keep their own things in root's home.
    if account.uid and account.home != "/" and os.access(account.home, os.X_OK, effective_ids=True):
        mounts.append(Mount(account.home, account.home))
    for path in order.hardware.host_files if order.hardware else []:
        mounts.append(Mount(path, path, True))
    by_target: dict[str, Mount] = {}
    for mount in mounts:
        target = _clean("mount", mount.target)
        by_target.setdefault(target, Mount(mount.source, target, mount.read_only))
        try:
            Path(_clean("mount", mount.source)).stat()
        except OSError as error:
            raise Refused(f"mount {mount.source}: {error.strerror}") from None
    return sorted(by_target.values(), key=lambda mount: mount.target)


def _clean(what: str, path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise Refused(f"{what} {path!r}: it must be an absolute path on one line")
    return "/" + os.path.normpath(path).lstrip("/")


def option(mount: Mount) -> str:
    """Every engine reads this as CSV, so a comma or a colon in a path stays part of it."""
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    csv.writer(line := io.StringIO()).writerow(fields + ["readonly"] * mount.read_only)
    return f"--mount={line.getvalue().removesuffix(csv.excel.lineterminator)}"


def check_reach(mounts: list[Mount], workdir: str) -> None:
    """An engine enters or makes the workdir and each mount point as root, even inside a mount.

    So we do that first, with the user's rights.
    """
    places = [("mount", each.target, Path(each.source).is_dir()) for each in mounts]
    if workdir:
        places.append(("workdir", _clean("workdir", workdir), True))
    for what, place, is_folder in places:
        path = PurePosixPath(place)
        if path.is_relative_to("/proc") or path.is_relative_to("/dev/fd"):
            raise Refused(f"{what} {place}: it leads through /proc")
        around = [each for each in mounts if PurePosixPath(each.target) in path.parents]
        if not around:
            continue
        inner = Path(around[-1].source).resolve() / path.relative_to(around[-1].target)
        try:
            if Path(os.path.realpath(inner)) != inner:
                raise Refused(f"{what} {place}: it leads through a symbolic link in a mount")
            if not inner.exists():
                (inner if is_folder else inner.parent).mkdir(parents=True, exist_ok=True)
                if not is_folder:
                    inner.touch()
        except OSError as error:
            raise Refused(f"{what} {place}: {error.strerror}") from None


def pin(mounts: list[Mount], account: Account, container: str) -> list[Mount]:
    """Bind what the user can open to where only root can, so that no link can be swapped in."""
    PINS.mkdir(0o700, exist_ok=True)
    (folder := PINS / container).mkdir()
    pinned = []
    for number, mount in enumerate(mounts):
        with account.rights():
            source = os.open(mount.source, os.O_PATH)
            is_folder = stat.S_ISDIR(os.fstat(source).st_mode)
            needed = os.X_OK if is_folder else os.R_OK
            if not os.access(f"/proc/self/fd/{source}", needed, effective_ids=True):
                raise Refused(f"mount {mount.source}: Permission denied")
        point = folder / str(number)
        (point.mkdir if is_folder else point.touch)()
        _mount(f"/proc/self/fd/{source}", point, _BIND | _RECURSIVE)
        _mount("none", point, _SLAVE | _RECURSIVE)  # or unpinning would unmount the originals
        os.close(source)
        pinned.append(Mount(str(point), mount.target, mount.read_only))
    return pinned


def unpin(container: str) -> None:
    with contextlib.suppress(OSError):
        for point in (PINS / container).iterdir():
            with contextlib.suppress(OSError):  # its maker may have been killed halfway
                _mount("none", point, _SLAVE | _RECURSIVE)
            ctypes.CDLL(None).umount2(bytes(point), _DETACH)
            (point.rmdir if point.is_dir() else point.unlink)()
        (PINS / container).rmdir()


def _mount(source: str, point: Path, flags: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(source.encode(), bytes(point), None, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(point))
