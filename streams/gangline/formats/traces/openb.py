"""The node and pod lists of Alibaba's openb trace (cluster-trace-gpu-v2023)."""

from gangline.formats.traces import bounds
from gangline.formats.traces.gangs import NEVER_ENDS, JobRow, Size, gangs
from gangline.formats.traces.names import safe_name
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.tables.header import Header, column_key
from gangline.formats.traces.tables.numbers import parse_count
from gangline.formats.traces.tables.table import Table, Wanted, locate, read_table
from gangline.formats.traces.tables.times import moments, spans
from gangline.model import limits
from gangline.model.shapes import WHOLE
from gangline.model.units import SECOND
from gangline.model.workload import SimNode, Workload

_NODE_NEEDS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_NEEDS = ("name", "cpu_milli", "memory_mib", "num_gpu")
_POD_EXTRAS = ("gpu_milli", "gpu_spec", "creation_time", "scheduled_time", "deletion_time")
_FIELDS = {
    name: Wanted([column_key(name)]) for name in (*_NODE_NEEDS, "model", *_POD_NEEDS, *_POD_EXTRAS)
}


def is_nodes_header(header: Header) -> bool:
    found = locate(header, _FIELDS).keys()
    return len(found & set(_NODE_NEEDS)) >= 3 and "num_gpu" not in found


def is_pods_header(header: Header) -> bool:
    found = locate(header, _FIELDS).keys()
    return "gpu_milli" in found or found >= set(_POD_NEEDS)


def read_nodes(source: Source, options: TraceOptions) -> Workload:
    table = _table(source, _NODE_NEEDS)
    if not 1 <= len(table.lines) <= bounds.NODES:
        source.refuse(f"must list from 1 to {bounds.NODES:,} nodes, not {len(table.lines):,}")
    nodes: dict[str, SimNode] = {}
    for line, text, devices, model, cpu_milli, memory_mib in zip(
        table.lines,
        table.texts("sn"),
        _counts(table, "gpu", most=limits.DEVICES_PER_NODE),
        table.texts("model"),
        _counts(table, "cpu_milli"),
        _counts(table, "memory_mib"),
        strict=True,
    ):
        name = safe_name(text, "node")
        if not text:
            source.problem("has no value", line, table.name_of("sn"))
        elif name in nodes:
            source.problem(f"{quoted(text)} is listed twice", line, table.name_of("sn"))
        nodes[name] = SimNode(name, devices, model[: limits.NAME_LENGTH], cpu_milli, memory_mib)
    return Workload(nodes=[nodes[name] for name in sorted(nodes)])


def read_pods(source: Source, options: TraceOptions) -> Workload:
    table = _table(source, _POD_NEEDS)
    sizes = _sizes(table)
    rows = map(JobRow, table.lines, table.texts("name"), *_arrivals_and_run_times(table), sizes)
    # A pod is never split, however small the cluster's nodes are.
    return Workload(jobs=gangs(source, rows, TraceOptions(node_devices=limits.DEVICES_PER_NODE)))


def _sizes(table: Table) -> list[Size]:
    sizes = []
    for line, devices, share, models, cpu_milli, memory_mib in zip(
        table.lines,
        _counts(table, "num_gpu", most=limits.DEVICES_PER_NODE),
        table.numbers("gpu_milli", parse_count),
        table.texts("gpu_spec"),
        _counts(table, "cpu_milli"),
        _counts(table, "memory_mib"),
        strict=True,
    ):
        if not devices or share is None:
            share = WHOLE
        elif not 0 < share <= WHOLE or (devices > 1 and share < WHOLE):
            cause = "must be 1000, or for a pod with one card from 1 to 1000"
            table.source.problem(cause, line, table.name_of("gpu_milli"))
        allowed = tuple(sorted({model.strip() for model in models.split("|")} - {""}))
        sizes.append(
            Size(devices, cpu_milli, memory_mib, share=share, models=allowed if devices else ())
        )
    table.source.stop_if_problems()
    return sizes


def _arrivals_and_run_times(table: Table) -> tuple[list[int | None], list[int | None]]:
    pods = len(table.lines)
    created: list[int | None] = [0] * pods
    if table.has("creation_time"):
        created = moments(table, "creation_time", SECOND)
    else:
        table.source.remark("there is no creation_time column, so every pod arrives at the start")
    starts = moments(table, "scheduled_time", SECOND)
    ends = moments(table, "deletion_time", SECOND)
    for index, start in enumerate(starts):
        if start is None and ends[index] is not None:
            table.source.count("pods with no scheduled_time, run from creation to deletion")
            starts[index] = created[index]
    table.source.count("pods with no deletion_time, which never end", ends.count(None))
    return created, [NEVER_ENDS if span is None else span for span in spans(starts, ends)]


def _table(source: Source, needs: tuple[str, ...]) -> Table:
    table = read_table(source, _FIELDS)
    for field in needs:
        table.require(table.has(field), f"is named {field}")
    return table


def _counts(table: Table, field: str, most: int | None = None) -> list[int]:
    """A column that needs a value in every row."""
    counts = table.numbers(field, parse_count)
    table.source.stop_if_problems()
    for line, count in zip(table.lines, counts, strict=True):
        if count is None:
            table.source.problem("has no value", line, table.name_of(field))
        elif most is not None and count > most:
            table.source.problem(f"is more than the limit of {most:,}", line, table.name_of(field))
    table.source.stop_if_problems()
    return [count or 0 for count in counts]
