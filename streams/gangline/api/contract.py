"""What a route says of itself, from which the OpenAPI document is made."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

SCHEMAS = "#/components/schemas/"


class Key(NamedTuple):
    """Of a query or a body. A test compares these with the keys that the handler takes."""

    kind: object  # any type that msgspec knows
    about: str
    required: bool = False


Keys = Mapping[str, Key]


class Content(NamedTuple):
    """An answer that is not JSON."""

    media_type: str


class AnyOf:
    """A union of types that msgspec could not tell apart when reading."""

    def __init__(self, *kinds: object) -> None:
        self.kinds = kinds


class Contract(Struct, frozen=True):
    summary: str
    answer: object  # a type, `AnyOf` or `Content`
    query: Keys = {}
    body: object = None  # `Keys`, or a type
    statuses: tuple[int, ...] = (200,)
    # Beyond those that follow from its token, path, query and body.
    refusals: tuple[int, ...] = ()
    headers: Mapping[str, str] = {}  # of the answer
    takes_yaml: bool = False
    # Whether an Idempotency-Key makes a second try safe.
    repeatable: bool = False


def shaped(schema: dict[str, Any]) -> object:
    """A type for what only JSON Schema can say."""
    return Annotated[Any, Meta(extra_json_schema=schema)]


def whole(least: int, most: int) -> object:
    return Annotated[int, Meta(ge=least, le=most)]


def ref(name: str) -> dict[str, Any]:
    return {"$ref": SCHEMAS + name}


Count = Annotated[int, Meta(ge=0, le=2**53)]
Duration = Annotated[str, Meta(examples=["90s", "1h30m"])]
# These three have the keys that their readers take; see `openapi.documents`.
JobDocument = Annotated[dict[str, Any], Meta(extra_json_schema=ref("Job"))]
PolicyDocument = Annotated[dict[str, Any], Meta(extra_json_schema=ref("Policy"))]
ReservationDocument = Annotated[dict[str, Any], Meta(extra_json_schema=ref("Reservation"))]
