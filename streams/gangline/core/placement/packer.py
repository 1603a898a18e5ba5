"""How many replicas fit in a room, on which devices, and how good a choice that is."""

from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import takewhile

from gangline.core.placement.demand import Need
from gangline.core.placement.index import Bucket, Capacity, Ranked, Ranking, RoomIndex, Score
from gangline.core.placement.rings import pick_in_rings
from gangline.core.placement.room import Kind, Room, tidy
from gangline.core.placement.stranding import Stranding
from gangline.core.records import Mix
from gangline.model.policy import Packing
from gangline.model.queues import lineage
from gangline.model.shapes import HOST, WHOLE

NO_FIT = (0, (0.0, 0, 0))
_AILING = 1e9  # more than any packing can gain
MOST_FITS_KEPT = 512


def kind_objection(need: Need, kind: Kind) -> str | None:
    if need.models and not (kind.models and all(model in need.models for model in kind.models)):
        return "of another device model"
    if need.cores and kind.cores != need.cores:
        return "unable to give that virtual NPU"
    rules = need.rules
    if kind.dedicated and not (
        rules and {*rules.dedicated, *rules.tolerate} >= set(kind.dedicated)
    ):
        return "dedicated to other work"
    if rules and rules.dedicated and not set(kind.dedicated) >= set(rules.dedicated):
        return "not dedicated to it"
    if kind.queues and set(kind.queues).isdisjoint(lineage(need.queue)):
        return "not open to its queue"
    if kind.production_only and not need.production:
        return "for production only"
    return "ailing" if kind.ailing and need.wary else None


