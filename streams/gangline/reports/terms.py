"""Gangline's quantities and rules in Hippo's units and spelling."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gangline.core.records import Replica
from gangline.model.hippo import CPU_MILLI, DEVICE_LABEL, DISK_PREFIX, TOLERATION
from gangline.model.shapes import Amounts, Labels
from gangline.reports.columns import Number


class Stamp(NamedTuple):
    cluster_id: str
    update_at: float


def _in_units(amount: int, unit: int) -> Number:
    return amount / unit if amount % unit else amount // unit


def cpu(milli: int) -> Number:
    return _in_units(milli, CPU_MILLI)


def disk_bytes(amounts: Amounts) -> int:
    return sum(n for name, n in amounts.items() if name == "disk" or name.startswith(DISK_PREFIX))


def mib(size: int) -> Number:
    return round(_in_units(size, 2**20), 3)


def joined(names: Iterable[str]) -> str:
    return ";".join(names)


def texts(labels: Labels, dedicated: list[str]) -> str:
    """A label of something that a node is dedicated to is part of its `exclude_text`."""
    given = [key for key in labels if key != DEVICE_LABEL and not key.startswith("gangline.")]
    return joined(_spelled(key, labels) for key in given if key not in dedicated)


def exclude_texts(labels: Labels, dedicated: list[str], tolerated: Iterable[str] = ()) -> str:
    tolerations = [TOLERATION + key for key in tolerated]
    return joined([_spelled(key, labels) for key in dedicated] + tolerations)


def exclusive_names(replica: Replica) -> list[str]:
    """Hippo counts a slot's FPGA among them."""
    amounts, locks = replica.extras or ({}, [])
    return [*locks, "fpga"] if amounts.get("fpga") else locks


def _spelled(key: str, labels: Mapping[str, list[str]]) -> str:
    values = labels.get(key)
    return f"{key}={'/'.join(values)}" if values and values != [key] else key
