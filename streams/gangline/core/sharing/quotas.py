"""Limits and guarantees, against what is held now."""

from msgspec.structs import replace

from gangline.core.placement.demand import Demand
from gangline.core.sharing.usage import accounts_of, add
from gangline.core.sharing.waiting import Line
from gangline.core.state import State
from gangline.model.queues import lineage
from gangline.model.shapes import Amounts

Accounts = dict[str, Amounts]


def charged(accounts: Accounts, queue: str, user: str, amounts: Amounts, sign: int = 1) -> None:
    for account in accounts_of(queue, user):
        add(accounts.setdefault(account, {}), amounts, sign)


def promised(state: State, but: Line | None = None) -> Accounts:
    """What jobs that have preempted others are about to hold, so that nothing takes it first."""
    accounts: Accounts = {}
    for line in state.waiting.claimants.values():
        if line is not but and (claim := state.jobs[line.first].claim):
            charged(accounts, line.queue, line.user, claim.amounts)
    return accounts


def held(state: State, account: str, resource: str, changes: Accounts) -> int:
    now = state.usage.accounts.get(account, {}).get(resource, 0)
    return now + changes.get(account, {}).get(resource, 0)


def exceeded(
    state: State, queue: str, user: str, amounts: Amounts, changes: Accounts
) -> tuple[str, str] | None:
    """The first account and resource whose limit the amounts would pass."""
    for account, ceiling in state.queues.ceilings(queue, user):
        for resource, most in ceiling.items():
            if (wanted := amounts.get(resource)) and held(
                state, account, resource, changes
            ) + wanted > most:
                return account, resource
    return None


def within_limits(state: State, line: Line, changes: Accounts) -> Demand | None:
    """Its demand, less the shapes and the optional replicas that a limit rules out."""
    demand, ceilings = line.demand, state.queues.ceilings(line.queue, line.user)
    if not ceilings:
        return demand
    if len(demand.roles) > 1:
        return None if exceeded(state, line.queue, line.user, line.amounts, changes) else demand
    options = []
    for need in demand.roles[0]:
        each = need.amounts(1)
        allowed = [
            (most - held(state, account, resource, changes)) // each[resource]
            for account, ceiling in ceilings
            for resource, most in ceiling.items()
            if each.get(resource)
        ]
        if (replicas := min([need.replicas, *allowed])) >= need.least:
            options.append(need.times(replicas))
    return replace(demand, roles=[options]) if options else None


def entitlements(state: State, line: Line, changes: Accounts) -> list[bool]:
    """For each queue from the top down to its own: whether its guarantee covers the job.

    It must cover the most that the job could take, or the job would start by reclaiming and be
    reclaimed in turn.
    """
    guarantees = {name: state.queues.quota(name, "guarantee") for name in lineage(line.queue)}
    wanted = line.most if any(guarantees.values()) else {}
    return [
        any(wanted.get(resource) for resource in guarantee)
        and all(
            held(state, name, resource, changes) + wanted.get(resource, 0) <= amount
            for resource, amount in guarantee.items()
        )
        for name, guarantee in guarantees.items()
    ]
