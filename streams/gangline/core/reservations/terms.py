"""The terms that hold for a queue."""

from gangline.model.policy import Policy
from gangline.model.queues import lineage
from gangline.model.reservations import WEEK, Terms

_DEFAULT = Terms()


def offered_terms(policy: Policy, queue: str) -> Terms | None:
    """Once queues are named, a booking could take what another is guaranteed, so each opts in."""
    if not policy.queues:
        return _DEFAULT
    named = (policy.queues[name] for name in reversed(lineage(queue)) if name in policy.queues)
    return next((each.reservations for each in named if each.reservations), None)


def terms_of(policy: Policy, queue: str) -> Terms:
    """What was accepted is kept even if its queue takes no more."""
    return offered_terms(policy, queue) or _DEFAULT


def memory_ms(policy: Policy) -> int:
    """How long what has been held may count towards an average."""
    offered = (queue.reservations for queue in policy.queues.values())
    return max([WEEK, *(terms.window_ms for terms in offered if terms)])
