"""A step's commands as bytes. What a gang or a sweep shares is written once."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from gangline.model.commands import Command, Launch, Start, Stop
from gangline.wire.codec import format_of
from gangline.wire.pieces import Piece, array, long, string

_HEAD, _TAIL = Piece(Command, end="start"), Piece(Command, "repair")
_BEFORE_LAUNCHES = Piece(Start, end="launches")
_PROGRAM, _PORT = Piece(Start, "program", "port"), Piece(Start, "port", "members")
_MEMBERS, _REST = Piece(Start, "members", "gang_offset"), Piece(Start, "gang_offset")
_TERMS = Piece(Stop, "grace_ms")


def encode_commands(commands: Iterable[Command]) -> list[bytes]:
    header = format_of(Command).header
    return [
        header
        + _HEAD.of(each)
        + array([*map(_start, each.start)])
        + array([*map(_stop, each.stop)])
        + array([*map(string, each.forget)])
        + _TAIL.recalled(each)
        for each in commands
    ]


def _start(start: Start) -> bytes:
    return (
        _BEFORE_LAUNCHES.of(start)
        + array([*map(_launch, start.launches)])
        + _PROGRAM.recalled(start)
        + _PORT.of(start)
        + _MEMBERS.recalled(start)
        + _REST.recalled(start)
    )


def _stop(stop: Stop) -> bytes:
    return string(stop.launch) + _TERMS.recalled(stop)


def _bare_launch(launch: Launch) -> bytes:
    return string(launch.id) + long(launch.rank) + _devices(*launch.devices)


@lru_cache(maxsize=1024)
def _devices(*indexes: int) -> bytes:
    return array([*map(long, indexes)])


# A launch is written once for each replica, so by hand, unless it gains a field.
_launch: Callable[[Launch], bytes] = (
    _bare_launch if Launch.__struct_fields__ == ("id", "rank", "devices") else Piece(Launch).of
)
