"""Back up a home with a private broker, while it runs or not, and restore one."""

import contextlib
import os
import signal
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from gangline import stored
from gangline.local.home import Home
from gangline.local.lost_time import MARK
from gangline.local.parts import BROKER, recorded_parts
from gangline.model.base import Refused

_DATA = "kafka/data"
_SETTINGS = (
    *("cluster.json", "token", "kafka-gangline.secret", "kafka-agent.secret"),
    *("tls", "secrets", "webhooks.yaml"),
)
_KEPT = (*_SETTINGS, _DATA)
# They would be ahead of the restored topics, from which they are rebuilt.
_DERIVED = ("monitor", "decider", "api", "notifier")
# Kafka changes its indexes in place, and rebuilds those that are missing.
_LEFT_OUT = (".index", ".timeindex", ".lock", ".kafka_cleanshutdown")
_FORMAT = "gangline.format"


def back_up(home: Home, target: Path) -> int:
    """It holds every secret, so only its owner can read it. Returns its size."""
    if not (home.path / _DATA / "meta.properties").exists():
        raise Refused(f"{home.path} has no private Kafka; for your own, see docs/storage.md")
    if target.exists():
        raise Refused(f"{target} exists already")
    headers = {_FORMAT: str(stored.BACKUP.version)}
    try:
        with (
            home.lock("backup", f"another backup or restore of {home.path} is running"),
            tempfile.TemporaryDirectory(dir=home.path / "kafka", prefix="backup-") as links,
            tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as drafts,
            tempfile.NamedTemporaryFile(dir=drafts, delete=False) as draft,
        ):
            with _standing_still(home):
                sizes = _link_data(home, Path(links))
            with tarfile.open(
                fileobj=draft, mode="w:gz", compresslevel=1, pax_headers=headers, dereference=True
            ) as archive:
                for name in _SETTINGS:
                    if (home.path / name).exists():
                        archive.add(home.path / name, name)
                for name, size in sizes.items():
                    with Path(links, name).open("rb") as file:
                        member = archive.gettarinfo(arcname=name, fileobj=file)
                        member.size = min(size, member.size)
                        archive.addfile(member, file)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(target)
    except OSError as error:
        raise Refused(f"cannot write {target}: {error.strerror or error}") from error
    return target.stat().st_size


@contextlib.contextmanager
def _standing_still(home: Home) -> Iterator[None]:
    """What the broker's files hold meanwhile is what a crash would leave, which it recovers."""
    broker = next((part.process() for part in recorded_parts(home) if part.name == BROKER), None)
    if broker is None:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        broker.suspend()
        while broker.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
            time.sleep(0.001)
        yield
    except psutil.Error as error:
        raise Refused(f"cannot pause the broker: {error}") from error
    finally:
        with contextlib.suppress(psutil.Error):
            broker.resume()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _link_data(home: Home, links: Path) -> dict[str, int]:
    """Kafka only appends to these or replaces them, so a link and a length keep each as it is."""
    sizes = {}
    for file in sorted((home.path / _DATA).rglob("*")):
        if file.is_file() and not file.name.endswith(_LEFT_OUT):
            name = str(file.relative_to(home.path))
            (links / name).parent.mkdir(parents=True, exist_ok=True)
            (links / name).hardlink_to(file)
            sizes[name] = file.stat().st_size
    return sizes


def restore(home: Home, source: Path) -> Path | None:
    """Nothing is changed unless the whole file is sound. Returns where what it replaced went."""
    if any(part.process() for part in recorded_parts(home)):
        raise Refused(f"a cluster is up in {home.path}: run `gangline down` first")
    with (
        home.lock("backup", f"another backup or restore of {home.path} is running"),
        tempfile.TemporaryDirectory(dir=home.folder(), prefix="restoring-") as unpacked,
    ):
        _unpack(source, Path(unpacked))
        written = max(file.stat().st_mtime for file in Path(unpacked, _DATA).rglob("*.log"))
        (mark := home.path / MARK).touch()
        os.utime(mark, (written, written))
        os.sync()
        aside = None
        for name in (*_KEPT, *_DERIVED):
            if (home.path / name).exists():
                aside = aside or Path(tempfile.mkdtemp(dir=home.path, prefix="before-restore-"))
                (aside / name).parent.mkdir(exist_ok=True)
                (home.path / name).rename(aside / name)
        home.folder("kafka")
        for name in _KEPT:
            if Path(unpacked, name).exists():
                Path(unpacked, name).rename(home.path / name)
    return aside


def _unpack(source: Path, folder: Path) -> None:
    try:
        with tarfile.open(source, "r:gz") as archive:
            if not (version := archive.pax_headers.get(_FORMAT, "")).isdecimal():
                raise Refused(f"{source}: is not a file that `gangline backup` wrote")
            stored.refuse_newer(stored.BACKUP, int(version), source)
            archive.extractall(folder, filter="data")
            # gzip's checksum is tested only at the very end.
            while archive.fileobj.read(1 << 20):
                pass
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise Refused(f"{source}: cannot be unpacked, so nothing was changed: {error}") from error
    if not any((folder / _DATA).rglob("*.log")):
        raise Refused(f"{source}: holds no topics, so nothing was changed")
    for each in folder.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
