"""Ascend's NPUs, through `npu-smi`."""

import contextlib
import re

from msgspec import Struct

from gangline.agent.devices.ascend_links import NO_PORT, Link, address_of, link_of
from gangline.agent.devices.driver import (
    CRITICAL,
    MAJOR,
    MINOR,
    Chip,
    Driver,
    DriverError,
    Finding,
    Reading,
    output_of,
)

TOOL = "npu-smi"
_SEVERITIES = {"warning": MINOR, "alarm": MAJOR, "critical": CRITICAL}
# A chip's two lines. Only the bars are relied on, since widths change between versions.
_CHIP = re.compile(
    r"^\| *(?P<card>\d{1,9}) +(?P<name>[^\s|]+) *\| *(?P<health>[A-Za-z][^\s|]*) *\|.*\n"
    r"\| *(?P<chip>\d{1,9})(?: +(?P<physical>\d{1,9}))? *\| *(?P<bus>[^\s|]+) *\|"
    r" *(?P<use>\S+)(?P<memory>.*)",
    re.MULTILINE,
)
_PROCESS = re.compile(r"^\| *(\d+) +(\d+) *\| *(\d{1,9}) *\|", re.MULTILINE)


class Row(Struct, frozen=True):
    card: int
    chip: int
    physical: int
    name: str
    health: str
    bus_id: str
    busy: bool | None
    memory_mib: int
    pids: list[int]


def parse_info(text: str) -> list[Row]:
    processes = _PROCESS.findall(text)
    return [
        Row(
            int(row["card"]),
            int(row["chip"]),
            int(row["physical"] or row["card"]),
            row["name"],
            row["health"],
            row["bus"].lower(),
            bool(row["use"].strip("0")) if row["use"].isdecimal() else None,
            # HBM comes last, and a chip without it has no such column or a total of 0.
            next(
                (int(n) for n in reversed(re.findall(r"/ *(\d{1,9})\b", row["memory"])) if int(n)),
                0,
            ),
            [int(pid) for *place, pid in processes if place == [row["card"], row["chip"]]],
        )
        for row in _CHIP.finditer(text)
    ]


def product_of(rows: list[Row]) -> str:
    """The name of the built-in product, or nothing for one that is not known."""
    name, paired = rows[0].name.lower().removeprefix("ascend"), any(row.chip for row in rows)
    if re.match(r"910b\d", name):  # with no digit, it is a first-generation 910
        return "module-910b-16" if len(rows) > 8 else "module-910b-8"
    if name.startswith("910"):
        return "module-a3-16" if paired else "module" if len(rows) > 4 else "half"
    if name.startswith("310p"):
        return "300i-duo" if paired else "310p"
    return "300i" if name == "310" else ""


class Ascend(Driver):
    name = TOOL
    visibility = ("ASCEND_RT_VISIBLE_DEVICES",)

    def __init__(self) -> None:
        self._boards: dict[int, str] = {}
        self._links: dict[int, Link] = {}

    def read(self) -> list[Reading]:
        if not (rows := parse_info(_info())):
            raise DriverError(f"`{TOOL} info` lists no chip")
        product = product_of(rows)
        return [
            Reading(
                Chip(
                    f"{row.card}/{row.chip}",
                    str(place),
                    row.name.lower(),
                    row.bus_id,
                    memory_mib=row.memory_mib,
                    board=self._board(row),
                    file=f"/dev/davinci{row.physical}",
                    product=product,
                    kind=_kind(row.name),
                    **self._link(row, product)._asdict(),
                ),
                _faults(row.health),
                row.busy,
                row.pids,
            )
            for place, row in enumerate(rows)
        ]

    def _link(self, row: Row, product: str) -> Link:
        if row.physical not in self._links:
            pod = ""
            if product == "module-a3-16":
                with contextlib.suppress(DriverError):
                    pod = _info("-t", "spod-info", "-i", str(row.card), "-c", str(row.chip))
            address = address_of(row.physical) if "910" in row.name else NO_PORT
            self._links[row.physical] = link_of(address, pod)
        return self._links[row.physical]

    def _board(self, row: Row) -> str:
        if row.card not in self._boards:
            try:
                text = _info("-t", "board", "-i", str(row.card), "-c", str(row.chip))
            except DriverError:
                text = ""
            found = re.search(
                r"^\s*Board ID\s*:\s*(0x[0-9a-f]+)", text, re.MULTILINE | re.IGNORECASE
            )
            self._boards[row.card] = hex(int(found[1], 16)) if found else ""
        return self._boards[row.card]


def _kind(name: str) -> str:
    family = re.search("910|310P?", name.upper())
    return f"huawei-Ascend{family[0]}" if family else ""


def _faults(health: str) -> list[Finding]:
    if (word := health.lower()) == "ok":
        return []
    return [Finding(f"npu-{word}", f"{TOOL} gives its health as {health}", _SEVERITIES.get(word))]


def _info(*arguments: str) -> str:
    return output_of(TOOL, "info", *arguments)
