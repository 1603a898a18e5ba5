"""Read a job's own `output` file. The agent runs this as a script, without the rest of Gangline.

A process of its own takes on the owner's account for the whole of the reading, and can be left
behind if a file server hangs. It prints one line of JSON, and then the bytes.
"""

import errno
import json
import os
import select
import stat
import sys
from collections.abc import Iterator
from io import FileIO

PIECE = 256 * 1024
# So that a progress bar that never ends its line does not make a tail of gigabytes.
_MOST_A_LINE = 64 * 1024
POLL_S = 0.05


def open_at(path: str, offset: int, tail: int | None) -> FileIO:
    """At the offset, or at the start of the last `tail` lines."""
    flags = os.O_NONBLOCK | os.O_NOCTTY
    file = FileIO(path, opener=lambda name, mode: os.open(name, mode | flags))
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Not a regular file")
    file.seek(offset if tail is None else start_of_tail(file, 0, status.st_size, tail)[0])
    return file


def start_of_tail(file: FileIO, first: int, size: int, lines: int) -> tuple[int, int]:
    """No earlier than `first`. Also how many of the lines would lie before that."""
    floor = max(first, size - lines * _MOST_A_LINE)
    end = size - 1  # a newline at the very end begins no line
    while end > floor:
        start = max(floor, end - PIECE)
        piece = os.pread(file.fileno(), end - start, start)
        if (found := piece.count(b"\n")) >= lines:
            return start + len(piece.rsplit(b"\n", lines)[0]) + 1, 0
        lines, end = lines - found, start
    return floor, max(lines - 1, 0) if floor == first else 0


def pieces(file: FileIO) -> Iterator[bytes]:
    """Up to its present end, however fast it grows."""
    end = os.fstat(file.fileno()).st_size
    while (left := end - file.tell()) > 0 and (piece := file.read(min(left, PIECE))):
        yield piece


def _print(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _say(**words: object) -> None:
    _print(json.dumps(words).encode() + b"\n")


def _dismissed() -> bool:
    """Wait a moment. The agent holds standard input open for as long as it wants more."""
    return bool(select.select([0], [], [], POLL_S)[0])


def main(
    path: str,
    offset: int,
    tail: int | None,
    follow: bool,
    account: tuple[int, int, list[int]] | None,
) -> None:
    if account:
        uid, gid, groups = account
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)
    while True:
        try:
            file = open_at(path, offset, tail)
            break
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            if not (follow and missing) or _dismissed():
                return _say(problem=error.strerror, missing=missing)
            tail = None  # all that it will hold is new

    def was_cut() -> bool:
        return os.fstat(file.fileno()).st_size < file.tell()

    if follow and was_cut():
        file.seek(0)
    _say(offset=file.tell())
    while True:
        for piece in pieces(file):
            _print(piece)
        if not follow or _dismissed() or was_cut():
            return None


if __name__ == "__main__":
    main(**json.loads(sys.stdin.readline()))
