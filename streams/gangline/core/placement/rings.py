"""Choose whole devices inside a node whose product has rings."""

from gangline.model.products import Product, Span
from gangline.model.shapes import WHOLE


def is_legal(product: Product, count: int, *, alone: bool) -> bool:
    """`alone` says that the job has no other replica with devices."""
    counts = product.counts if alone or not product.gang_counts else product.gang_counts
    return not counts or count in counts


def pick_in_rings(
    product: Product, cards: list[int], count: int, *, alone: bool, within_ring: bool
) -> tuple[int, list[int]] | None:
    """How far down the preference order the choice is, and the devices' indexes."""
    if not is_legal(product, count, alone=alone):
        return None
    size = product.ring
    rings = [
        [index for index in range(first, min(first + size, len(cards))) if cards[index] == WHOLE]
        for first in range(0, len(cards), size)
    ]
    if count <= size and (found := _in_one_ring(product, rings, count)):
        return found
    if within_ring or (count <= size and product.span is not Span.ANY):
        return None
    if product.span is Span.EVEN:
        chosen = _evenly(rings, count, size, paired=alone)
    else:
        # A stable sort, so of the rings that have most free the lowest come first.
        fullest = sorted(rings, key=len, reverse=True)
        if product.span is Span.WHOLE and sum(len(ring) == size for ring in rings) < count // size:
            return None
        chosen = [index for ring in fullest for index in ring][:count]
    return (size, sorted(chosen)) if len(chosen) == count else None


def _in_one_ring(
    product: Product, rings: list[list[int]], count: int
) -> tuple[int, list[int]] | None:
    order = next((each.free for each in product.order if each.devices == count), None)
    ranked = [
        (len(ring) - count if order is None else order.index(len(ring)), ring[:count])
        for ring in rings
        if len(ring) >= count and (order is None or len(ring) in order)
    ]
    return min(ranked, default=None)


def _evenly(rings: list[list[int]], count: int, size: int, *, paired: bool) -> list[int]:
    if paired:
        places = set(range(size)).intersection(
            *({index % size for index in ring} for ring in rings)
        )
        rings = [[index for index in ring if index % size in places] for ring in rings]
    return [index for ring in rings for index in ring[: count // len(rings)]]
