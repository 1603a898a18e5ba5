"""The nodes that a plan may draw on, and the best of them for one need."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from operator import itemgetter

from msgspec import Struct

from gangline.core.placement.demand import Need
from gangline.core.placement.index import Bucket, Capacity, RoomIndex, Score
from gangline.core.placement.packer import Packer
from gangline.core.placement.room import Room
from gangline.model.policy import Packing
from gangline.model.shapes import HOST, has_label

# What it would cost to put so many replicas on a node. It counts before anything else does.
Price = Callable[[Need, str, int], float]
# For each value of a label: how many replicas fit there, and on how many nodes.
Sizes = dict[str, tuple[int, int]]
_Found = tuple[Score, Room, int, int, Iterable[str]]
_BEST_PACKED = itemgetter(0, 1)


class Favouring(Struct):
    """A price that is below nothing on no nodes but these, so that few need to be asked."""

    price: Price
    nodes: Collection[str]

    def __call__(self, need: Need, name: str, count: int) -> float:
        return self.price(need, name, count)


class Supply:
    """An index, except that some nodes have another room, or none."""

    def __init__(
        self,
        capacity: Capacity,
        packer: Packer,
        index: RoomIndex,
        changes: Mapping[str, Room | None] | None = None,
    ) -> None:
        self.capacity, self.packer, self._index = capacity, packer, index
        self._changes = changes or {}
        self._changed: RoomIndex | None = None

    def but(self, changes: Mapping[str, Room | None]) -> "Supply":
        if not changes:
            return self
        return Supply(self.capacity, self.packer, self._index, {**self._changes, **changes})

    def room(self, name: str) -> Room | None:
        if name in self._changes:
            return self._changes[name]
        return bucket.room if (bucket := self._index.by_name.get(name)) else None

    def bucket(self, name: str) -> Bucket | None:
        if name in self._changes:
            return Bucket(room) if (room := self._changes[name]) else None
        return self._index.by_name.get(name)

    def offers(self, need: Need, only: Iterable[str] | None = None) -> Iterator[tuple[str, int]]:
        """Each node that fits, with how many replicas, best packed first."""
        eligible = self.capacity.eligible(need)
        for _, _, _, count, nodes in self._all(need) if only is None else self._among(need, only):
            for name in nodes:
                if eligible is None or name in eligible:
                    yield name, count

    def by_domain(self, need: Need, level: str, only: Iterable[str] | None = None) -> Sizes:
        """For the domains that have room. The library's loops do the work for each node."""
        eligible, domain_of = self.capacity.eligible(need), self.capacity.domain_of(level)
        by_count: dict[int, list[str]] = defaultdict(list)
        for _, _, _, count, nodes in self._all(need) if only is None else self._among(need, only):
            by_count[count] += nodes if eligible is None else eligible.intersection(nodes)
        sizes: Sizes = {}
        for count, names in by_count.items():
            for value, more in Counter(map(domain_of.get, names)).items():
                if value is not None:
                    replicas, known = sizes.get(value, (0, 0))
                    sizes[value] = replicas + count * more, known + more
        return sizes

    def choose(
        self, need: Need, only: Sequence[str] | None, price: Price | None, present: Iterable[str]
    ) -> list[tuple[str, int]]:
        """As many replicas as fit, up to all. `present` has the node of each that the role has."""
        offers, rules = self._ranked(need, only), need.rules
        if isinstance(price, Favouring) and only is None:
            offers = self._cheapest_first(need, offers, price)
        elif price:
            offers = sorted(offers, key=lambda offer: price(need, *offer))
        caps = _Caps(self.capacity, rules.max_per, present) if rules and rules.max_per else None
        chosen, left = [], need.replicas
        for name, most in offers:
            if count := caps.admit(name, min(most, left)) if caps else min(most, left):
                chosen.append((name, count))
                if not (left := left - count):
                    break
        return chosen

    def _ranked(self, need: Need, only: Iterable[str] | None) -> Iterable[tuple[str, int]]:
        offers: Iterable[tuple[str, int]] = self.offers(need, only)
        if self.packer.packing is Packing.FIRST_FIT:
            offers = sorted(offers)
        if need.rules and (need.rules.prefer or need.rules.avoid):
            offers = sorted(offers, key=lambda offer: -self._liking(need, offer[0]))
        return offers

    def _cheapest_first(
        self, need: Need, offers: Iterable[tuple[str, int]], price: Favouring
    ) -> Iterator[tuple[str, int]]:
        def cost(offer: tuple[str, int]) -> float:
            return price(need, *offer)

        favoured = sorted(self._ranked(need, sorted(price.nodes)), key=cost)
        yield from (offer for offer in favoured if cost(offer) < 0)
        dear = []
        for offer in offers:
            if (asked := cost(offer)) > 0:
                dear.append((asked, offer))
            elif not asked:
                yield offer
        yield from map(itemgetter(1), sorted(dear, key=itemgetter(0)))

    def _all(self, need: Need) -> Iterable[_Found]:
        unchanged, hidden = self.packer.ranked(need, self._index), self._changes.__contains__
        if not self._changes:
            return unchanged
        if self._changed is None:
            self._changed = RoomIndex()
            for name, room in self._changes.items():
                self._changed.put(name, room)
        rest = ((*each[:4], filterfalse(hidden, each[4])) for each in unchanged)
        return heapq.merge(self.packer.ranked(need, self._changed), rest, key=_BEST_PACKED)

    def _among(self, need: Need, only: Iterable[str]) -> list[_Found]:
        found: list[_Found] = [
            (fit[1], bucket.room, 0, fit[0], (name,))
            for name in only
            if (bucket := self.bucket(name)) and (fit := self.packer.fit(need, bucket))[0]
        ]
        return sorted(found, key=_BEST_PACKED)

    def _liking(self, need: Need, name: str) -> int:
        assert need.rules
        labels = self.capacity.nodes[name].registration.labels
        liked = sum(has_label(labels, *each) for each in need.rules.prefer.items())
        return liked - sum(has_label(labels, *each) for each in need.rules.avoid.items())


class _Caps:
    """Counts replicas under each host or label value. Nodes that lack a label share one value."""

    def __init__(self, capacity: Capacity, most: dict[str, int], present: Iterable[str]) -> None:
        self._nodes, self._most = capacity.nodes, most
        self._counts = Counter(place for name in present for place in self._places(name))

    def admit(self, name: str, count: int) -> int:
        places = self._places(name)
        count = max(
            0, min(count, *(self._most[key] - self._counts[key, value] for key, value in places))
        )
        self._counts.update(dict.fromkeys(places, count))
        return count

    def _places(self, name: str) -> list[tuple[str, str | None]]:
        labels = self._nodes[name].registration.labels
        return [(key, name if key == HOST else labels.get(key)) for key in self._most]
