"""What a node registers as."""

import msgspec

from gangline.agent.devices.inventory import Inventory
from gangline.model.base import Refused
from gangline.model.nodes import Device, Registration


def with_devices(
    offer: Registration, found: Inventory, model: str | None, npu_cores: int
) -> Registration:
    """The operator's `model` and labels come before what the devices say."""
    # A lost device cannot say what it is, and the first one's model names the node's product.
    usual = next((chip.model for chip in found.chips if chip.model), "")
    devices = [
        Device(n, model or chip.model or usual, npu_cores, chip.board, chip.address, chip.super_id)
        for n, chip in enumerate(found.chips)
    ]
    whole = msgspec.structs.replace(offer, devices=devices, labels=found.labels() | offer.labels)
    try:
        return msgspec.convert(msgspec.to_builtins(whole), Registration)
    except msgspec.ValidationError as error:
        raise Refused(f"the monitor would refuse this node: {error}") from error
