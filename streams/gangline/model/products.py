"""How the devices inside a node are wired. A new product is a new entry in the policy."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from gangline.model import limits
from gangline.model.base import Count, Token, Value

PRODUCT_LABEL = "accelerator-type"

_Size = Annotated[int, Meta(ge=1, le=limits.DEVICES_PER_NODE)]


class Span(StrEnum):
    """How a replica that is larger than a ring lies across rings."""

    WHOLE = "whole"  # on whole rings
    EVEN = "even"  # on equal parts of every ring; alone in its job, on the same places in each
    ANY = "any"  # anywhere, and a smaller one too if no ring has room


class RingOrder(Value, frozen=True):
    """Which ring a replica of one size prefers."""

    devices: Annotated[_Size, "The replica's size."]
    free: Annotated[list[_Size], "Free devices in the ring, best first. Others are not used."]


class Product(Value, frozen=True):
    """A node's product is named by its `accelerator-type` label, or else its device model."""

    ring: Annotated[_Size, "Devices in a ring; consecutive indexes form one."]
    counts: Annotated[list[_Size], "Legal device counts for a replica; empty for any."] = []
    gang_counts: Annotated[
        list[_Size], "If there are any, those for a job of several replicas."
    ] = []
    span: Annotated[Span, "How a replica lies across rings."] = Span.WHOLE
    order: Annotated[list[RingOrder], "For other sizes the tightest ring is best."] = []
    cores: Annotated[Count, "AI cores in a device, unless the node says."] = 0
    aliases: Annotated[list[Token], "Its other names, in which `*` stands for anything."] = []
    reset: Annotated[_Size, "Devices that are reset together; consecutive indexes again."] = 1
    reset_by_board: Annotated[dict[Token, _Size], "Where that depends on the board id."] = {}


_EVEN = list(range(2, 17, 2))
_POWERS = [1, 2, 4, 8]
_INFERENCE_BOARDS = dict.fromkeys(["0x28", "0x29", "0x33", "0x3c"], 1)
_RING_OF_FOUR = [RingOrder(1, [1, 3, 2, 4]), RingOrder(2, [2, 4, 3]), RingOrder(4, [4])]

BUILT_IN = {
    "module": Product(
        4, _POWERS, order=_RING_OF_FOUR, reset=4, aliases=["910", "ascend910", "ascend-910"]
    ),
    "half": Product(4, [1, 2, 4], reset=4, aliases=["chip4-node4"]),
    "card": Product(8, aliases=["chip1-node2", "*card*"]),
    "module-910b-8": Product(
        8, cores=24, aliases=["chip8-node8"], reset=8, reset_by_board=_INFERENCE_BOARDS
    ),
    "module-910b-16": Product(
        8,
        [*range(1, 9), 10, 12, 14, 16],
        span=Span.EVEN,
        cores=24,
        aliases=["chip8-node16"],
        reset=16,
        reset_by_board=_INFERENCE_BOARDS,
    ),
    "module-a3-16": Product(2, [1, *_EVEN], _EVEN, cores=24, aliases=["chip2-node16"], reset=4),
    "module-a3-16-super-pod": Product(
        2, [1, *_EVEN], [16], cores=24, aliases=["chip2-node16-sp"], reset=4
    ),
    "module-a3-8-super-pod": Product(2, [1, 2, 4, 6, 8], [8], cores=24, reset=4),
    "300i": Product(4, span=Span.ANY),
    "300i-duo": Product(2, span=Span.ANY, cores=8, reset=2),
    "310p": Product(1, cores=8, aliases=["ascend310p", "ascend-310p"]),
    "atlas-350": Product(4, span=Span.ANY),
    "atlas-850": Product(8, _POWERS),
    "atlas-850-super-pod": Product(8, _POWERS, [8]),
    "atlas-950": Product(8),
    "atlas-950-super-pod": Product(8, gang_counts=[8]),
}


class Slicing(Value, frozen=True):
    """The virtual NPUs that a device can be cut into."""

    cores: Annotated[int, Meta(ge=1, le=1000), "AI cores in the device."]
    slices: Annotated[
        list[_Size], "Legal sizes below that. Multiples of `cores` are whole devices."
    ]


SLICINGS = [Slicing(8, [1, 2, 4]), Slicing(20, [5, 10]), Slicing(24, [6, 12]), Slicing(25, [6, 12])]
