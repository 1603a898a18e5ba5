"""The monitor's report as bytes, around those of the heartbeat that it passes on."""

from gangline.model.nodes import Heartbeat, NodeReport
from gangline.wire.codec import HEADER_BYTES, encode, format_of
from gangline.wire.pieces import Piece

_BEFORE, _AFTER = Piece(NodeReport, end="heartbeat"), Piece(NodeReport, "silent_since")


def encode_report(report: NodeReport, heartbeat: bytes) -> bytes:
    """`heartbeat` is the record that the report's own was read from."""
    if not heartbeat.startswith(format_of(Heartbeat).header):
        return encode(report)
    header = format_of(NodeReport).header
    return header + _BEFORE.of(report) + heartbeat[HEADER_BYTES:] + _AFTER.of(report)
