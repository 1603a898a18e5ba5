"""Events about the pool as a whole."""

from gangline.core.folding.rules import rule
from gangline.core.placement.index import Capacity
from gangline.core.records import Answer, Gap
from gangline.core.state import State
from gangline.model import events as e

GAPS_KEPT = 8


@rule
def _request_answered(state: State, event: e.RequestAnswered) -> None:
    state.answers[event.request] = Answer(state.pool.time, event.job, event.refusal)
    if state.changes:
        state.changes.answers.add(event.request)


@rule
def _input_ignored(state: State, event: e.InputIgnored) -> None:
    """It is journalled only so that the input is never read again."""


@rule
def _policy_changed(state: State, event: e.PolicyChanged) -> None:
    # Of the whole policy, only the products bear on a node's room.
    if list(event.policy.products.items()) != list(state.pool.policy.products.items()):
        state.capacity = Capacity(state.nodes, event.policy)
    state.pool.policy = event.policy
    state.index_for_policy()
    state.timers.stale_jobs.update(state.jobs)


@rule
def _token_changed(state: State, event: e.TokenChanged) -> None:
    if event.grant:
        state.tokens[event.id] = event.grant
    else:
        del state.tokens[event.id]
    if state.changes:
        state.changes.tokens.add(event.id)


@rule
def _outage_changed(state: State, event: e.OutageChanged) -> None:
    if event.suspected:
        state.pool.outage_since = event.as_of
    else:
        state.pool.outage_since, state.pool.outage_ended = None, event.as_of


@rule
def _gap_noticed(state: State, event: e.GapNoticed) -> None:
    state.pool.gaps = [*state.pool.gaps, Gap(event.part, event.start, event.end)][-GAPS_KEPT:]


@rule
def _pool_restored(state: State, event: e.PoolRestored) -> None:
    state.pool.submissions += event.skip
    state.pool.bookings += event.skip
    state.pool.era = event.era


@rule
def _commands_issued(state: State, event: e.CommandsIssued) -> None:
    for name in event.nodes:
        state.edit_node(name).sequence += 1
