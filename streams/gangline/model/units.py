"""Quantities as people write them. Each parser raises ValueError with a cause fit to show."""

import math
import re
from decimal import Decimal

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000

_NUMBER = r"\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}"
_QUANTITY = re.compile(rf"(-?(?:{_NUMBER}))\s*([A-Za-z]*)")
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}):([0-5]\d):([0-5]\d)")
_DURATION_UNITS = {
    word: size
    for words, size in [
        ("ms", 1),
        ("s sec secs second seconds", SECOND),
        ("m min mins minute minutes", MINUTE),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
        ("w week weeks", 7 * DAY),
    ]
    for word in words.split()
}
_BYTE_UNITS = {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in [("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024)]
} | {"b": 1}


def _quantity(value: object, example: str) -> tuple[Decimal, str]:
    if type(value) is int and abs(value) < 10**30:
        return Decimal(value), ""
    text = format(Decimal(str(value)), "f") if isinstance(value, float) else str(value).strip()
    if not (match := _QUANTITY.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a quantity; write for example {example}")
    return Decimal(match[1]), match[2]


def parse_whole(value: object) -> int:
    amount, unit = _quantity(value, "4")
    if unit or amount != int(amount):
        raise ValueError(f"{value!r} is not a whole number")
    return int(amount)


def parse_cpu(value: object) -> int:
    """Thousandths of a core, from cores (`2.5`) or thousandths (`500m`)."""
    amount, unit = _quantity(value, "4 or 500m")
    if unit not in ("", "m"):
        raise ValueError(f"unknown unit {unit!r}; write cores (4) or thousandths (500m)")
    return _whole_units(amount if unit else amount * 1000)


def parse_memory(value: object) -> int:
    """MiB, rounded up."""
    amount, unit = _quantity(value, "16Gi")
    if not unit and amount:
        raise ValueError(f"{value!r} has no unit; write for example {amount}Mi or {amount}Gi")
    if (size := _BYTE_UNITS.get(unit.lower() or "b")) is None:
        raise ValueError(f"unknown unit {unit!r}; use Ki, Mi, Gi, Ti or K, M, G, T")
    return _whole_units(amount * size / 2**20)


def parse_amount(value: object) -> int:
    """Of any other resource: a count, or bytes if it has a unit such as `100Gi`. Rounded up."""
    amount, unit = _quantity(value, "2 or 100Gi")
    if unit == "m":
        return _whole_units(amount / 1000)
    if (size := _BYTE_UNITS.get(unit.lower() or "b")) is None:
        raise ValueError(f"unknown unit {unit!r}; use Ki, Mi, Gi, Ti or K, M, G, T")
    return _whole_units(amount * size)


def parse_devices(value: object) -> int:
    """Thousandths of a device, from `8`, `0.25` or `250m`."""
    amount, unit = _quantity(value, "8 or 0.25")
    if unit not in ("", "m"):
        raise ValueError(f"unknown unit {unit!r}; write devices (8) or a share of one (0.25)")
    return _whole_units(amount if unit else amount * 1000)


def _whole_units(amount: Decimal) -> int:
    # Away from zero, so that neither a tiny nor a negative amount is read as none.
    return math.ceil(amount) if amount > 0 else math.floor(amount)


def parse_duration(value: object) -> int:
    """Milliseconds, from `90s`, `1h30m` or Slurm's `[days-]hours:minutes:seconds`."""
    text = str(value).strip().lower()[:100]
    if text in ("0", "0.0"):
        return 0
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return days * DAY + hours * HOUR + minutes * MINUTE + seconds * SECOND
    if text.startswith("-"):
        raise ValueError("must not be negative")
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text} has no unit; write for example {text}s, {text}m or {text}h")
    if not text or _DURATION_PART.sub("", text):
        raise ValueError(f"{text[:40]!r} is not a duration; write for example 90s, 30m or 1h30m")
    total = Decimal(0)
    for amount, unit in _DURATION_PART.findall(text):
        if unit not in _DURATION_UNITS:
            raise ValueError(f"unknown unit {unit!r}; use ms, s, m, h, d or w")
        total += Decimal(amount) * _DURATION_UNITS[unit]
    return math.ceil(total)


def format_duration(ms: int) -> str:
    """Exact, and readable by `parse_duration`."""
    parts = []
    for unit, size in [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)]:
        count, ms = divmod(ms, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def format_memory(mib: int) -> str:
    for unit, size in [("Ti", 2**20), ("Gi", 2**10)]:
        if mib >= size:
            return f"{round(mib / size, 1):g}{unit}"
    return f"{mib}Mi"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_span(seconds: float) -> str:
    """Rounded, in the unit that suits it."""
    for unit, size, least in [("d", 86_400, 5), ("h", 3600, 1), ("m", 60, 2)]:
        if abs(seconds) >= least * size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.1f}s"
