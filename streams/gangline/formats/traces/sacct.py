"""Slurm accounting records, from `sacct --parsable2`."""

import re
from functools import cache

from gangline.formats.traces import job_csv
from gangline.formats.traces.gangs import JobRow, Size, gangs
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.tables.header import Header, column_key
from gangline.formats.traces.tables.numbers import parse_amount, parse_count
from gangline.formats.traces.tables.table import Table, Wanted, locate, read_table
from gangline.formats.traces.tables.times import durations, moments, spans
from gangline.model.units import MINUTE, SECOND, parse_duration, parse_memory
from gangline.model.workload import Workload

_COLUMNS = {
    "id": "jobid jobidraw",
    "state": "state",
    "submit": "submit eligible",
    "start": "start",
    "end": "end",
    "elapsed": "elapsedraw elapsed",
    "limit": "timelimitraw timelimit",
    "allocated": "alloctres",
    "requested": "reqtres",
    "gres": "allocgres reqgres",
    "cpus": "alloccpus ncpus reqcpus",
    "nodes": "nnodes allocnodes reqnodes",
    "partition": "partition",
    "user": "user",
}
_FIELDS = {field: Wanted(keys.split()) for field, keys in _COLUMNS.items()}
_SIZE_FIELDS = ("allocated", "requested", "gres", "cpus")
_NO_LIMIT = ("unlimited", "partition_limit", "invalid")
_GRES_GPU = re.compile(r"gpu(?::[^:,]+)?:(\d+)")


def is_header(header: Header) -> bool:
    found = locate(header, _FIELDS).keys()
    if "id" not in found or len(found) < 2 or job_csv.has_size(header):
        return False
    timed_states = "state" in found and not found.isdisjoint(["start", "elapsed"])
    return header.delimiter == "|" or timed_states or not found.isdisjoint(_SIZE_FIELDS)


def read(source: Source, options: TraceOptions) -> Workload:
    table = read_table(source, _FIELDS)
    fix = "add to sacct's --format"
    table.require(table.has("id"), f"is named JobID; {fix}")
    table.require(table.has("submit") or table.has("start"), f"is named Submit or Start; {fix}")
    table.require(table.has("elapsed") or table.has("start", "end"), f"is named Elapsed; {fix}")
    if options.columns:
        source.remark("--column is ignored for sacct output; --format csv reads it as a job CSV")

    # A step repeats the resources of its job.
    is_job = ["." not in job_id for job_id in table.texts("id")]
    source.count("job steps skipped", is_job.count(False))
    table.keep(is_job)

    if not table.has("submit"):
        source.remark("there is no Submit column, so each job arrives when it started")
    if table.has("elapsed"):
        run_times = durations(table, "elapsed", SECOND)
        running = sum(state.upper() == "RUNNING" for state in table.texts("state"))
        source.count("jobs still running, played for their time so far", running)
    else:
        run_times = spans(moments(table, "start", None), moments(table, "end", None))
    rows = map(
        JobRow,
        table.lines,
        table.texts("id"),
        moments(table, "submit" if table.has("submit") else "start", None),
        run_times,
        _sizes(table),
        table.texts("partition"),
        table.texts("user"),
        table.numbers("limit", _time_limit),
    )
    return Workload(jobs=gangs(source, rows, options))


def _time_limit(text: str) -> int | None:
    if text.lower() in _NO_LIMIT:
        return None
    return _clock(text) if ":" in text else round(parse_amount(text) * MINUTE)


def _clock(text: str) -> int:
    """Slurm leaves out the hours of some short times."""
    return parse_duration(f"0:{text}" if text.count(":") == 1 else text)


def _sizes(table: Table) -> list[Size | None]:
    if not any(map(table.has, _SIZE_FIELDS)):
        table.source.remark("there is no AllocTRES column, so each job takes one device a node")
        counts = [count or 1 for count in table.numbers("nodes", _slurm_count)]
        return [Size(devices=count, nodes=count) for count in counts]
    if not any(map(table.has, ("allocated", "requested", "gres"))):
        table.source.remark("there is no AllocTRES column, so jobs take no devices")
    # AllocGRES counts the whole job's devices, and ReqGRES those of one node.
    per_node = table.has("gres") and column_key(table.name_of("gres")) == "reqgres"

    @cache
    def size(
        allocated: Size | None,
        requested: Size | None,
        gres: int | None,
        cpus: int | None,
        nodes: int | None,
    ) -> Size | None:
        listed = allocated or requested or Size()
        nodes = listed.nodes or nodes or 0
        devices = listed.devices or (gres or 0) * (nodes or 1 if per_node else 1)
        cpu_milli = listed.cpu_milli or (cpus or 0) * 1000
        return Size(devices, cpu_milli, listed.memory_mib, nodes) if devices or cpu_milli else None

    return list(
        map(
            size,
            table.parsed("allocated", table.texts("allocated"), _tres),
            table.parsed("requested", table.texts("requested"), _tres),
            table.parsed("gres", table.texts("gres"), _gres_devices),
            table.numbers("cpus", _slurm_count),
            table.numbers("nodes", _slurm_count),
        )
    )


def _tres(text: str) -> Size:
    """From a list such as `cpu=16,gres/gpu=2,mem=64G,node=1`."""
    amounts = {}
    for pair in text.lower().split(","):
        name, equals, amount = pair.partition("=")
        if not equals:
            raise ValueError(f"{quoted(pair)} is not of the form resource=amount")
        amounts[name.strip()] = amount.strip()
    # A typed count such as gres/gpu:h100 is part of the plain one, where both are given.
    typed = sum(_slurm_count(amounts[name]) for name in amounts if name.startswith("gres/gpu:"))
    memory = amounts.get("mem", "0")
    return Size(
        devices=_slurm_count(amounts.get("gres/gpu", "0")) or typed,
        cpu_milli=_slurm_count(amounts.get("cpu", "0")) * 1000,
        # Slurm's units are powers of 1024, and megabytes where there is none.
        memory_mib=parse_memory(memory + ("i" if memory[-1:].isalpha() else "mi")),
        nodes=_slurm_count(amounts.get("node", "0")),
    )


def _gres_devices(text: str) -> int:
    return sum(map(parse_count, _GRES_GPU.findall(text.lower())))


def _slurm_count(text: str) -> int:
    """sacct may shorten 2048 to 2K."""
    return round(parse_amount(text[:-1]) * 1024) if text[-1:] in ("k", "K") else parse_count(text)
