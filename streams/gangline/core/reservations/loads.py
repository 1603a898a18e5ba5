"""Sums of amounts over time, and what they leave of a room."""

from collections.abc import Collection, Iterable
from operator import itemgetter

from gangline.core.placement.index import amounts_of
from gangline.core.placement.room import Room, tidy
from gangline.core.reservations.calendar import Booking, Load, times
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, Amounts

# As a resource in a load: the whole node, which maintenance takes.
EVERYTHING = ""
# The times at which a sum reaches a new high in any resource, with its highs so far.
Rises = list[tuple[int, Amounts]]


def rises_of(loads: Iterable[Load]) -> Rises:
    changes = []
    for start, end, amounts in loads:
        changes += [(start, 1, amounts), (end, -1, amounts)]
    changes.sort(key=itemgetter(0, 1))
    total: Amounts = {}
    high: Amounts = {}
    rises: dict[int, Amounts] = {}
    for time, sign, amounts in changes:
        for name, amount in amounts.items():
            total[name] = amount = total.get(name, 0) + sign * amount
            if amount > high.get(name, 0):
                rises[time] = high = high | {name: amount}
    return list(rises.items())


def loads_by_node(
    bookings: Iterable[Booking], only: Collection[str] | None = None
) -> dict[str, list[Load]]:
    loads: dict[str, list[Load]] = {}
    for start, _, _, end, _, slot in bookings:
        by_count: dict[int, Load] = {}
        for node, count in slot.nodes.items():
            if only is None or node in only:
                if count not in by_count:
                    by_count[count] = (start, end, times(slot.each, count) or {EVERYTHING: 1})
                loads.setdefault(node, []).append(by_count[count])
    return loads


def with_fair_part(loads: Iterable[Load], whole: Room) -> list[Load]:
    """Devices that were booked with no CPU or memory are of no use without their part of those."""

    def part(amounts: Amounts) -> Amounts:
        if not (whole.devices and (devices := amounts.get(DEVICES))):
            return amounts
        sizes = {CPU: whole.cpu_milli, MEMORY: whole.memory_mib}
        return {name: size * devices // whole.devices for name, size in sizes.items()} | amounts

    return [(start, end, part(amounts)) for start, end, amounts in loads]


def surplus(room: Room, amounts: Amounts) -> Amounts:
    """Of each resource that the amounts name. Only whole devices can be booked."""
    has = amounts_of(room) | {DEVICES: WHOLE * room.cards.count(WHOLE)}
    return {name: has.get(name, 0) - amount for name, amount in amounts.items()}


def clipped(room: Room | None, most: Amounts) -> Room | None:
    """With no more than `most` of each resource that it names."""
    if room is None or EVERYTHING in most:
        return None
    cards, left = [], max(most.get(DEVICES, room.devices), 0)
    for free in room.cards:
        cards.append(min(free, left))
        left -= cards[-1]

    def least(name: str, free: int) -> int:
        return max(min(free, most.get(name, free)), 0)

    return room._replace(
        devices=sum(cards),
        cards=tidy(cards, room.kind),
        cpu_milli=least(CPU, room.cpu_milli),
        memory_mib=least(MEMORY, room.memory_mib),
        resources=tuple((name, least(name, free)) for name, free in room.resources),
    )
