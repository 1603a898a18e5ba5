"""Times as people write them: `friday 18:00`, `tomorrow 9am`, `2027-03-05 18:00`, `in 2h`."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from gangline.formats import fields as f
from gangline.formats.values import duration
from gangline.model.units import SECOND

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_AND_TIME = re.compile(
    r"(?:(?P<day>[a-z]{3,9}),?\s+(?:at\s+)?)?(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)?\s*(?P<half>am|pm)?"
)
_EXAMPLES = "write for example 'friday 18:00', 'tomorrow 9am', '2027-03-05 18:00', 'in 2h' or now"
_EPOCH = datetime.fromtimestamp(0, UTC)


def parse_zone(value: object) -> tzinfo:
    name = f.word(value)
    try:
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name[:60]!r} is not a time zone, such as Europe/Paris or UTC") from None


def local(ms: float, zone: tzinfo | None) -> datetime:
    """With no zone, in this host's."""
    return (_EPOCH + timedelta(milliseconds=ms)).astimezone(zone)


class Clock(NamedTuple):
    """Reads times for a cluster."""

    now: int
    zone: tzinfo | None  # None is this host's

    def read(self, value: object, after: int) -> int:
        """A day of the week or a time of day is the first that is later than `after`."""
        text = " ".join(f.word(value).lower().split())[:100]
        if text == "now":
            return self.now
        if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
            return round(float(text) * SECOND)
        try:
            if re.match(r"\d{4}-\d\d-\d\d", text):
                return self._exact(datetime.fromisoformat(re.sub(r" ?utc$", "z", text).upper()))
            if (match := _DAY_AND_TIME.fullmatch(text)) and (match["minute"] or match["half"]):
                return self._next(match, after)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{text!r} is not a time: {error}") from None
        if re.fullmatch(r"(in |\+)?[\d.]+ ?[a-z][a-z\d. ]*", text):
            return self.now + duration(text.removeprefix("in ").removeprefix("+"))
        raise ValueError(f"{text!r} is not a time; {_EXAMPLES}")

    def _next(self, match: re.Match[str], after: int) -> int:
        hour, day = int(match["hour"]), match["day"]
        if match["half"]:
            if not 1 <= hour <= 12:
                raise ValueError("with am or pm the hour is from 1 to 12")
            hour = hour % 12 + 12 * (match["half"] == "pm")
        clock = time(hour, int(match["minute"] or 0), int(match["second"] or 0))
        if day in ("today", "tomorrow"):
            today = local(self.now, self.zone).date()
            return self._exact(datetime.combine(today + timedelta(day == "tomorrow"), clock))
        weekdays = [number for number, name in enumerate(_DAYS) if name.startswith(day or "")]
        if not weekdays:
            raise ValueError(f"{day} is not a day of the week, today or tomorrow")
        since = local(after, self.zone).replace(tzinfo=None)
        dates: list[date] = [since.date() + timedelta(days) for days in range(8)]
        moments = (datetime.combine(each, clock) for each in dates if each.weekday() in weekdays)
        return self._exact(next(each for each in moments if each > since))

    def _exact(self, moment: datetime) -> int:
        if moment.tzinfo is None:
            first, second = (moment.replace(tzinfo=self.zone, fold=n).timestamp() for n in (0, 1))
            if first != second:
                raise ValueError(f"the clocks change at {moment}; add its offset, such as +01:00")
            return round(first * SECOND)
        return round(moment.timestamp() * SECOND)


class Stopwatch(NamedTuple):
    """Reads times for a scenario, which count from its start."""

    now: int

    def read(self, value: object, after: int) -> int:
        if f.word(value).lower() == "now":
            return self.now
        return duration(value)
