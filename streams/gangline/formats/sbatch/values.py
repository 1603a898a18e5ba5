"""Slurm's ways of writing counts, sizes, times, signals, arrays and dependencies."""

import re
import signal
from typing import NamedTuple

from gangline.model.jobs import After, Array, Indexes, When

_N = "[0-9]{1,12}"
_KIB = {"k": 1, "": 2**10, "m": 2**10, "g": 2**20, "t": 2**30}
_CONDITIONS = {"afterok": When.SUCCESS, "afternotok": When.FAILURE, "afterany": When.ANY}
_WARNING_S = 60


class Amount(NamedTuple):
    """Of a generic resource, such as gpu:a100:4."""

    name: str
    model: str
    number: int


def _match(pattern: str, text: str, example: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text, re.IGNORECASE):
        return found
    hint = "; variables are not expanded here, nor by Slurm" if "$" in text else ""
    raise ValueError(f"cannot read {text[:40]!r}; write for example {example}{hint}")


def count(text: str) -> int:
    if number := int(_match(_N, text, "4")[0]):
        return number
    raise ValueError("must be at least 1")


def node_range(text: str) -> tuple[int, int]:
    least, most = _match(f"({_N})(?:-({_N}))?", text, "4 or 2-4").groups()
    if count(most or least) < count(least):
        raise ValueError(f"the range {text} runs backwards")
    return int(least), int(most or least)


def memory(text: str) -> int:
    """MiB, rounded up. Slurm's units are all binary."""
    number, unit = _match(f"({_N})(?:([kmgt])(?:i?b)?)?", text, "64G").groups("")
    return -(-int(number) * _KIB[unit.lower()] // 1024)


def time_limit(text: str) -> int | None:
    """Milliseconds. Without days, one number is minutes and two are minutes and seconds."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    example = "90 (minutes), 1:30:00 or 2-12"
    days, clock = _match(f"(?:({_N})-)?({_N}(?::{_N}){{0,2}})", text, example).groups()
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return (int(days or 0) * 86_400 + seconds) * 1000 or None


def gpus(text: str) -> Amount:
    if "," in text:
        raise ValueError("a job's devices must be of one kind")
    model, number = _match(rf"(?:([\w.-]+):)?({_N})", text, "4 or a100:4").groups("")
    return Amount("gpu", model, int(number))


def gres(text: str) -> list[Amount]:
    amounts = []
    for item in [] if text.lower() == "none" else text.split(","):
        pattern = rf"(?:gres[:/])?(\w+)(?::([\w.-]+?))??(?::({_N})([kmgt])?)?"
        name, model, number, unit = _match(pattern, item, "gpu:4 or gpu:a100:4").groups("")
        factor = _KIB[unit.lower()] * 1024 if unit else 1
        amounts.append(Amount(name.lower(), model, int(number or 1) * factor))
    return amounts


def warning(text: str) -> tuple[str, int]:
    """The signal's name and its lead time in milliseconds."""
    pattern = rf"(?:[RB]{{1,2}}:)?(?:SIG)?(\w{{1,12}})(?:@({_N}))?"
    name, seconds = _match(pattern, text, "USR1@120").groups()
    if name.isdigit():
        name = signal.Signals(int(name)).name.removeprefix("SIG")
    return name.upper(), int(seconds or _WARNING_S) * 1000


def array(text: str) -> Array:
    listed, percent, most = text.partition("%")
    indexes = []
    for item in listed.removeprefix("[").removesuffix("]").split(","):
        pattern = f"({_N})(?:-({_N})(?::({_N}))?)?"
        first, last, step = _match(pattern, item, "0-99%10 or 1,3,5-15:2").groups()
        if int(last or first) < int(first):
            raise ValueError(f"the range {item} runs backwards")
        indexes.append(Indexes(int(first), int(last or first), count(step or "1")))
    return Array(indexes, count(most) if percent else None)


def dependencies(text: str) -> list[After]:
    if "?" in text:
        raise ValueError("a job waits for all of its dependencies, and cannot wait for either")
    found: list[After] = []
    for item in text.split(","):
        kind, _, jobs = item.partition(":")
        if kind.lower() not in _CONDITIONS:
            raise ValueError(f"{kind[:40]!r} cannot be honoured; use {', '.join(_CONDITIONS)}")
        for job in jobs.split(":"):
            found.append(
                After(_match(r"\w[\w.-]*", job, "afterok:12")[0], _CONDITIONS[kind.lower()])
            )
    return found


def features(text: str) -> list[dict[str, list[str]]]:
    """The labels that a node must have, for each choice that `|` parts."""
    choices = []
    for choice in text.split("|"):
        example = "ib&rack=r1 or a100|h100, without brackets or counts"
        pairs = [
            _match(r"([\w./-]+)(?:=([\w.-]+))?", item.strip(), example).groups()
            for item in re.split("[&,]", choice)
        ]
        choices.append({label: [value] if value else [] for label, value in pairs})
    return choices
