"""What every message is built from.

A field is written `Annotated[type, "what it means"]`; the note becomes its Avro `doc`.
Times are milliseconds since the Unix epoch, and durations are milliseconds.
"""

from typing import Annotated

from msgspec import Meta, Struct

from gangline.model import limits


class Value(Struct, frozen=True, gc=False):
    """An immutable record."""


class Variant(Value, frozen=True, tag=True):
    """A record that can be one branch of a union."""


NAME_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9._-]*\Z"

Name = Annotated[str, Meta(pattern=NAME_PATTERN, max_length=limits.NAME_LENGTH)]
Token = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH)]
Text = Annotated[str, Meta(max_length=limits.TEXT_LENGTH)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Duration = Annotated[int, Meta(ge=0, le=limits.DURATION_MS)]
DeviceIndex = Annotated[int, Meta(ge=0, lt=limits.DEVICES_PER_NODE)]


class Refused(Exception):
    """Something that a person can put right; the message says what and how."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = list(problems)
