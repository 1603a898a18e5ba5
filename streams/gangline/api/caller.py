"""Who made a request, and what they may touch."""

import contextlib
import grp
import os
import pwd
from collections.abc import Iterable
from typing import NamedTuple

from starlette.requests import HTTPConnection

from gangline.api.http import Failure
from gangline.model.access import Clearance
from gangline.model.policy import Policy
from gangline.model.queues import Queue, guardian


class Caller(NamedTuple):
    user: str
    clearance: Clearance
    token: str | None = None  # its id; None for a Unix account, and for the owner's token file

    @property
    def is_admin(self) -> bool:
        return self.clearance is Clearance.ADMIN

    def owns(self, owner: str) -> bool:
        return self.is_admin or (self.clearance is Clearance.USER and self.user == owner)

    def must_own(self, owner: str, what: str) -> None:
        if not self.owns(owner):
            raise Failure(403, f"only {owner} or an administrator may {what}")

    def must_use_queues(self, policy: Policy, queues: Iterable[str]) -> None:
        """A name that is no queue passes, to be refused as such."""
        for given in dict.fromkeys(queues):
            if (name := policy.queue_named(given)) and not self.may_use(policy, name):
                raise Failure(403, f"{self.user} has no right to queue {name}")

    def may_use(self, policy: Policy, name: str) -> bool:
        if self.is_admin:
            return True
        if name not in policy.queues and (pool := policy.pool_of(name)):
            # The built-in `pool-N` is no way around the rights of that pool's queues.
            named = [each for each, queue in policy.queues.items() if queue.pool == pool]
            return not named or any(self.may_use(policy, each) for each in named)
        queue = guardian(policy.queues, name)
        return queue is None or self._is_named_by(queue)

    def _is_named_by(self, queue: Queue) -> bool:
        if self.user in (queue.users or ()):
            return True
        return bool(queue.groups and groups_of(self.user).intersection(queue.groups))


def groups_of(user: str) -> set[str]:
    """As this host knows them now; none for a user who has no account here."""
    names = set()
    with contextlib.suppress(KeyError):
        for gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid):
            with contextlib.suppress(KeyError):
                names.add(grp.getgrgid(gid).gr_name)
    return names


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller
