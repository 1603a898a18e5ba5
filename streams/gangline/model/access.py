"""Who may use the API."""

from enum import StrEnum
from typing import Annotated

from gangline.model.base import Count, Text, Token, Value


class Clearance(StrEnum):
    """What a token may do."""

    VIEWER = "viewer"
    USER = "user"
    ADMIN = "admin"


class Grant(Value, frozen=True):
    """A token, without its secret."""

    id: Annotated[Token, "Names it in lists and for revoking."]
    user: Annotated[Token, "Whom it speaks for."]
    clearance: Annotated[Clearance, "What it may do."]
    digest: Annotated[Token, "SHA-256 of its secret, in hexadecimal."]
    expires: Annotated[Count | None, "When it stops working; null for never."] = None
    note: Annotated[Text, "What it is for."] = ""
