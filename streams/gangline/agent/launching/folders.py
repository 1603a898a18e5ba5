"""A replica's own folder, where it is told things. Its user owns it, so trust no path in it."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from gangline.agent.launching.order import INFO, OUTPUT, PROGRESS, STOP_REASON


def make(home: Path) -> None:
    home.mkdir(0o700)
    (home / INFO).mkdir()
    (home / INFO).chmod(0o755)


@contextlib.contextmanager
def info(home: str | Path) -> Iterator[int]:
    """The folder that we write and the replica reads, unless its user has put another there."""
    folder = os.open(Path(home, INFO), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(folder).st_uid != os.geteuid():
            raise PermissionError(f"{home}/{INFO} has been replaced")
        yield folder
    finally:
        os.close(folder)


class Channels:
    """What a keeper writes for its replica, and sees of its writing."""

    def __init__(self, home: str) -> None:
        self._home, self._explained = home, False
        self.shared_output: int | None = None

    def explain_stop(self, reason: str) -> None:
        if not reason or self._explained or not self._home:
            return
        self._explained = True
        # A full disk must not prevent the stop.
        with contextlib.suppress(OSError), info(self._home) as folder:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(STOP_REASON, flags, dir_fd=folder), "wb") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(f"{reason}\n".encode())
        self.say(f"stopping: {reason}")

    def say(self, message: str) -> None:
        def write() -> None:
            with contextlib.suppress(OSError):
                os.write(self.shared_output or 2, f"gangline: {message}\n".encode())

        # Nor must shared storage that does not answer.
        (writer := threading.Thread(target=write, daemon=True)).start()
        writer.join(0.5)

    def progress_mark(self) -> object:
        return Path(self._home, PROGRESS).lstat().st_mtime_ns

    def output_mark(self) -> object:
        if self.shared_output is None:
            return OUTPUT.stat().st_size
        # Its position, which takes no word from a file server and ignores other writers.
        return Path(f"/proc/self/fdinfo/{self.shared_output}").read_text().splitlines()[0]
