"""A container's `resources`, as the size of a replica."""

import math
import re
from decimal import Decimal

from gangline.formats import fields as f
from gangline.formats.manifests.draft import ASCEND, Pod
from gangline.formats.manifests.parts import Part, Reason

_QUANTITY = re.compile(
    r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2}|[KMGTPE]i|[mkMGTPE])?"
)
_SUFFIXES = {"m": Decimal("0.001"), "k": Decimal(1000)} | {
    prefix + suffix: Decimal(base**power)
    for power, prefix in enumerate("KMGTPE", start=1)
    for suffix, base in [("", 1000), ("i", 1024)]
}
NPU_CORES = f"{ASCEND}npu-core"
_STATIC_SLICE = re.compile(r"huawei\.com/Ascend\w+-(\d{1,3})c\b.*")
_WHOLE_DEVICES = (
    *(f"{ASCEND}{chip}" for chip in ("Ascend910", "Ascend310", "Ascend310P", "npu")),
    *("nvidia.com/gpu", "amd.com/gpu"),
)
_NOT_COUNTED = ("ephemeral-storage", "hugepages-", "rdma/", "vpc.amazonaws.com/efa")


def quantity(value: object) -> Decimal:
    """As Kubernetes reads it: a bare number of memory is bytes, and `m` is a thousandth."""
    if not (match := _QUANTITY.fullmatch(f.word(value))):
        raise ValueError(f"{f.word(value)[:40]!r} is not a quantity such as 8, 500m or 16Gi")
    amount, suffix = match[1], match[2] or ""
    return Decimal(amount) * _SUFFIXES[suffix] if suffix in _SUFFIXES else Decimal(amount + suffix)


def mebibytes(amount: Decimal) -> int:
    return math.ceil(amount / 2**20)


def is_device(resource: str) -> bool:
    return resource in (*_WHOLE_DEVICES, NPU_CORES) or bool(_STATIC_SLICE.fullmatch(resource))


def asks_for_devices(container: Part) -> bool:
    return any(is_device(name) for part in _amounts(container) for name in part.given)


def _amounts(container: Part) -> tuple[Part, Part]:
    resources = container.part("resources", Reason.RESOURCES)
    return resources.part("requests"), resources.part("limits")


def take_resources(pod: Pod) -> None:
    requests, limits = _amounts(pod.container)
    others = {}
    for name in {**requests.given, **limits.given}:
        least, most = requests.take(name, quantity, None), limits.take(name, quantity, None)
        part, amount = (requests, least) if most is None else (limits, most)
        if least is not None and most is not None and least > most:
            requests.refuse(name, "is more than its limit")
        elif not amount:
            continue
        elif name in ("cpu", "memory"):
            if most is None:
                requests.note(
                    name, "is also its limit, since a replica is held to what it is given"
                )
            elif least not in (None, most):
                requests.note(
                    name, "its limit is set aside instead, since nodes are not overbooked"
                )
            _set_cpu_or_memory(pod, part, name, amount)
        elif name.startswith(_NOT_COUNTED):
            part.note(name, "is not counted; a replica uses what its node has")
        elif least not in (None, amount) or amount != int(amount):
            part.refuse(name, "must be a whole number, and the same in requests and limits")
        elif is_device(name):
            _set_devices(pod, requests if requests.has(name) else limits, name, int(amount))
        elif name.startswith(f"{ASCEND}Ascend"):
            part.refuse(name, f"is no known chip; use one of: {', '.join(_WHOLE_DEVICES[:4])}")
        else:
            part.note(name, "only a node whose agent has this as a --resource will do")
            others[name] = int(amount)
    pod.set(resources=others)


def _set_cpu_or_memory(pod: Pod, part: Part, name: str, amount: Decimal) -> None:
    if name == "cpu":
        pod.set(cpu_milli=math.ceil(amount * 1000))
    elif amount < 2**20:
        part.refuse(name, f"is only {amount.normalize():f} bytes; write for example 512Mi or 16Gi")
    else:
        pod.set(memory_mib=mebibytes(amount))


def _set_devices(pod: Pod, part: Part, name: str, count: int) -> None:
    if pod.device_resource:
        part.refuse(name, f"cannot go with {pod.device_resource}")
        return
    pod.device_resource, pod.device_field = name, part.at(name)
    if sliced := _STATIC_SLICE.fullmatch(name):
        if count > 1:
            part.refuse(name, "a pod may have only one virtual NPU")
        pod.set(npu_cores=int(sliced[1]))
    elif name == NPU_CORES:
        pod.set(npu_cores=count)
    else:
        pod.set(devices=count)
