"""The ports that replicas meet on, by address, since several nodes may share a host."""

import zlib
from collections.abc import Collection, Iterable
from functools import cache

from gangline.core.records import Job, Replica
from gangline.model.rendezvous import ports_needed
from gangline.model.shapes import port_lock

# Below the range from which Linux picks the ports of outgoing connections.
FIRST_PORT, PORTS, EPHEMERAL = 20_000, 10_000, 32_768
TRIES = 100


@cache
def all_listen(framework: str | None) -> bool:
    """Else only rank 0 does."""
    return ports_needed(framework, 1) > ports_needed(framework, 0)


class Ports:
    def __init__(self) -> None:
        self._taken: dict[str, dict[int, int]] = {}

    def count(self, replica: Replica, sign: int) -> None:
        if replica.listens:
            address, first, size = replica.listens
            taken = self._taken.setdefault(address, {})
            for port in range(first, first + size):
                if holders := taken.get(port, 0) + sign:
                    taken[port] = holders
                else:
                    del taken[port]

    def are_free(self, ports: range, addresses: Iterable[str], locks: Collection[str] = ()) -> bool:
        if locks and any(port_lock(port) in locks for port in ports):
            return False
        return all(self._taken.get(each, {}).keys().isdisjoint(ports) for each in addresses)

    def draw(self, job: Job, size: int, addresses: Collection[str], locks: Collection[str]) -> int:
        """The first of `size` in a row. Never the last attempt's, whose sockets may linger."""
        last = job.attempts[-1].port if job.attempts else -PORTS
        # Only a simulated host runs thousands of gangs.
        crowded = any(len(self._taken.get(each, ())) > PORTS // 2 for each in addresses)
        choices = max(min(PORTS, EPHEMERAL - FIRST_PORT - size), 1)
        for tries in range(1 if crowded else TRIES):
            seed = f"{job.id}/{job.submitted}/{len(job.attempts)}/{tries}"
            first = FIRST_PORT + zlib.crc32(seed.encode()) % choices
            if abs(first - last) >= size and self.are_free(
                range(first, first + size), addresses, locks
            ):
                break
        return first
