"""A job's replicas by rank, with counts so that one exit never needs a look at the rest."""

from gangline.core.records import RUNNING, SENT, STARTING, STOPPING, Phase, Replica

_PHASES = len(Phase)


class Gang:
    __slots__ = ("count", "ranks")

    def __init__(self) -> None:
        self.ranks: dict[int, Replica] = {}
        self.count = [0] * _PHASES

    def add(self, replica: Replica) -> None:
        self.ranks[replica.rank] = replica
        self.count[replica.phase] += 1

    def remove(self, replica: Replica) -> None:
        del self.ranks[replica.rank]
        self.count[replica.phase] -= 1

    def move(self, replica: Replica, phase: Phase) -> None:
        self.count[replica.phase] -= 1
        self.count[phase] += 1
        replica.phase = phase

    def in_order(self) -> list[Replica]:
        return [self.ranks[rank] for rank in sorted(self.ranks)]

    @property
    def unstarted(self) -> int:
        return self.count[SENT] + self.count[STARTING]

    @property
    def wanted(self) -> int:
        """Replicas that are meant to run."""
        return self.count[SENT] + self.count[STARTING] + self.count[RUNNING]

    @property
    def stopping(self) -> int:
        return self.count[STOPPING]
