"""Who made a request, and what they may touch."""

from typing import NamedTuple

from starlette.requests import HTTPConnection

from gangline.api.http import Failure
from gangline.model.access import Clearance


class Caller(NamedTuple):
    user: str
    clearance: Clearance

    @property
    def is_admin(self) -> bool:
        return self.clearance is Clearance.ADMIN

    def owns(self, owner: str) -> bool:
        return self.is_admin or (self.clearance is Clearance.USER and self.user == owner)

    def must_own(self, owner: str, what: str) -> None:
        if not self.owns(owner):
            raise Failure(403, f"only {owner} or an administrator may {what}")


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller
