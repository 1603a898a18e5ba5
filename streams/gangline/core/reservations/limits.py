"""What a plan may hold: no more than there is, and no more for one user than the terms allow."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gangline.core.placement.index import amounts_of
from gangline.core.reservations.averages import Integral
from gangline.core.reservations.calendar import Booking, Load, Reservation, times
from gangline.core.reservations.draft import Draft
from gangline.core.reservations.loads import rises_of
from gangline.core.reservations.refusal import Objection, Shortfall
from gangline.core.sharing.usage import add
from gangline.core.state import State
from gangline.model.queues import lineage
from gangline.model.reservations import WEEK, Terms
from gangline.model.shapes import Amounts
from gangline.model.units import format_duration
from gangline.model.wording import amount_text


def plan_capacity(state: State, queue: str) -> Amounts:
    """What is in service, but no more than the queue is guaranteed or limited to."""
    capacity = in_service(state)
    for _, quota in _quotas(state, queue):
        capacity |= {name: min(most, capacity.get(name, 0)) for name, most in quota.items()}
    return capacity


def in_service(state: State) -> Amounts:
    total: Amounts = {}
    for bucket in state.capacity.usable.with_devices(0):
        add(total, amounts_of(bucket.room), len(bucket.names))
    return total


def _quotas(state: State, queue: str) -> Iterator[tuple[str, Amounts]]:
    for name in lineage(queue):
        if quota := state.queues.quota(name, "limit") | state.queues.quota(name, "guarantee"):
            yield name, quota


class _Bound(NamedTuple):
    objection: Objection
    wording: str  # what comes before the amount
    most: Amounts
    counts: Callable[[Reservation], bool]


class Limits:
    """Those that bind one reservation."""

    def __init__(self, draft: Draft, reservation: Reservation, terms: Terms) -> None:
        state, queue, user = draft.state, reservation.spec.queue, reservation.user
        self._draft, self._reservation, self._terms = draft, reservation, terms
        self._capacity = plan_capacity(state, queue)

        def within(name: str, owner: str | None = None) -> Callable[[Reservation], bool]:
            return lambda each: owner in (None, each.user) and name in lineage(each.spec.queue)

        # With no queues in the policy any name makes one, so a user's share is of the pool.
        self._is_own = (
            within(queue, user) if state.pool.policy.queues else lambda each: each.user == user
        )
        wanted = {name: 0 for stage in reservation.spec.stages for name in stage.each}
        over, quota = Objection.OVER_COMMIT, Objection.QUOTA
        self._bounds = [_Bound(over, "the pool has", wanted | in_service(state), lambda _: True)]
        for name, most in _quotas(state, queue):
            self._bounds.append(_Bound(over, f"queue {name} has", most, within(name)))
        personal = f"{user} may book"
        if terms.peak_percent < 100:
            peak = {name: _part(most, terms.peak_percent) for name, most in self._capacity.items()}
            self._bounds.append(_Bound(quota, personal, peak, self._is_own))
        for name in lineage(queue):
            if most := state.queues.quota(name, "user_limit"):
                self._bounds.append(_Bound(quota, personal, most, within(name, user)))

    def room(
        self, each: Amounts, wanted: int, start: int, others: list[Booking]
    ) -> tuple[int, Shortfall | None]:
        """For how many replicas beside the others, and what first keeps out the rest."""
        fitting, first = wanted, None
        for bound in self._bounds:
            loads = (other.load for other in others if bound.counts(other.reservation))
            for time, booked in [(start, {}), *rises_of(loads)] if others else [(start, {})]:
                for name in sorted(each.keys() & bound.most.keys()):
                    left = bound.most[name] - booked.get(name, 0)
                    if (short := wanted * each[name] - left) <= 0:
                        continue
                    fitting = max(min(fitting, left // each[name]), 0)
                    if first is None or (first[0] is bound and first[1][2:4] < (name, short)):
                        has = amount_text(name, bound.most[name])
                        taken = amount_text(name, booked.get(name, 0))
                        detail = f"{bound.wording} {has}, with {taken} booked"
                        first = (bound, Shortfall(bound.objection, time, name, short, detail))
        return fitting, first[1] if first else None

    def excess_on_average(self) -> Shortfall | None:
        """Over every sliding window that touches the reservation, as the draft has it."""
        terms, new = self._terms, self._draft[self._reservation.id]
        if terms.average_percent >= terms.peak_percent or not new.slots:
            return None
        window, last = terms.window_ms, new.end
        spans = self._draft.state.calendar.by_user.get(new.user)
        if new.spec.period_ms:
            last = max(last, spans.last_start() if spans else 0) + WEEK + window
        for name in sorted({name for slot in new.slots for name in slot.each}):
            allowed = _part(self._capacity.get(name, 0) * window, terms.average_percent)
            if self._is_plainly_within(new, name, allowed):
                continue
            loads = self._draft.counted(self._loads(new, new.start - window, last + window))
            held = Integral((start, end, each[name]) for start, end, each in loads if name in each)
            most, time = held.fullest(window, new.start - window + 1, last - 1)
            if most > allowed:
                share = f"{terms.average_percent:g}% of the plan on average"
                detail = f"{new.user} may book {share} over any {format_duration(window)}"
                short = -(-(most - allowed) // window)
                return Shortfall(Objection.QUOTA, max(time, new.start), name, short, detail)
        return None

    def _is_plainly_within(self, new: Reservation, resource: str, allowed: int) -> bool:
        calendar, window = self._draft.state.calendar, self._terms.window_ms
        spans, daily = calendar.by_user.get(new.user), calendar.daily.get(new.user)
        if new.spec.period_ms or (spans and spans.recurring):
            return False
        own = sum(
            s.each.get(resource, 0) * s.replicas * min(s.end - s.start, window) for s in new.slots
        )
        before = daily.bound(resource, window, new.start - window, new.end + window) if daily else 0
        return own + before <= allowed

    def _loads(self, new: Reservation, since: int, until: int) -> Iterator[Load]:
        state = self._draft.state
        for each in new.bookings(max(since, self._draft.now), until):
            yield max(each.start, self._draft.now), each.end, each.load[2]
        spans = state.calendar.by_user.get(new.user)
        for start, end, (owner, place) in spans.between(since, until) if spans else ():
            if not self._is_own(other := state.reservations[owner]):
                continue
            if place < 0:
                yield other.spent[place]
                continue
            # Of the version that an update replaces, only what is past stays booked.
            end = min(end, self._draft.now) if owner == new.id else end
            if (start := max(start, other.since)) < end:
                yield start, end, times(other.slots[place].each, other.slots[place].replicas)


def _part(whole: int, percent: float) -> int:
    return whole * round(percent * 10**6) // 10**8
