"""A step's commands as bytes, the same as `encode` gives. What a gang shares is written once."""

from collections.abc import Iterable
from operator import attrgetter

from gangline.model.commands import Command, Start
from gangline.wire.codec import encode, format_of
from gangline.wire.pieces import Piece, array

_BEFORE_STARTS, _AFTER_STARTS = Piece(Command, end="start"), Piece(Command, "stop")
_BEFORE_LAUNCHES, _AFTER_LAUNCHES = Piece(Start, end="launches"), Piece(Start, "program")
_LAUNCHES = Piece(Start, "launches", "program")
_SHARED = [name for name in Start.__struct_fields__ if name != "launches"]


def encode_commands(commands: Iterable[Command]) -> list[bytes]:
    header, shared_by = format_of(Command).header, attrgetter(*_SHARED)
    latest: dict[tuple[str, str], tuple[object, bytes, bytes]] = {}

    def start_bytes(start: Start) -> bytes:
        key, shared = (start.job, start.role), shared_by(start)
        if (known := latest.get(key)) is None or known[0] != shared:
            known = latest[key] = shared, _BEFORE_LAUNCHES.of(start), _AFTER_LAUNCHES.of(start)
        return known[1] + _LAUNCHES.of(start) + known[2]

    return [
        header
        + _BEFORE_STARTS.of(each)
        + array([*map(start_bytes, each.start)])
        + _AFTER_STARTS.of(each)
        if any(start.replicas > len(start.launches) for start in each.start)
        else encode(each)
        for each in commands
    ]
