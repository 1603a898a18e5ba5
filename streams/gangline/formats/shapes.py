"""The keys that give a replica's size and the nodes that it may use."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from gangline.formats import fields as f
from gangline.model import limits
from gangline.model.node_ranges import expand_nodes
from gangline.model.shapes import WHOLE, Labels, Shape, from_milli
from gangline.model.units import parse_amount, parse_cpu, parse_devices, parse_memory, parse_whole

amounts = f.each_value(f.within(parse_amount, 0, limits.QUANTITY))


def labels(value: object) -> Labels:
    """`{rack: [r1, r2], ssd: }`, or `[rack=r1, ssd]`. With no value, any will do."""
    if isinstance(value, dict):
        return {key: [] if item is None else f.words(item) for key, item in value.items()}
    found: Labels = {}
    for key, given, item in (each.partition("=") for each in f.words(value)):
        found.setdefault(key.strip(), []).extend([item.strip()] if given else [])
    return found


def _node_names(value: object) -> list[str]:
    return expand_nodes(*lists, most=limits.REPLICAS_PER_JOB) if (lists := f.words(value)) else []


_RULES: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("require", "forbid", "prefer", "avoid"), labels),
    **dict.fromkeys(("dedicated", "tolerate", "exclusive"), f.words),
    **dict.fromkeys(("nodes", "exclude_nodes"), _node_names),
    "ports": f.each(parse_whole),
    "max_per": f.each_value(parse_whole),
    "within_ring": f.flag,
}


def take_shape(fields: f.Fields, base: Shape) -> Shape:
    """What is left out is as in `base`."""
    devices, share = base.devices, base.share
    if (milli := fields.take("devices", parse_devices, None)) is not None:
        devices, share = (1, milli) if milli % WHOLE else (milli // WHOLE, WHOLE)
    cores = fields.take("npu_cores", parse_whole, base.npu_cores if milli is None else 0)
    if cores and milli is None:
        devices, share = 0, WHOLE
    take = fields.take
    given = {
        key: rule for key, parse in _RULES.items() if (rule := take(key, parse, None)) is not None
    }
    return Shape(
        devices=devices,
        share=share,
        npu_cores=cores,
        cpu_milli=fields.take("cpu", parse_cpu, base.cpu_milli),
        memory_mib=fields.take("memory", parse_memory, base.memory_mib),
        resources=fields.take("resources", amounts, base.resources),
        models=fields.take("model", f.words, fields.take("models", f.words, base.models)),
        rules=replace(base.rules, **given) if given else base.rules,
    )


def shape_document(shape: Shape, base: Shape) -> dict[str, Any]:
    """The size, and whatever else differs from `base`."""
    rest = {
        "npu_cores": (shape.npu_cores, 0),
        "resources": (shape.resources, base.resources),
        "model": (shape.models, base.models),
    } | {key: (getattr(shape.rules, key), getattr(base.rules, key)) for key in _RULES}
    return {
        "devices": from_milli(shape.devices * shape.share),
        "cpu": from_milli(shape.cpu_milli),
        "memory": f"{shape.memory_mib}Mi",
    } | {key: ours for key, (ours, theirs) in rest.items() if ours != theirs}
