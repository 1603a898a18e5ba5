"""From one code's tally to the levels that are in force: tables, durations and frequencies."""

from msgspec.structs import replace

from gangline.model.faults import FaultTally, Verdict
from gangline.model.levels import (
    BLOCKS,
    CHECK_CODES,
    FATAL_ONLY_IF_SEVERE,
    IN_PLACE,
    NVIDIA_CODES,
    FaultTables,
    Level,
)
from gangline.model.policy import Policy
from gangline.model.units import SECOND, format_duration

# Events of one code that follow each other this closely are one incident.
FLOOD_MS = 5 * SECOND
INCIDENTS_KEPT = 100
MINOR = 1
# A single event at one of these is over once it has been acted on.
_PASSING = IN_PLACE | {Level.NOT_HANDLE, Level.SUB_HEALTH}
_RESTARTS = IN_PLACE | {Level.FREE_RESTART, Level.RESTART, Level.REBOOT}


def base_level(tables: FaultTables, tally: FaultTally) -> Level:
    code, mild = tally.code, tally.severity is not None and tally.severity <= MINOR
    own = [tables.nodes, tables.switches] if tally.device is None else [tables.devices]
    listed = [table[code] for table in own if code in table]
    level = max(listed, key=lambda each: each.gravity, default=None)
    if level is None and not (mild and code in FATAL_ONLY_IF_SEVERE):
        level = NVIDIA_CODES.get(code) or CHECK_CODES.get(code)
    if level is None:
        return Level.NOT_HANDLE if mild or code in tables.links else Level.SEPARATE
    # Resetting a device does nothing for its link.
    return Level.NOT_HANDLE if code in tables.links and level in _RESTARTS else level


def judge(
    policy: Policy, before: FaultTally | None, tally: FaultTally, old: Verdict, now: int
) -> tuple[Verdict, set[Level]]:
    """The new verdict, and the levels that strike now. `before` is `tally` if only time passed."""
    tables, base = policy.faults, base_level(policy.faults, tally)
    occurred = tally.count > max(before.count if before else 0, old.dismissed)
    active = tally.count > max(tally.cleared, old.dismissed) and (
        tally.ongoing or base not in _PASSING
    )
    new = replace(
        old,
        link=tally.device is not None and tally.code in tables.links,
        since=(now if old.since is None else old.since) if active else None,
        cleared_at=now if not active and (occurred or old.since is not None) else old.cleared_at,
    )
    levels, deadlines = {base} if active else set[Level](), list[int]()
    incident = occurred and not _repeats(before, tally, old)
    if rule := next((each for each in tables.duration if tally.code in each.codes), None):
        edge = (
            new.since + rule.fault_ms
            if new.since is not None
            else (new.cleared_at or 0) + rule.recover_ms
        )
        if active != old.lasting:
            if now > edge:
                new = replace(new, lasting=active)
            else:
                deadlines.append(edge + 1)
        incident = new.lasting and not old.lasting
        levels |= {rule.level} if new.lasting else set()
    elif new.lasting:
        new = replace(new, lasting=False)  # its rule has left the policy
    if incident:
        new = _count_incident(
            policy,
            tally,
            replace(new, incidents=[*old.incidents[-INCIDENTS_KEPT:], now]),
            base,
            now,
        )
    if new.escalated and new.lifts_after_ms is not None and not (active or new.lasting):
        lifts = (new.cleared_at or 0) + new.lifts_after_ms
        if now > lifts or not new.lifts_after_ms:
            new = replace(new, escalated=None, why_escalated="", lifts_after_ms=None)
        else:
            deadlines.append(lifts + 1)
    levels |= {new.escalated} if new.escalated else set()
    ordered = sorted(levels, key=lambda level: level.gravity)
    striking = (levels - set(old.levels)) | ({base} if occurred else set())
    return replace(new, levels=ordered, recheck_at=min(deadlines, default=None)), striking


def isolated(verdict: Verdict, why: str, lifts_after_ms: int | None) -> Verdict:
    levels = [level for level in verdict.levels if level is not Level.MANUALLY_SEPARATE]
    return replace(
        verdict,
        levels=[*levels, Level.MANUALLY_SEPARATE],
        escalated=Level.MANUALLY_SEPARATE,
        why_escalated=why,
        lifts_after_ms=lifts_after_ms,
    )


def _repeats(before: FaultTally | None, tally: FaultTally, old: Verdict) -> bool:
    """More of a condition that was neither ended nor repaired, or one more event of a flood."""
    if before is None or before.count <= max(tally.cleared, old.dismissed):
        return False
    return before.ongoing or tally.last_at - before.last_at <= FLOOD_MS


def _count_incident(
    policy: Policy, tally: FaultTally, verdict: Verdict, base: Level, now: int
) -> Verdict:
    if verdict.escalated is Level.MANUALLY_SEPARATE and verdict.lifts_after_ms is None:
        return verdict

    def count(window: int) -> int:
        return sum(
            time >= now - window and time > verdict.counted_from for time in verdict.incidents
        )

    if rule := next((each for each in policy.faults.frequency if tally.code in each.codes), None):
        if count(rule.window_ms) < rule.times:
            return verdict
        why = f"{tally.code} came {rule.times} times in {format_duration(rule.window_ms)}"
        return replace(
            verdict,
            escalated=rule.level,
            why_escalated=why,
            lifts_after_ms=rule.release_ms,
            counted_from=now,
        )
    if base in BLOCKS and (times := count(policy.repair_window_ms)) > policy.most_incidents:
        return isolated(
            verdict,
            f"{tally.code} came {times} times in {format_duration(policy.repair_window_ms)}",
            None,
        )
    return verdict
