"""Find NVIDIA's Xid and SXid reports in lines of the kernel log. No I/O."""

import re
from typing import NamedTuple

from gangline.agent.devices.driver import CRITICAL, MINOR, bus_address

LOST = "xid-79"
_BUS = r"(?P<bus>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_REPORT = re.compile(
    rf"(?:NVRM:\s*Xid|nvidia-nvswitch\d+:\s*(?P<switch>SXid))\s*\((?:PCI:)?{_BUS}\)\s*:"
    r"\s*(?P<number>\d{1,9})\b,?\s*(?P<text>.*)"
)
_GPU = re.compile(rf"NVRM:\s*(?:The NVIDIA\s+)?GPU\s+(?:at\s+)?{_BUS}")
_FALLEN = re.compile(r"NVRM:.*fallen\s+off\s+the\s+bus")
_CONTINUATION = re.compile(r"Severity\s+\d|Data\s*\{")
# Only where the driver puts the word, since a process may have any name.
_FATALITY = re.compile(r"(?:^|\s(?=\S+\s+XC\d))(?P<non>Non-?)?fatal\b", re.IGNORECASE)
_ADVICE = re.compile(r"\bto\s+0x[0-9a-f]+\s*\(([^)]*)\)", re.IGNORECASE)
# The report of a GPU that was lost at start-up names it up to this many lines earlier.
_SPLIT_LINES = 4


class Xid(NamedTuple):
    code: str
    bus_id: str | None  # None for a switch, which belongs to the whole node
    severity: int | None
    message: str


class XidParser:
    def __init__(self) -> None:
        self._named: str | None = None
        self._lines_since = 0

    def feed(self, line: str) -> Xid | None:
        self._lines_since += 1
        if report := _REPORT.search(line):
            return _from_report(report)
        if gpu := _GPU.search(line):
            self._named, self._lines_since = bus_address(gpu["bus"]), 0
        if _FALLEN.search(line) and self._named and self._lines_since <= _SPLIT_LINES:
            return Xid(LOST, self._named, None, f"GPU {self._named} has fallen off the bus")
        return None


def _from_report(report: re.Match[str]) -> Xid | None:
    number, text = int(report["number"]), report["text"]
    fatality = _FATALITY.search(text)
    severity = None if fatality is None else MINOR if fatality["non"] else CRITICAL
    if report["switch"]:
        return (
            None if _CONTINUATION.match(text) else Xid(f"sxid-{number}", None, severity, report[0])
        )
    code = f"xid-{number}{_advice(text) if number == 154 else ''}"
    return Xid(code, bus_address(report["bus"]), severity, report[0])


def _advice(text: str) -> str:
    """The action that it changed to, and not the one that it changed from."""
    action = found[1].lower() if (found := _ADVICE.search(text)) else ""
    # In this order, since `Drain and Reset` lets running work finish.
    return next((f"-{word}" for word in ("reboot", "drain", "reset") if word in action), "")
