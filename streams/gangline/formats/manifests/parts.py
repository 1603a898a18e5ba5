"""A manifest's mappings, which remember what was read so that the rest can be named."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, TypeVar

from gangline.formats import fields as f
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.units import SECOND
from gangline.model.validation import Problem

T = TypeVar("T")
D = TypeVar("D")
MOST_ITEMS = 1000


class Reason(StrEnum):
    """As MindCluster's operator and scheduler name them."""

    SPECS = "InvalidSpecs"
    SCALING = "InvalidScalingConfig"
    SCALE_OUT = "InvalidScaleOutConfig"
    SUCCESS_POLICY = "InvalidSuccessPolicy"
    QUEUE = "InvalidQueue"
    FRAMEWORK = "InvalidFramework"
    REPLICA_TYPE = "InvalidReplicaType"
    REPLICA_SPEC = "InvalidReplicaSpec"
    CONTAINER = "InvalidContainer"
    RESOURCES = "InvalidResourceRequest"
    ARGUMENT = "InvalidArgument"
    NOT_ENOUGH_PODS = "NotEnoughPod"
    POLICY = "NotSupportPolicy"


@dataclass
class Findings:
    """A problem refuses the manifest; a note names what is not honoured as written."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


class Part:
    """One mapping. Its problems carry `reason`, as do those of the parts within it."""

    def __init__(
        self,
        given: dict[str, Any],
        findings: Findings,
        path: str = "",
        reason: Reason = Reason.SPECS,
    ) -> None:
        self.given, self.findings, self.path, self._reason = given, findings, path, reason
        self._asked: dict[str, None] = {}
        self._inner: dict[str, list[Part]] = {}

    def has(self, key: str) -> bool:
        return self.given.get(key) is not None

    def take(
        self, key: str, parse: Callable[[object], T], default: D, reason: Reason | None = None
    ) -> T | D:
        self._asked[key] = None
        if (value := self.given.get(key)) is None:
            return default
        try:
            return parse(value)
        except ValueError as error:
            self.refuse(key, str(error), reason)
            return default

    def word(self, key: str) -> str:
        return self.take(key, f.word, "")

    def need(self, key: str) -> str:
        if self.given.get(key) in (None, ""):
            self.refuse(key, "is required")
        return self.word(key)

    def part(self, key: str, reason: Reason | None = None) -> "Part":
        """Empty if it is not given."""
        if key not in self._inner:
            given = self.take(key, f.mapping, {}, reason)
            self._inner[key] = [Part(given, self.findings, self.at(key), reason or self._reason)]
        return self._inner[key][0]

    def parts(self, key: str, reason: Reason | None = None) -> list["Part"]:
        if key not in self._inner:
            self._inner[key] = [
                Part(given, self.findings, f"{self.at(key)}[{index}]", reason or self._reason)
                for index, given in enumerate(self.take(key, _mappings, [], reason))
            ]
        return self._inner[key]

    def skip(self, *keys: str) -> None:
        """These need no word. With none, that goes for all of them."""
        for key in keys or self.given:
            self._asked[key] = None

    def forget(self, key: str) -> None:
        """Nothing within it is worth naming."""
        self._inner.pop(key, None)
        self.skip(key)

    def expect(self, key: str, *honoured: str, otherwise: str) -> None:
        if self.word(key).lower() not in ("", *(each.lower() for each in honoured)):
            self.note(key, otherwise)

    def note(self, key: str, cause: str) -> None:
        """With no key, it is about the whole part."""
        for each in [key] if key else list(self.given):
            self.forget(each)
        self.remark(key, cause)

    def remark(self, key: str, cause: str) -> None:
        """A note after which the unread fields within it are still named."""
        self.findings.notes.append(Problem(self.at(key), cause))

    def note_if_given(self, key: str, cause: str) -> None:
        if self.given.get(key):
            self.note(key, cause)

    def refuse(self, key: str, cause: str, reason: Reason | None = None) -> None:
        self.findings.problems.append(Problem(self.at(key), f"{reason or self._reason}: {cause}"))

    def at(self, key: str) -> str:
        key = key[: limits.NAME_LENGTH]
        return f"{self.path}.{key}" if self.path and key else self.path or key

    def unread(self) -> Iterator[Problem]:
        for key, value in self.given.items():
            if key not in self._asked and value not in (None, "", [], {}):
                absent = tuple(each for each in self._asked if each not in self.given)
                yield Problem(self.at(key), f"is not honoured{_hint(key[:100], absent)}")
        for parts in self._inner.values():
            for part in parts:
                yield from part.unread()


@lru_cache(maxsize=1024)
def _hint(key: str, known: tuple[str, ...]) -> str:
    close = difflib.get_close_matches(key, known, 1, 0.8)
    return f"; did you mean {close[0]}?" if close else ""


def _mappings(value: object) -> list[dict[str, Any]]:
    if len(items := f.items(value)) > MOST_ITEMS:
        raise ValueError(f"has more than the limit of {MOST_ITEMS:,} items")
    if not all(item is None or isinstance(item, dict) for item in items):
        raise ValueError("each item must be a mapping, such as {key: value}")
    return [item for item in items if item is not None]


def one_of(*options: str) -> Callable[[object], str]:
    """Letter case counts, as it does in Kubernetes."""

    def parse(value: object) -> str:
        if (spelled := f.word(value)) not in options:
            listed = ", ".join(each or '""' for each in options)
            raise ValueError(f"{spelled[:40]!r} is not one of: {listed}")
        return spelled

    return parse


seconds = whole(0, limits.DURATION_MS // SECOND, SECOND)  # in milliseconds
replica_count = whole(0, limits.REPLICAS_PER_JOB)
restart_count = whole(-(2**31), 2**31)
