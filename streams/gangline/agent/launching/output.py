"""Bound the node's copy of a replica's output, by giving its middle back to the file system.

The middle becomes a hole. So the replica writes straight to the file, the size still shows that it
does, and an offset means the same byte for ever.
"""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterable
from pathlib import Path

MIB = 1 << 20  # a hole's edges must be those of blocks, or the rest would be filled with zeros
LEAST_BYTES = 4 * MIB
_PUNCH_HOLE_KEEP_SIZE = 3
_libc = ctypes.CDLL(None, use_errno=True)


def notice(dropped: int) -> bytes:
    return f"\ngangline: {dropped:,} bytes of output were dropped here, to save the disk\n".encode()


def _head(most: int) -> int:
    return max(most // 8 // MIB, 1) * MIB


def drop_middle(file: int, most: int) -> bool:
    """Keep the first eighth of `most` bytes, and the latest. False if that cannot be done here."""
    found, head = os.fstat(file), _head(most)
    length = (found.st_size - most) // MIB * MIB
    if length <= 0 or _room_taken(found) < most + MIB:
        return True
    span = ctypes.c_int64(head), ctypes.c_int64(length)
    failed = _libc.fallocate(file, _PUNCH_HOLE_KEEP_SIZE, *span)
    return not (failed and ctypes.get_errno() == errno.EOPNOTSUPP)


def hold_within(file: int, most: int) -> None:
    """For one that still grows. Where there are no holes, it goes on after its beginning."""
    if not drop_middle(file, most):
        dropped = os.fstat(file).st_size - _head(most)
        with contextlib.suppress(OSError):
            os.ftruncate(file, _head(most))
            os.write(file, notice(dropped))


def shrink_largest(files: Iterable[Path], budget: int) -> None:
    """Until together they fit. The job that wrote the most is the first to lose any."""
    taken = {}
    for file in files:
        with contextlib.suppress(OSError):
            taken[file] = _room_taken(file.stat())
    excess = sum(taken.values()) - budget
    for file in sorted(taken, key=taken.__getitem__, reverse=True):
        if excess <= 0 or taken[file] <= LEAST_BYTES + MIB:
            return
        with contextlib.suppress(OSError), file.open("r+b") as opened:
            drop_middle(opened.fileno(), LEAST_BYTES)
            excess -= taken[file] - _room_taken(file.stat())


def _room_taken(found: os.stat_result) -> int:
    return 512 * found.st_blocks
