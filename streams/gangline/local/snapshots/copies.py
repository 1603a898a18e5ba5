"""Make a copy of a checkout's code, and remove it again without harm to what a job wrote."""

import contextlib
import glob
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import msgspec

from gangline.local.home import write_private
from gangline.local.snapshots.checkout import code_of
from gangline.model.base import Refused

VARIABLE = "GANGLINE_SNAPSHOT_DIR"
KEPT_UNUSED_S = 7 * 86_400
_RECORD = ".gangline-snapshot.json"
_CACHE = "__pycache__"


class _Record(msgspec.Struct):
    api: str
    # Each file and link that was put there, by its path's bytes in hex, with `_mark` of it.
    made: dict[str, tuple[int, int]]
    unused_since: float | None = None


class Copy:
    """Code is copied. Whatever else lies beside the code is linked, so that it stays shared."""

    def __init__(self, root: Path, api: str) -> None:
        self.root, self.files = root, code_of(root)
        self.folders = {str(up) for name in self.files for up in PurePosixPath(name).parents}
        self.folders.add(".")
        store, prefix = _place(root)
        try:
            store.mkdir(0o700, parents=True, exist_ok=True)
            self.path = Path(tempfile.mkdtemp("", prefix + time.strftime("%Y%m%d-%H%M-"), store))
        except OSError as error:
            raise Refused(
                f"--snapshot: cannot write in {store}: {error.strerror};"
                f" set {VARIABLE} to a folder on shared storage"
            ) from error
        try:
            self._fill(api)
        except BaseException as error:
            shutil.rmtree(self.path, ignore_errors=True)
            if isinstance(error, OSError):
                raise Refused(f"--snapshot: cannot copy {root}: {error}") from error
            raise

    def holds(self, name: str) -> bool:
        return name in self.files or name in self.folders

    def _fill(self, api: str) -> None:
        made = list(self.files)
        for folder in sorted(self.folders, key=len):
            (self.path / folder).mkdir(exist_ok=True)
            for entry in (self.root / folder).iterdir():
                name = str(PurePosixPath(folder, entry.name))
                if not self.holds(name) and entry.name not in (".git", _CACHE, _RECORD):
                    (self.path / name).symlink_to(entry)
                    made.append(name)
        for name in self.files:
            self._copy(self.root / name, self.path / name)
        for name, before in self.files.items():
            if _mark((self.root / name).lstat()) != _mark(before):
                raise Refused(
                    f"--snapshot: {self.root / name} changed while the code was copied;"
                    " submit again, or list it in .gitignore if it is no code"
                )
        marks = {os.fsencode(name).hex(): _mark((self.path / name).lstat()) for name in made}
        _save(self.path, _Record(api, marks))

    def _copy(self, source: Path, target: Path) -> None:
        if not source.is_symlink():
            shutil.copy2(source, target)
            return
        aim = Path(os.path.realpath(source))
        inside = aim.is_relative_to(self.root) and self.holds(str(aim.relative_to(self.root)))
        target.symlink_to(os.path.relpath(aim, source.parent) if inside else aim)


def remove_unused(root: Path, api: str, in_use: Callable[[list[str]], list[str]]) -> list[Path]:
    """Remove the copies found unused a week ago and still so. Returns those that jobs wrote in."""
    store, prefix = _place(root)
    records = {}
    for file in store.glob(f"{glob.escape(prefix)}*/{_RECORD}"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            record = msgspec.json.decode(file.read_bytes(), type=_Record)
            # Only the cluster that it was made for knows whether it is used.
            if record.api == api and file.parent.lstat().st_uid == os.getuid():
                records[file.parent] = record
    used, now, left = set(in_use(list(map(str, records)))) if records else (), time.time(), []
    for path, record in records.items():
        since = None if str(path) in used else record.unused_since or now
        with contextlib.suppress(OSError):  # another submission may be at the same work
            if since != record.unused_since:
                _save(path, msgspec.structs.replace(record, unused_since=since))
            elif since and now - since > KEPT_UNUSED_S and not _remove(path, record):
                left.append(path)
    return left


def _remove(copy: Path, record: _Record) -> bool:
    """Takes only what is still as it was put there, and follows no link."""
    for folder, folders, files in os.walk(copy, topdown=False):
        for path in (Path(folder, name) for name in folders + files):
            marked = record.made.get(os.fsencode(path.relative_to(copy)).hex())
            if path.is_dir() and not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.rmdir()
            elif marked == _mark(path.lstat()) or path.parent.name == _CACHE:
                path.unlink()
    (copy / _RECORD).unlink()
    with contextlib.suppress(OSError):
        copy.rmdir()
    return not copy.exists()


def _place(root: Path) -> tuple[Path, str]:
    """Beside the checkout, a copy is on the same storage, and `../data` means the same."""
    store = Path(os.environ.get(VARIABLE) or root.parent).expanduser().resolve()
    if store.is_relative_to(root):
        raise Refused(f"--snapshot: set {VARIABLE} to a folder outside the checkout {root}")
    return store, f".{root.name}.snapshot-"


def _mark(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _save(copy: Path, record: _Record) -> None:
    write_private(copy / _RECORD, msgspec.json.encode(record).decode())
