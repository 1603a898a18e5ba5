"""Take typed fields out of a document, gathering every problem instead of stopping at the first."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from gangline.model.base import Refused
from gangline.model.validation import Problem

T = TypeVar("T")
D = TypeVar("D")
MOST_PROBLEMS = 100


def text(value: object) -> str:
    if isinstance(value, (list, dict)) or value is None:
        raise ValueError("must be a single value")
    return str(value).lower() if isinstance(value, bool) else str(value)


def word(value: object) -> str:
    return text(value).strip()


def flag(value: object) -> bool:
    spelled = word(value).lower()
    if spelled not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("must be true or false")
    return spelled in ("true", "yes", "on")


def items(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("must be a list")
    return value


def words(value: object) -> list[str]:
    return each(word)(value)


def mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("must be a mapping, such as {key: value}")
    return value


def text_map(value: object) -> dict[str, str]:
    return {key: "" if item is None else text(item) for key, item in mapping(value).items()}


def choice(options: Mapping[str, T]) -> Callable[[object], T]:
    def choose(value: object) -> T:
        if (spelled := word(value).lower()) not in options:
            raise ValueError(f"must be one of: {', '.join(options)}")
        return options[spelled]

    return choose


def within(parse: Callable[[object], int], least: int, most: int) -> Callable[[object], int]:
    def check(value: object) -> int:
        if not least <= (number := parse(value)) <= most:
            raise ValueError(f"is too {'small' if number < least else 'large'}")
        return number

    return check


def number(least: float, most: float) -> Callable[[object], float]:
    """A percentage is a hundredth of its figure."""

    def parse(value: object) -> float:
        spelled = word(value)
        try:
            amount = float(spelled.removesuffix("%")) / (100 if spelled.endswith("%") else 1)
        except ValueError:
            raise ValueError(f"{spelled[:40]!r} is not a number") from None
        if not least <= amount <= most:
            raise ValueError(f"must be from {least:g} to {most:,.10g}")
        return amount

    return parse


def each(parse: Callable[[object], T]) -> Callable[[object], list[T]]:
    return lambda value: [parse(item) for item in (value if isinstance(value, list) else [value])]


def each_value(parse: Callable[[object], T]) -> Callable[[object], dict[str, T]]:
    def parse_all(value: object) -> dict[str, T]:
        parsed = {}
        for key, item in mapping(value).items():
            try:
                parsed[key] = parse(item)
            except ValueError as error:
                raise ValueError(f"{key[:100]}: {error}") from None
        return parsed

    return parse_all


class Fields:
    """One mapping. `time_limit`, `time-limit` and `timeLimit` are the same key."""

    def __init__(self, document: object, problems: list[Problem], prefix: str = "") -> None:
        self.problems, self._prefix = problems, prefix
        self._given: dict[str, tuple[str, object]] = {}
        self._known: list[str] = []
        if not isinstance(document, dict):
            problems.append(Problem(prefix.rstrip("."), "must be a mapping of keys to values"))
            return
        for key, value in document.items():
            if (plain := _plain(key[:200])) in self._given:
                self.complain(key, f"is given twice, also as {self._given[plain][0]}")
            self._given[plain] = (key, value)

    def take(self, key: str, parse: Callable[[object], T], default: D) -> T | D:
        if not self._given:
            return default
        self._known.append(key)
        given = self._given.pop(_plain(key), None)
        if given is None or (value := given[1]) is None:
            return default
        try:
            return parse(value)
        except ValueError as error:
            self.complain(key, str(error))
            return default

    def need(self, key: str, parse: Callable[[object], T], stand_in: T) -> T:
        if not self.has(key):
            self.complain(key, "is required")
        return self.take(key, parse, stand_in)

    def has(self, key: str) -> bool:
        return self._given.get(_plain(key), (key, None))[1] is not None

    def within(self, key: str, document: object) -> "Fields":
        return Fields(document, self.problems, f"{self._prefix}{key}.")

    def complain(self, key: str, cause: str) -> None:
        self.problems.append(Problem(self._prefix + key[:200], cause))

    def finish(self) -> bool:
        """Refuse the keys that nothing took, and say whether there were any."""
        unknown, self._given = list(self._given.values()), {}
        for key, _ in unknown[: max(MOST_PROBLEMS + 1 - len(self.problems), 0)]:
            close = difflib.get_close_matches(key.lower()[:50], self._known, 1)
            hint = (
                f"did you mean {close[0]}?" if close else f"the keys are {', '.join(self._known)}"
            )
            self.complain(key, f"is not a known key; {hint}")
        return bool(unknown)


def refuse_any(problems: Iterable[str]) -> None:
    if found := list(problems):
        more = [f"and {len(found) - MOST_PROBLEMS:,} more"] if len(found) > MOST_PROBLEMS else []
        raise Refused(*found[:MOST_PROBLEMS], *more)


@lru_cache(maxsize=1024)
def _plain(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).lower()
