"""Job CSVs: the Helios and Acme traces, and any other whose columns are named."""

from functools import cache

from gangline.formats.traces.gangs import JobRow, Size, gangs
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.tables.header import Header, column_key, last_word
from gangline.formats.traces.tables.numbers import parse_amount, parse_count, parse_integer
from gangline.formats.traces.tables.table import Table, Wanted, locate, read_table
from gangline.formats.traces.tables.times import durations, moments, spans, time_unit
from gangline.model.units import parse_memory
from gangline.model.workload import Workload


def _key_without_unit(name: str) -> str:
    key, word = last_word(name)
    return key if time_unit(word) else column_key(name)


_TIME_COLUMNS = {
    "arrival": "arrival arrivaltime submit submittime submitted submissiontime",
    "duration": "duration runtime service servicetime elapsed",
    "start": "start starttime",
    "end": "end endtime finishtime",
    "time_limit": "timelimit",
}
_OTHER_COLUMNS = {
    "name": "jobid id name jobname job",
    "devices": "devices gpus gpu gpucount gpunum numgpu numgpus ngpus",
    "nodes": "nodes nodenum numnodes nodecount replicas",
    "devices_per_node": "devicespernode gpuspernode",
    "cpu": "cpu cpus cpunum numcpus cpucount cores",
    "memory": "memorymib memorygib memorymb memorygb",
    "queue": "vc partition queuename queue",
    "user": "user username",
    "priority": "",  # only by name, since traces differ on whether larger is more urgent
}
_FIELDS = {
    **{field: Wanted(keys.split(), _key_without_unit) for field, keys in _TIME_COLUMNS.items()},
    **{field: Wanted(keys.split()) for field, keys in _OTHER_COLUMNS.items()},
}
_SIZE_FIELDS = ("devices", "devices_per_node", "cpu")


def has_size(header: Header) -> bool:
    return not locate(header, _FIELDS).keys().isdisjoint(_SIZE_FIELDS)


def is_header(header: Header) -> bool:
    """Two of the three essentials are enough, so that the reader can name the third."""
    found = locate(header, _FIELDS).keys()
    essentials = [("arrival", "start"), ("duration", "end"), _SIZE_FIELDS]
    return sum(not found.isdisjoint(fields) for fields in essentials) >= 2


def read(source: Source, options: TraceOptions) -> Workload:
    table, units = _table_and_units(source, options.columns)
    arrivals, run_times = _arrivals_and_run_times(table, units)
    rows = map(
        JobRow,
        table.lines,
        table.texts("name"),
        arrivals,
        run_times,
        _sizes(table, units.get("memory", "")),
        _queues(table, named="queue" in options.columns),
        table.texts("user"),
        durations(table, "time_limit", time_unit(units.get("time_limit", ""))),
        table.numbers("priority", parse_integer),
    )
    return Workload(jobs=gangs(source, rows, options))


def _table_and_units(source: Source, columns: dict[str, str]) -> tuple[Table, dict[str, str]]:
    """A field's unit is the one given with its column, or else the last word of that name."""
    names, units = {}, {}
    for field, choice in columns.items():
        if field not in _FIELDS:
            source.refuse(f"{quoted(field)} is not a field; use one of: {', '.join(_FIELDS)}")
        name, _, unit = choice.rpartition(":")
        if name and (time_unit(unit) if field in _TIME_COLUMNS else _is_memory_unit(field, unit)):
            names[field], units[field] = name, unit
        else:
            names[field] = choice
    # A column that is named for one field is not taken for another by its usual meaning.
    taken = {key_of(name) for name in names.values() for key_of in (column_key, _key_without_unit)}
    fields = {
        field: usual._replace(keys=[key for key in usual.keys if key not in taken])
        for field, usual in _FIELDS.items()
        if field not in names
    }
    chosen = {field: Wanted([column_key(name)]) for field, name in names.items() if name}
    table = read_table(source, fields | chosen)
    for field in chosen:
        table.require(table.has(field), f"is named {quoted(names[field])}, as given for {field}")
    endings = {field: last_word(table.name_of(field))[1] for field in _FIELDS if table.has(field)}
    return table, endings | units


def _is_memory_unit(field: str, unit: str) -> bool:
    try:
        return field == "memory" and unit.isalpha() and parse_memory(f"1{unit}") > 0
    except ValueError:
        return False


def _require(table: Table, found: bool, what: str, field: str) -> None:
    table.require(found, f"gives {what}; name one with --column {field}=NAME")


def _arrivals_and_run_times(
    table: Table, units: dict[str, str]
) -> tuple[list[int | None], list[int | None]]:
    _require(table, table.has("arrival") or table.has("start"), "the arrival time", "arrival")
    _require(table, table.has("duration") or table.has("start", "end"), "the run time", "duration")

    def times(field: str) -> list[int | None]:
        return moments(table, field, time_unit(units.get(field, "")))

    if not table.has("arrival"):
        table.source.remark("there is no arrival column, so each job arrives when it started")
    arrivals = times("arrival" if table.has("arrival") else "start")
    if not table.has("duration"):
        return arrivals, spans(times("start"), times("end"))
    run_times = durations(table, "duration", time_unit(units["duration"]))
    if table.has("arrival", "start", "end"):
        # Acme's Kalos trace counts the wait in its durations.
        ends = times("end")
        stays, runs = spans(arrivals, ends), spans(times("start"), ends)
        for index, (stay, run) in enumerate(zip(stays, runs, strict=True)):
            if stay is not None and run_times[index] == stay != run:
                table.source.count("durations that included the wait, now end less start")
                run_times[index] = run
    return arrivals, run_times


def _sizes(table: Table, memory_unit: str) -> list[Size | None]:
    _require(table, any(map(table.has, _SIZE_FIELDS)), "the size of a job", "devices")
    if not table.has("devices") and not table.has("devices_per_node"):
        table.source.remark("there is no devices column, so jobs take no devices")
    unit = memory_unit if _is_memory_unit("memory", memory_unit) else ""

    @cache
    def size(
        devices: int | None,
        per_node: int | None,
        nodes: int | None,
        cores: float | None,
        memory_mib: int | None,
    ) -> Size | None:
        if devices is None and per_node is not None:
            devices = per_node * (nodes or 1)
        elif devices and per_node and not nodes:
            nodes = -(-devices // per_node)
        if devices is None and cores is None:
            return None
        return Size(devices or 0, round((cores or 0) * 1000), memory_mib or 0, nodes or 0)

    def memory(text: str) -> int:
        return parse_memory(text if text[-1].isalpha() else text + unit)

    return list(
        map(
            size,
            table.numbers("devices", parse_count),
            table.numbers("devices_per_node", parse_count),
            table.numbers("nodes", parse_count),
            table.numbers("cpu", parse_amount),
            table.numbers("memory", memory),
        )
    )


def _queues(table: Table, named: bool) -> list[str]:
    queues = table.texts("queue")
    # In the Helios and Acme traces, `queue` is the time that a job waited.
    doubtful = not named and table.has("queue") and column_key(table.name_of("queue")) == "queue"
    if doubtful and not any(text[:1].isalpha() for text in queues):
        table.source.remark("column 'queue' holds no names, so it is taken for waits and ignored")
        return [""] * len(queues)
    return queues
