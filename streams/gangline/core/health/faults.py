"""Take faulty devices out of service, and restart what ran on them."""

from gangline.core.health.strike import strike
from gangline.core.records import Node
from gangline.core.turn import Turn
from gangline.model.events import FaultChanged, FaultForgotten
from gangline.model.faults import FaultTally
from gangline.model.jobs import Cause


def absorb_faults(turn: Turn, node: Node, tallies: list[FaultTally]) -> None:
    for key in sorted(node.faults.keys() - {tally.key for tally in tallies}):
        turn.emit(FaultForgotten(node.name, key))
    for tally in tallies:
        known = node.faults.get(tally.key)
        if known and known.tally == tally:
            continue
        fatal = tally.code not in turn.state.pool.policy.harmless_codes
        turn.emit(FaultChanged(node.name, tally, fatal))
        # Counts, not the present condition: a fault that has come and gone still did its harm.
        if fatal and (tally.uncleared or tally.count > (known.tally.count if known else 0)):
            _strike_holders(turn, node, tally)


def judge_faults_again(turn: Turn) -> None:
    """After a change of policy."""
    harmless = turn.state.pool.policy.harmless_codes
    for name in sorted(turn.state.nodes):
        node = turn.state.nodes[name]
        for fault in list(node.faults.values()):
            tally = fault.tally
            # An event that was harmless when it happened is over, and does not turn fatal now.
            if fault.blocks and tally.code in harmless:
                turn.emit(FaultChanged(name, tally, False))
            elif tally.ongoing and not fault.fatal and tally.code not in harmless:
                turn.emit(FaultChanged(name, tally, True))
                _strike_holders(turn, node, tally)


def _strike_holders(turn: Turn, node: Node, tally: FaultTally) -> None:
    whole = tally.device is None
    holders = [each for each in node.replicas.values() if whole or tally.device in each.devices]
    place = node.name if whole else f"{node.name} device {tally.device}"
    strike(turn, holders, Cause.FAULT, f"{tally.code} on {place}")
