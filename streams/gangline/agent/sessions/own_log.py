"""Read the node's copy of a replica's output, whose middle may be dropped at any moment."""

import contextlib
import os
from collections.abc import Iterator
from io import FileIO

from gangline.agent.launching.output import notice
from gangline.agent.sessions.log_file import PIECE, start_of_tail


class OwnLog:
    def __init__(self, file: FileIO, offset: int, tail: int | None) -> None:
        self._file = file
        self.offset = offset if tail is None else self._start_of_tail(tail)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """With their offsets, up to its present end. A notice stands for the end of a hole."""
        end = self.size
        while (start := self.offset) < end:
            piece = os.pread(self._file.fileno(), min(end - start, PIECE), start)
            # A hole reads as zeros. It is looked for afterwards, as it may have grown meanwhile.
            if b"\0" in piece and (hole := self._hole_from(start)):
                if hole.start > start:
                    piece = piece[: hole.start - start]
                else:
                    piece = notice(len(hole))
                    start = hole.stop - len(piece)
            if not piece:
                return
            self.offset = start + len(piece)
            yield start, piece

    def _hole_from(self, offset: int) -> range | None:
        with contextlib.suppress(OSError):  # no data follows the hole at every file's end
            start = self._file.seek(offset, os.SEEK_HOLE)
            return range(start, self._file.seek(start, os.SEEK_DATA))
        return None

    def _start_of_tail(self, lines: int) -> int:
        hole = self._hole_from(0)
        start, lacking = start_of_tail(self._file, hole.stop if hole else 0, self.size, lines)
        if hole and start == hole.stop:
            return start_of_tail(self._file, 0, hole.start, lacking)[0]
        return start
