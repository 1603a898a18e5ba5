"""How much of a room's device capacity is likely never to be used, given what has been arriving."""

from gangline.core.placement.room import Room
from gangline.core.records import Arrivals, Mix
from gangline.model.jobs import JobSpec
from gangline.model.shapes import WHOLE

# A gap on a device is tried by many later jobs, so even a rare size is likely to find it. It is
# taken to be offered to 2 ** this many of them.
TRIES_LOG2 = 5
# Jobs differ, and those that need little CPU or memory can use what an average one could not.
LIGHTER_THAN_AVERAGE = 0.875
MEMORY_OF_ARRIVALS = 20_000
LONGEST_BETWEEN_MIXES = 2000


def learn(arrivals: Arrivals, spec: JobSpec) -> Mix | None:
    """Count a job in. Now and then returns a new mix: rarely, so that scores can be kept."""
    for role in spec.roles:
        if role.devices:
            arrivals.devices += role.devices * role.share
            arrivals.cpu_milli += role.cpu_milli
            arrivals.memory_mib += role.memory_mib
            if role.share < WHOLE:
                arrivals.shares[role.share] = arrivals.shares.get(role.share, 0) + 1
    arrivals.count += 1
    if arrivals.count < arrivals.next_mix:
        return None
    if arrivals.count > MEMORY_OF_ARRIVALS:
        arrivals.count, arrivals.devices = arrivals.count // 2, arrivals.devices // 2
        arrivals.cpu_milli, arrivals.memory_mib = arrivals.cpu_milli // 2, arrivals.memory_mib // 2
        arrivals.shares = {share: n // 2 for share, n in arrivals.shares.items() if n > 1}
    arrivals.next_mix = arrivals.count + 1 + min(arrivals.count // 4, LONGEST_BETWEEN_MIXES)
    per_device = LIGHTER_THAN_AVERAGE / max(arrivals.devices, 1)
    shares = sorted(arrivals.shares.items())
    return Mix(shares, per_device * arrivals.cpu_milli, per_device * arrivals.memory_mib)


class Stranding:
    """Only sums, products and quotients, which are the same on every machine."""

    def __init__(self, mix: Mix) -> None:
        self._mix = mix
        # For each amount free on one device, how much of that is expected to stay unused.
        self.loss = _expected_leftovers(mix.shares)

    def waste(self, room: Room) -> float:
        mix, loss = self._mix, self.loss
        slivers = sum([loss[free] for free in room.cards])
        fed = usable = room.devices - slivers
        if mix.cpu_milli:
            fed = min(fed, room.cpu_milli / mix.cpu_milli)
        if mix.memory_mib:
            fed = min(fed, room.memory_mib / mix.memory_mib)
        return slivers + usable - fed


def _expected_leftovers(shares: list[tuple[int, int]]) -> list[float]:
    if not shares:
        return _NO_SHARES
    total, loss = sum(count for _, count in shares), [0.0] * (WHOLE + 1)
    for free in range(1, WHOLE):
        fitting = [(share, count) for share, count in shares if share <= free]
        count = sum(count for _, count in fitting)
        unfilled = 1 - count / total
        for _ in range(TRIES_LOG2):
            unfilled *= unfilled
        after = sum(count * loss[free - share] for share, count in fitting) / max(count, 1)
        loss[free] = unfilled * free + (1 - unfilled) * after
    return loss


_NO_SHARES = [*map(float, range(WHOLE)), 0.0]
