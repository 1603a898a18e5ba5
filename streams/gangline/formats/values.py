"""Parsers of the values that several kinds of file hold."""

from collections.abc import Callable

from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.units import parse_duration, parse_whole

duration = f.within(parse_duration, 0, limits.DURATION_MS)
nonzero_duration = f.within(parse_duration, 1, limits.DURATION_MS)
priority = f.within(parse_whole, -limits.PRIORITY, limits.PRIORITY)


def whole(least: int, most: int, unit: int = 1) -> Callable[[object], int]:
    """Its refusal names the range."""

    def parse(value: object) -> int:
        if not least <= (number := parse_whole(f.word(value))) <= most:
            raise ValueError(f"must be from {least:,} to the limit of {most:,}, not {number:,}")
        return number * unit

    return parse


def names(value: object) -> list[str]:
    """A list, or names with commas between them."""
    named = (name.strip() for each in f.words(value) for name in each.split(","))
    return list(dict.fromkeys(filter(None, named)))
