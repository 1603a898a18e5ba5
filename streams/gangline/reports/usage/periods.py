"""A period, from dates as people type them."""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from gangline.model.base import Refused
from gangline.model.units import parse_duration

_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MONTHS = ("%Y-%m", "%Y/%m", "%b %Y", "%B %Y")
_WITH_CLOCK = re.compile(r"(?:(.*?)[ t])??(\d\d?:\d\d.*)")


class Period(NamedTuple):
    start: int
    end: int
    zone: tzinfo | None  # None for this host's

    def shown(self, precision: str = "seconds") -> tuple[str, str]:
        start, end = (
            datetime.fromtimestamp(ms / 1000, UTC)
            .astimezone(self.zone)
            .isoformat(timespec=precision)
            for ms in (self.start, self.end)
        )
        return start, end


def read_period(
    start: str | None, end: str | None, zone: str | None, now: int, origin: int | None = None
) -> Period:
    """A day or a month counts whole at either edge, and nothing counts after `now`.

    `origin` is the start of a journal file, and the default; else that is this month's start.
    """
    tz = _zone(zone) if zone else None
    first = _stretch("from", start or "this month", tz, now, origin)[0]
    first = origin if start is None and origin is not None else first
    last = _stretch("to", end or "now", tz, now, origin)[1]
    if end and last < first:
        begins, ends = Period(first, last, tz).shown()
        raise Refused(f"the period ends at {ends}, before it begins at {begins}; see --from")
    return Period(first, max(first, min(last, now)), tz)


@cache
def _zone_names() -> dict[str, str]:
    return {each.lower(): each for each in available_timezones()}


def _zone(name: str) -> tzinfo:
    names = _zone_names()
    if name.strip().lower() not in names:
        raise Refused(f"timezone: {name[:60]!r} is unknown; write UTC, or such as Europe/Berlin")
    return ZoneInfo(names[name.strip().lower()])


def _stretch(
    field: str, given: str, zone: tzinfo | None, now: int, origin: int | None
) -> tuple[int, int]:
    """When what the text names begins and ends."""
    text = " ".join(given[:100].lower().replace(",", " ").split())
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if edges := _edges(text, zone, now, origin):
            Period(*edges, zone).shown()  # within the calendar
            return edges
    unclear = re.match(r"\d\d?[-/.]\d\d?[-/.]\d+", text)
    cause = "does not show which is the day" if unclear else "is not a date"
    raise Refused(
        f"{field}: {given[:60]!r} {cause}; write 2027-01-31, '2027-01-31 18:00', '31 Jan 2027',"
        " 2027-01, yesterday, 'last month' or '7d ago'"
    )


def _edges(text: str, zone: tzinfo | None, now: int, origin: int | None) -> tuple[int, int] | None:
    if (instant := _instant(text, now)) is not None:
        return instant, instant
    today = datetime.fromtimestamp(now / 1000, UTC).astimezone(zone).date()
    day, clock = found.groups() if (found := _WITH_CLOCK.fullmatch(text)) else (text, None)
    if days := _days(day or "today", today):
        at = _clock(clock) if clock else time()
        start, end = (
            round(1000 * datetime.combine(each, at, at.tzinfo or zone).timestamp()) for each in days
        )
        return start, start if clock else end
    if origin is not None and text[-1:].isalpha():
        return (instant := origin + parse_duration(text)), instant
    return None


def _instant(text: str, now: int) -> int | None:
    if text == "now":
        return now
    if text.endswith(" ago"):
        return now - parse_duration(text.removesuffix(" ago"))
    # So many digits that it is no year, and no date without its dashes.
    return round(1000 * float(text)) if re.fullmatch(r"0|\d{9,11}(\.\d*)?", text) else None


def _clock(text: str) -> time:
    text = re.sub(r"^(?=\d:)", "0", text.replace(" ", "").replace("utc", "z")).upper()
    if text.endswith("M"):
        return datetime.strptime(text, "%I:%M%p").time()
    return time.fromisoformat(text)


def _days(text: str, today: date) -> tuple[date, date] | None:
    """The first day, and the one after the last."""
    this_month, one = today.replace(day=1), timedelta(1)
    day = {"today": today, "yesterday": today - one}.get(text) or _parse(text, _DAYS)
    months = {"this month": this_month, "last month": (this_month - one).replace(day=1)}
    if day:
        return day, day + one
    if month := months.get(text) or _parse(text, _MONTHS):
        return month, (month + 31 * one).replace(day=1)
    return (year, year.replace(year.year + 1)) if (year := _parse(text, ("%Y",))) else None


def _parse(text: str, forms: tuple[str, ...]) -> date | None:
    for form in forms:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).date()
    return None
