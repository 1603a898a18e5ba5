"""Dates in cells, as milliseconds since the Unix epoch. One without a zone is taken as UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from gangline.formats.traces.source import quoted
from gangline.formats.traces.tables.numbers import Ambiguous

_EPOCH, _ZONED_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = r"(\d{1,4}|[a-z]{3,9})"
_DATE = re.compile(
    rf"{_PART}[-/. ]{_PART}(?:[-/. ]|, )(\d{{1,4}})"
    r"(?:(?:t|,? +)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(am|pm)? ?(z|utc|[+-][\d:]+)?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}")
_FIX = "write dates like 2024-01-31 14:05:00"


def looks_like_date(text: str) -> bool:
    if not (start := _DATE.match(text)):
        return False
    # The middle part tells a date from `1.234.567` or `2 hours 30 min`.
    return len(start[2]) <= 2 or start[2][:3].lower() in _MONTHS


def date_parser(cells: list[str]) -> Callable[[str], int]:
    """A parser for one column, whose dates together show whether day or month comes first."""
    day_first = _day_comes_first(cells)

    def parse(text: str) -> int:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            try:
                moment = datetime.fromisoformat(_as_iso(text, day_first))
            except ValueError:
                raise ValueError(f"{quoted(text)} is not a date; {_FIX}") from None
        return (moment - (_ZONED_EPOCH if moment.tzinfo else _EPOCH)) // _MILLISECOND

    return parse


def _day_comes_first(cells: list[str]) -> bool:
    dates = [date for date in map(_YEAR_LAST.match, cells) if date]
    if any(date[2] == "." or int(date[1]) > 12 for date in dates):
        return True
    if not any(int(date[3]) > 12 for date in dates):
        for date in dates:
            if int(date[1]) != int(date[3]):
                raise Ambiguous(date.string, f"may have the day or the month first; {_FIX}")
    return False


def _as_iso(text: str, day_first: bool) -> str:
    if not (match := _DATE.fullmatch(text)):
        raise ValueError
    first, second, third, hour, rest, half, zone = match.groups("")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif second.isalpha() or (day_first and first.isdigit()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    offset = "Z" if zone.isalpha() else zone
    return f"{year}-{month_number:02}-{int(day):02}T{hours:02}{rest}{offset}"
