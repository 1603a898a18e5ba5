"""The events of a scenario that book, change and give up reservations."""

from collections.abc import Callable

from gangline.formats import fields as f
from gangline.formats.reservations.definition import take_reservation
from gangline.formats.reservations.moments import Stopwatch
from gangline.model import limits
from gangline.model import workload as w


class BookingEvents:
    """They are to be read in order of time, since a change starts from what was booked."""

    def __init__(self) -> None:
        self._latest: dict[str, w.Reserve | w.Rebook] = {}
        self.kinds: dict[str, Callable[[int, f.Fields], w.Happening]] = {
            "reserve": self._reserve,
            "rebook": self._rebook,
            "unreserve": self._unreserve,
        }

    def _reserve(self, at: int, fields: f.Fields) -> w.Reserve:
        spec, user = take_reservation(fields, Stopwatch(at)), _user(fields)
        booked = w.Reserve(at, spec, user or w.NO_USER, bool(spec.maintenance) and not user)
        self._latest[spec.name] = booked
        return booked

    def _rebook(self, at: int, fields: f.Fields) -> w.Rebook:
        _, old = self._named(fields)
        spec, user = (
            take_reservation(fields, Stopwatch(at), old.spec if old else None),
            _user(fields),
        )
        changed = self._latest[spec.name] = w.Rebook(at, spec, user or w.NO_USER, not user)
        return changed

    def _unreserve(self, at: int, fields: f.Fields) -> w.Unreserve:
        name, user = self._named(fields)[0], _user(fields)
        return w.Unreserve(at, name, user or w.NO_USER, not user)

    def _named(self, fields: f.Fields) -> tuple[str, w.Reserve | w.Rebook | None]:
        if (name := fields.need("name", f.word, "")) and name not in self._latest:
            fields.complain("name", f"no earlier event reserves {name}")
        return name, self._latest.get(name)


def _user(fields: f.Fields) -> str:
    """With none named, maintenance and changes are an administrator's."""
    return fields.take("user", f.word, "")[: limits.NAME_LENGTH]
