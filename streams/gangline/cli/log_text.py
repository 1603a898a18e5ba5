"""Turn a replica's output into what is printed: exact for a pipe, and harmless on a terminal."""

import codecs
import re
import time

from gangline.cli.output import plain

# A job may redraw the line that it is on, as progress bars do, and nothing else.
_ERASE_LINE = r"\x1b\[[02]?K"
_SUSPECT = re.compile(rf"(?!{_ERASE_LINE})[^\n\r\t\x08 -~]")
_UNFINISHED = re.compile(r"\x1b(?:\[[02]?)?\Z")
_REDRAW = re.compile(rf"\r|\x08+|{_ERASE_LINE}".encode())
LONGEST_LINE = 1024 * 1024
PROGRESS_EVERY_S = 5


class Exact:
    def feed(self, data: bytes) -> bytes:
        return data

    def finish(self) -> bytes:
        return b""


class Harmless(Exact):
    """A character or an escape may be split between two pieces."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._held = ""

    def feed(self, data: bytes) -> bytes:
        text = self._held + self._decoder.decode(data)
        self._held = found[0] if (found := _UNFINISHED.search(text[-3:])) else ""
        text = text.removesuffix(self._held)
        return _SUSPECT.sub(lambda match: plain(match[0]), text).encode()

    def finish(self) -> bytes:
        return plain(self._held + self._decoder.decode(b"", True)).encode()


class Prefixed(Exact):
    """Whole lines, so that several replicas can share one screen or file."""

    def __init__(self, prefix: str, *, terminal: bool) -> None:
        self._prefix, self._terminal = prefix.encode(), terminal
        self._open, self._shown_at = b"", time.monotonic()

    def feed(self, data: bytes) -> bytes:
        *lines, self._open = (self._open + data).split(b"\n")
        if lines:
            self._shown_at = time.monotonic()
        elif self._terminal and time.monotonic() - self._shown_at > PROGRESS_EVERY_S:
            drawn, redrawn, self._open = self._open.rpartition(b"\r")
            if redrawn and drawn:
                lines, self._shown_at = [drawn], time.monotonic()
        return self._join(lines) + (self.finish() if len(self._open) > LONGEST_LINE else b"")

    def finish(self) -> bytes:
        line, self._open = self._open, b""
        return self._join([line] if line else [])

    def _join(self, lines: list[bytes]) -> bytes:
        if self._terminal:
            lines = [last_drawing(line).encode() for line in lines]
        return b"".join(self._prefix + line + b"\n" for line in lines)


def last_drawing(line: bytes) -> str:
    """What a line showed after its last redrawing, as text."""
    drawn = next((each for each in reversed(_REDRAW.split(line)) if each.strip()), b"")
    return plain(drawn.decode(errors="backslashreplace").expandtabs())
