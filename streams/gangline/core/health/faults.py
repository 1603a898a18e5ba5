"""Keep each fault's verdict up to date, and act on the jobs that it touches."""

from msgspec.structs import replace

from gangline.core.health.risk import raise_risk
from gangline.core.health.strike import pause, strike
from gangline.core.health.verdicts import base_level, judge
from gangline.core.records import Fault, Node, Replica
from gangline.core.turn import Turn
from gangline.model.events import FaultChanged, FaultForgotten, NodeNoted
from gangline.model.faults import FaultTally, Verdict
from gangline.model.jobs import Cause
from gangline.model.levels import BLOCKS, EVICTS, IN_PLACE, Level
from gangline.model.policy import Policy, RingStrategy

# A fault that might clear by itself gets this long before it is reset.
PERSISTS_MS = 60_000
RETRY_DELAY_MS = 10_000


def absorb_faults(turn: Turn, node: Node, tallies: list[FaultTally]) -> None:
    for key in sorted(node.faults.keys() - {tally.key for tally in tallies}):
        if not node.faults[key].verdict.escalated:
            turn.emit(FaultForgotten(node.name, key))
    for tally in tallies:
        known = node.faults.get(tally.key)
        if known is None or known.tally != tally:
            _judge(turn, node, known, tally)


def judge_again(turn: Turn, node: Node) -> None:
    """After time has passed, or the policy has changed."""
    for fault in list(node.faults.values()):
        _judge(turn, node, fault, fault.tally)


def dismiss(turn: Turn, node: Node, fault: Fault, *, forgive: bool) -> None:
    """Its occurrences so far are dealt with. To `forgive` also ends its isolation and record."""
    verdict = Verdict(cleared_at=turn.now) if forgive else fault.verdict
    verdict = replace(verdict, dismissed=fault.tally.count)
    verdict, _ = judge(turn.state.pool.policy, fault.tally, fault.tally, verdict, turn.now)
    _record(turn, node, fault, fault.tally, verdict)


def holders(node: Node, device: int | None) -> list[Replica]:
    return [each for each in node.replicas.values() if device is None or device in each.devices]


def _judge(turn: Turn, node: Node, known: Fault | None, tally: FaultTally) -> None:
    policy, old = turn.state.pool.policy, known.verdict if known else Verdict()
    if known and tally.count < known.tally.count:
        # The monitor dropped it and began to count again.
        known, old = None, replace(old, dismissed=0)
    verdict, striking = judge(policy, known.tally if known else None, tally, old, turn.now)
    _record(turn, node, known, tally, verdict)
    if verdict.link:
        striking &= {Level.MANUALLY_SEPARATE}
    if not striking & EVICTS:
        return
    place = node.name if tally.device is None else f"{node.name} device {tally.device}"
    struck = holders(node, tally.device)
    in_place = striking & EVICTS <= IN_PLACE
    resets = striking & EVICTS <= IN_PLACE | {Level.RESTART} and node.registration.can_reset
    if resets and tally.device is not None and policy.ring_strategy is not RingStrategy.NEVER:
        pause(turn, node, struck, f"{tally.code} on {place}", repair_budget_ms(policy))
    elif in_place:
        pause(turn, node, struck, f"{tally.code} on {place}", policy.faults.self_heal_ms)
    else:
        strike(turn, struck, Cause.FAULT, f"{tally.code} on {place}")


def _record(
    turn: Turn, node: Node, known: Fault | None, tally: FaultTally, verdict: Verdict
) -> None:
    if known and (known.tally, known.verdict) == (tally, verdict):
        return
    old = known.verdict if known else Verdict()
    turn.emit(FaultChanged(node.name, tally, verdict))
    turn.nodes[node.name] = None
    was, now = (not BLOCKS.isdisjoint(each.levels) for each in (old, verdict))
    if (
        verdict.incidents[-1:] != old.incidents[-1:]
        and verdict.incidents
        and base_level(turn.state.pool.policy.faults, tally) is not Level.NOT_HANDLE
    ):
        turn.emit(NodeNoted(node.name, tally.label))
    if verdict.escalated and verdict.escalated is not old.escalated:
        turn.emit(
            NodeNoted(
                node.name, f"{tally.label} is now {verdict.escalated}: {verdict.why_escalated}"
            )
        )
    if was != now:
        # Repeats follow the repair, so a long outage must not use the risk up.
        raise_risk(turn, node, again=was)


def repair_budget_ms(policy: Policy) -> int:
    """The longest that a paused job waits for its ring."""
    return PERSISTS_MS + policy.most_resets * (policy.faults.reset_timeout_ms + RETRY_DELAY_MS)
