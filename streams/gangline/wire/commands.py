"""A step's commands as bytes. What a gang or a sweep shares is written once."""

from collections.abc import Iterable
from functools import lru_cache

from gangline.model.commands import Command, Launch, Start, Stop
from gangline.wire.codec import format_of
from gangline.wire.pieces import Piece, array, long, string

_HEAD, _TAIL = Piece(Command, end="start"), Piece(Command, "repair")
_BEFORE_LAUNCHES = Piece(Start, end="launches")
_PROGRAM, _AFTER_MEMBERS = Piece(Start, "program", "port"), Piece(Start, "gang_offset")
_MEETING, _TERMS = Piece(Start, "port", "gang_offset"), Piece(Stop, "grace_ms")


def encode_commands(commands: Iterable[Command]) -> list[bytes]:
    header, tail, terms = format_of(Command).header, _TAIL.remembering(), _TERMS.remembering()
    before, meeting = _BEFORE_LAUNCHES.remembering(), _MEETING.remembering()
    program, rest = _PROGRAM.remembering(), _AFTER_MEMBERS.remembering()

    def start_bytes(start: Start) -> bytes:
        launches = array([*map(_launch, start.launches)])
        return before(start) + launches + program(start) + meeting(start) + rest(start)

    def stop_bytes(stop: Stop) -> bytes:
        return string(stop.launch) + terms(stop)

    return [
        header
        + _HEAD.of(each)
        + array([*map(start_bytes, each.start)])
        + array([*map(stop_bytes, each.stop)])
        + array([*map(string, each.forget)])
        + tail(each)
        for each in commands
    ]


def _launch(launch: Launch) -> bytes:
    return string(launch.id) + long(launch.rank) + _devices(*launch.devices)


@lru_cache(maxsize=1024)
def _devices(*indexes: int) -> bytes:
    return array([*map(long, indexes)])
