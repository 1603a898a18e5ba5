"""A step's commands as bytes. What a gang shares is written once."""

from collections.abc import Iterable
from functools import lru_cache

from gangline.model.commands import Command, Launch, Start
from gangline.wire.codec import encode, format_of
from gangline.wire.pieces import Piece, array, long, string

_HEAD, _TAIL = Piece(Command, end="start"), Piece(Command, "stop")
_BEFORE_LAUNCHES, _AFTER_LAUNCHES = Piece(Start, end="launches"), Piece(Start, "program")


def encode_commands(commands: Iterable[Command]) -> list[bytes]:
    header, tail = format_of(Command).header, _TAIL.remembering()
    before, after = _BEFORE_LAUNCHES.remembering(), _AFTER_LAUNCHES.remembering()

    def start_bytes(start: Start) -> bytes:
        return before(start) + array([*map(_launch, start.launches)]) + after(start)

    return [
        header + _HEAD.of(each) + array([*map(start_bytes, each.start)]) + tail(each)
        if any(start.replicas > len(start.launches) for start in each.start)
        else encode(each)
        for each in commands
    ]


def _launch(launch: Launch) -> bytes:
    return string(launch.id) + long(launch.rank) + _devices(*launch.devices)


@lru_cache(maxsize=1024)
def _devices(*indexes: int) -> bytes:
    return array([*map(long, indexes)])