class Packer:
    """Good for one policy, mix and set of nodes. What it keeps in buckets sways nothing."""

    def __init__(self, packing: Packing, mix: Mix, capacity: Capacity) -> None:
        self.packing, self.mix, self.generation = packing, mix, capacity.generation
        self.products = capacity.catalogue.products
        self._stranding = Stranding(mix) if packing is Packing.LEAST_STRANDED else None
        rooms = [bucket.room for bucket in capacity.installed.with_devices(0)]
        self.largest = [
            max((room.size[part] for room in rooms), default=0) or 1 for part in range(3)
        ]

    def fit(self, need: Need, bucket: Bucket) -> tuple[int, Score]:
        """How many replicas, up to all, and a score: the lower the better."""
        return NO_FIT if kind_objection(need, bucket.room.kind) else self._fit_size(need, bucket)

    def ranked(self, need: Need, index: RoomIndex) -> Iterator[Ranked]:
        """The buckets that fit, best first. Some may have no nodes left."""
        allowed: dict[Kind, bool] = {}
        for entry in self._ranked_by_size(need, index):
            if (kind := entry[1].kind) not in allowed:
                allowed[kind] = not kind_objection(need, kind)
            if allowed[kind]:
                yield entry

    def _fit_size(self, need: Need, bucket: Bucket) -> tuple[int, Score]:
        if bucket.packer is not self or len(bucket.fits) > MOST_FITS_KEPT:
            bucket.packer, bucket.fits = self, {}
            bucket.waste = self._stranding.waste(bucket.room) if self._stranding else 0.0
        if (known := bucket.fits.get(need.size_key)) is None:
            known = bucket.fits[need.size_key] = self._fit(need, bucket)
        return known

    def _ranked_by_size(self, need: Need, index: RoomIndex) -> list[Ranked]:
        ranking, serials = index.rankings.get(need.size_key), index.serials
        if not ranking or ranking.packer is not self or index.made - ranking.made > len(serials):
            entries = sorted(self._entries(need, index, index.with_devices(need.size[0])))
            if len(index.rankings) > MOST_FITS_KEPT:
                index.rankings.clear()
            index.rankings[need.size_key] = Ranking(self, index.made, entries)
            return entries
        entries, known, ranking.made = ranking.entries, ranking.made, index.made
        if len(entries) > 2 * len(serials):
            entries[:] = [each for each in entries if each[-1]]
        while entries and not entries[0][-1]:
            del entries[0]
        if known < index.made:
            new = takewhile(lambda bucket: serials[bucket] > known, reversed(serials))
            for entry in self._entries(need, index, new):
                insort(entries, entry)
        return entries

    def _entries(self, need: Need, index: RoomIndex, buckets: Iterable[Bucket]) -> Iterator[Ranked]:
        least = need.devices * need.share
        for bucket in buckets:
            if bucket.room.devices >= least and (found := self._fit_size(need, bucket))[0]:
                yield found[1], bucket.room, index.serials[bucket], found[0], bucket.names

    def after(self, need: Need, room: Room, count: int) -> Room:
        cards = list(room.cards)
        self.take(need, room.kind, cards, count)
        return _less(need, room, count, cards)

    def take(
        self, need: Need, kind: Kind, cards: list[int], most: int
    ) -> tuple[int, int, list[int]]:
        """Take devices out of `cards` for up to so many replicas.

        Returns for how many, how far down its product's preferences the first was, and the devices.
        """
        if not need.devices:
            return most, 0, []
        if kind.unlinked and not need.alone:
            hidden = {index: cards[index] for index in kind.unlinked if index < len(cards)}
            cards[:] = [0 if index in hidden else free for index, free in enumerate(cards)]
            found = self.take(need, kind._replace(unlinked=()), cards, most)
            cards[:] = [hidden.get(index, free) for index, free in enumerate(cards)]
            return found
        if need.share < WHOLE:
            taken = self._take_shares(need.share, cards, most)
            return len(taken), 0, taken
        if kind.product:
            return self._take_in_rings(need, kind, cards, most)
        whole = [index for index, free in enumerate(cards) if free == WHOLE]
        count = min(most, len(whole) // need.devices)
        for index in (taken := whole[: count * need.devices]):
            cards[index] = 0
        return count, 0, taken

    def _take_shares(self, share: int, cards: list[int], most: int) -> list[int]:
        loss = self._stranding.loss if self._stranding else _NO_LOSS
        taken: list[int] = []
        while len(taken) < most:
            options = [
                (loss[free - share] - loss[free], free, index)
                for index, free in enumerate(cards)
                if free >= share
            ]
            if not options:
                break
            taken.append(min(options)[2])
            cards[taken[-1]] -= share
        return taken

    def _take_in_rings(
        self, need: Need, kind: Kind, cards: list[int], most: int
    ) -> tuple[int, int, list[int]]:
        product, within = self.products[kind.product], bool(need.rules and need.rules.within_ring)
        picks: list[tuple[int, list[int]]] = []
        while len(picks) < most and (
            pick := pick_in_rings(
                product, cards, need.devices, alone=need.alone, within_ring=within
            )
        ):
            picks.append(pick)
            for index in pick[1]:
                cards[index] = 0
        return (
            len(picks),
            picks[0][0] if picks else 0,
            [index for _, each in picks for index in each],
        )

    def _fit(self, need: Need, bucket: Bucket) -> tuple[int, Score]:
        room = bucket.room
        if not (most := _most_beside_devices(need, room)):
            return NO_FIT
        cards = list(room.cards)
        count, preference, _ = self.take(need, room.kind, cards, most)
        if not count:
            return NO_FIT
        if room.kind.product and need.devices and need.share == WHOLE:
            return count, (_AILING * room.kind.ailing, -room.kind.healthy, preference)
        left = _less(need, room, count, cards)
        if self._stranding:
            cost = round((self._stranding.waste(left) - bucket.waste) / count, 3)
        else:
            cost = left.devices / self.largest[0] + left.cpu_milli / self.largest[1]
        return count, (cost + _AILING * room.kind.ailing, 0, 0)


_NO_LOSS = [0.0] * (WHOLE + 1)


def _most_beside_devices(need: Need, room: Room) -> int:
    most = min(need.replicas, room.replicas)
    if need.cpu_milli:
        most = min(most, room.cpu_milli // need.cpu_milli)
    if need.memory_mib:
        most = min(most, room.memory_mib // need.memory_mib)
    if need.resources:
        free = dict(room.resources)
        most = min(
            [most, *(free.get(name, 0) // each for name, each in need.resources.items() if each)]
        )
    if rules := need.rules:
        most = min(most, rules.max_per.get(HOST, most))
        if locks := rules.locks:
            most = min(most, 1) if set(room.locks).isdisjoint(locks) else 0
    return most


def _less(need: Need, room: Room, count: int, cards: list[int]) -> Room:
    resources, locks = room.resources, room.locks
    if need.resources:
        resources = tuple(
            (name, free - count * need.resources.get(name, 0)) for name, free in resources
        )
    if need.rules and need.rules.locks:
        locks = tuple(sorted([*locks, *need.rules.locks]))
    return Room(
        sum(cards),
        room.cpu_milli - count * need.cpu_milli,
        room.memory_mib - count * need.memory_mib,
        room.replicas - count,
        tidy(cards, room.kind),
        resources,
        locks,
        room.kind,
    )
