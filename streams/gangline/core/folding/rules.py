"""The table from each kind of event to the function that applies it."""

from collections.abc import Callable
from typing import Any, TypeVar

from gangline.core.state import State
from gangline.model.events import Event

_Kind = TypeVar("_Kind", bound=Event)
_Rule = Callable[[State, _Kind], None]
RULES: dict[type, _Rule[Any]] = {}


def rule(apply: _Rule[_Kind]) -> _Rule[_Kind]:
    RULES[apply.__annotations__["event"]] = apply
    return apply
