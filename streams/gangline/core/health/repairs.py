"""Repair a node's devices with no person in the loop: make way, reset or reboot, and judge.

A node has one repair at a time. Every wait here has a time-out, and every retry a cap.
"""

from msgspec.structs import replace

from gangline.core.health.faults import (
    PERSISTS_MS,
    RETRY_DELAY_MS,
    dismiss,
    holders,
    judge_again,
    repair_budget_ms,
)
from gangline.core.health.strike import pause, strike
from gangline.core.health.verdicts import isolated
from gangline.core.records import ABANDONED, STOPPING, Fault, Node, Replica
from gangline.core.state import State
from gangline.core.turn import Turn
from gangline.model import events as e
from gangline.model.commands import Repair
from gangline.model.jobs import Cause
from gangline.model.levels import IN_PLACE, NEEDS_A_PERSON, Level
from gangline.model.nodes import Heartbeat
from gangline.model.policy import RingStrategy
from gangline.model.requests import Service
from gangline.model.units import plural

# After a reboot, time for a fault that is still there to be reported before any job lands on it.
PROBATION_MS = 30_000


def tend_nodes(turn: Turn) -> None:
    state = turn.state
    for name in list(turn.nodes):
        _tend(turn, state.nodes[name])
    # The cap may have room again for those that it held back, the longest waiting first.
    for name in sorted(state.held_back, key=lambda name: (state.nodes[name].held_back_since, name)):
        if not _cap_allows(state):
            break
        _tend(turn, state.nodes[name])


def absorb_result(turn: Turn, node: Node, heartbeat: Heartbeat, *, rebooted: bool) -> None:
    repair, result = node.repair, heartbeat.repaired
    if repair is None or not repair.ordered:
        return
    if rebooted:
        _conclude(turn, node, None)  # a reboot resets every device too
        if repair.order.reboot:
            watched = e.RepairState(repair.order, False, turn.now + PROBATION_MS, False, True)
            turn.emit(e.RepairChanged(node.name, watched))
    elif result and result.id == repair.order.id and (result.error or not repair.order.reboot):
        _conclude(turn, node, result.error)


def reset_by_hand(turn: Turn, node: Node, device: int) -> str | None:
    ring = reset_ring(turn.state, node, device)
    if not any(fault.blocks and fault.tally.device == device for fault in node.faults.values()):
        return f"{node.name} device {device} has no fault to clear"
    if node.repair and node.repair.ordered:
        return f"{node.name} is being repaired already"
    if _live_on(node, ring):
        return f"{node.name} device {device}, or another of its ring, is still in use"
    _begin(turn, node, ring, reboot=False, by_hand=True)
    turn.nodes[node.name] = None
    return None


def release(turn: Turn, node: Node, device: int | None, user: str) -> None:
    """An operator vouches for a device, or for the whole node."""
    for fault in list(node.faults.values()):
        if device in (None, fault.tally.device):
            dismiss(turn, node, fault, forgive=True)
    turn.emit(e.NodeReleased(node.name, device))
    turn.emit(
        e.NodeNoted(
            node.name, f"{'it' if device is None else f'device {device}'} was released by {user}"
        )
    )
    turn.nodes[node.name] = None


def reset_ring(state: State, node: Node, device: int) -> list[int]:
    """The devices that are reset together with this one, which comes first."""
    catalogue, offer = state.capacity.catalogue, node.registration
    size = 1
    if name := catalogue.product_of(offer):
        board = next((each.board.lower() for each in offer.devices if each.index == device), "")
        size = catalogue.products[name].reset_by_board.get(board, catalogue.products[name].reset)
    others = [each.index for each in offer.devices if each.index // size == device // size]
    return [device, *(index for index in others if index != device)]


def _tend(turn: Turn, node: Node) -> None:
    if any(
        (fault.verdict.recheck_at or turn.now + 1) <= turn.now for fault in node.faults.values()
    ):
        judge_again(turn, node)
    if node.repair and node.repair.on_probation:
        if turn.now < node.repair.deadline:
            return
        turn.emit(e.RepairChanged(node.name, None))
    if (repair := node.repair) and repair.ordered and turn.now >= repair.deadline:
        _conclude(turn, node, "it timed out")
    if not (node.repair and (node.repair.ordered or node.repair.by_hand)):
        _choose_repair(turn, node)
    if node.repair and not node.repair.ordered:
        _make_way(turn, node, node.repair)
    # Jobs that are paused here may be able to go on.
    for replica in node.replicas.values():
        if replica.phase is not ABANDONED and turn.state.jobs[replica.job].attempts[-1].pause:
            turn.jobs[replica.job] = None


def _choose_repair(turn: Turn, node: Node) -> None:
    """The strongest remedy that any of its faults calls for."""
    wanted, waits = None, []
    for fault in sorted(node.faults.values(), key=lambda each: each.tally.key):
        if (remedy := _remedy(node, fault)) is None:
            continue
        reboot, due = remedy
        if due > turn.now:
            waits.append(due)
        elif not _gives_up(turn, node, fault, reboot) and (wanted is None or reboot > wanted[0]):
            wanted = (
                reboot,
                [] if reboot else reset_ring(turn.state, node, fault.tally.device or 0),
            )
    current = node.repair and (node.repair.order.reboot, node.repair.order.devices)
    held_back = bool(wanted and not current and not _cap_allows(turn.state))
    if wanted is None or held_back:
        if current:
            turn.emit(e.RepairChanged(node.name, None))
    elif wanted != current:
        _begin(turn, node, wanted[1], reboot=wanted[0], by_hand=False)
    since = (
        (turn.now if node.held_back_since is None else node.held_back_since) if held_back else None
    )
    if (since, wake := min(waits, default=None)) != (node.held_back_since, node.tend_at):
        turn.emit(e.RepairDeferred(node.name, since, wake))


def _remedy(node: Node, fault: Fault) -> tuple[bool, int] | None:
    """Whether it takes a reboot, and from when; None if nothing here can or should repair it."""
    verdict, offer = fault.verdict, node.registration
    levels = set(verdict.levels)
    present = node.presence is e.Presence.ALIVE and node.service is not Service.DECOMMISSIONED
    if (
        verdict.link
        or verdict.since is None
        or levels & NEEDS_A_PERSON
        or not present
        or node.isolation
    ):
        return None
    last = node.repairs[-1] if node.repairs else None
    earliest = last.time + RETRY_DELAY_MS if last and last.error else 0
    if Level.REBOOT in levels and offer.can_reboot:
        return True, earliest
    # Where a reboot is not allowed, a reset is the best that can be tried.
    if levels.isdisjoint({Level.RESTART, Level.FREE_RESTART, Level.REBOOT}):
        if not levels & IN_PLACE:
            return None
        earliest = max(earliest, verdict.since + PERSISTS_MS + 1)
    if fault.tally.device is None:
        return (True, earliest) if offer.can_reboot else None
    return (False, earliest) if offer.can_reset else None


def _gives_up(turn: Turn, node: Node, fault: Fault, reboot: bool) -> bool:
    policy, tally = turn.state.pool.policy, fault.tally
    window = turn.now - policy.repair_window_ms
    tries = sum(
        past.time >= window and past.reboot == reboot and (reboot or tally.device in past.devices)
        for past in node.repairs
    )
    if tries < (policy.most_reboots if reboot else policy.most_resets):
        return False
    # A fault that no repair could shift is over when its reporter says so. One that kept coming
    # back would only come back again, so that stays out until a person releases it.
    came_back = tally.cleared and sum(time >= window for time in fault.verdict.incidents) > 1
    stubborn = tally.ongoing and not came_back
    why = f"{plural(tries, 'reboot' if reboot else 'reset')} did not cure {tally.code}"
    turn.emit(
        e.FaultChanged(node.name, tally, isolated(fault.verdict, why, 0 if stubborn else None))
    )
    turn.emit(e.NodeNoted(node.name, f"{tally.label} is isolated: {why}"))
    strike(
        turn, holders(node, tally.device), Cause.FAULT, f"{tally.label} of {node.name} is isolated"
    )
    return True


def _cap_allows(state: State) -> bool:
    return 100 * len(state.in_repair) < state.pool.policy.repair_percent * len(state.nodes)


def _begin(turn: Turn, node: Node, ring: list[int], *, reboot: bool, by_hand: bool) -> None:
    order = Repair(f"{turn.state.pool.step}.{len(turn.events)}", reboot, ring)
    deadline = turn.now + turn.state.pool.policy.idle_timeout_ms
    turn.emit(e.RepairChanged(node.name, e.RepairState(order, False, deadline, by_hand)))


def _make_way(turn: Turn, node: Node, repair: e.RepairState) -> None:
    policy, order = turn.state.pool.policy, repair.order
    live = _live_on(node, None if order.reboot else order.devices)
    if not live:
        timeout = policy.reboot_timeout_ms if order.reboot else policy.faults.reset_timeout_ms
        turn.emit(
            e.RepairChanged(node.name, replace(repair, ordered=True, deadline=turn.now + timeout))
        )
        return
    wanted = [replica for replica in live if replica.phase < STOPPING]
    urgent = any(
        fault.evicts and fault.tally.device in order.devices for fault in node.faults.values()
    )
    if urgent and policy.ring_strategy is RingStrategy.RING:
        detail = f"{node.name} is resetting the ring of device {order.devices[0]}"
        pause(turn, node, wanted, detail, repair_budget_ms(policy))
    if turn.now >= repair.deadline:
        strike(
            turn,
            wanted,
            Cause.DRAINED,
            f"{node.name} must be {'rebooted' if order.reboot else 'reset'}",
        )
        if wanted:
            turn.emit(
                e.RepairChanged(
                    node.name,
                    replace(repair, deadline=turn.now + policy.faults.reset_timeout_ms + 1),
                )
            )
        else:
            _conclude(turn, node, "a replica would not stop")
            _choose_repair(turn, node)


def _conclude(turn: Turn, node: Node, error: str | None) -> None:
    assert node.repair
    order, by_hand = node.repair.order, node.repair.by_hand
    turn.emit(e.RepairEnded(node.name, error))
    what = (
        "a reboot"
        if order.reboot
        else f"a reset of devices {', '.join(map(str, sorted(order.devices)))}"
    )
    turn.emit(e.NodeNoted(node.name, f"{what} failed: {error}" if error else f"{what} was done"))
    turn.nodes[node.name] = None
    for fault in [] if error else list(node.faults.values()):
        covered = order.reboot or fault.tally.device in order.devices
        curable = by_hand or not (fault.verdict.link or NEEDS_A_PERSON & set(fault.verdict.levels))
        if covered and curable and fault.blocks:
            dismiss(turn, node, fault, forgive=False)


def _live_on(node: Node, devices: list[int] | None) -> list[Replica]:
    return [
        replica
        for replica in node.replicas.values()
        if (replica.phase <= STOPPING or replica.phase is ABANDONED)
        and (devices is None or not set(devices).isdisjoint(replica.devices))
    ]
