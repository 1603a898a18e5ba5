"""Put a workload together from the files and shorthands that the user named."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gangline.formats.documents import read_documents
from gangline.formats.fields import Fields
from gangline.formats.jobs import read_job_files
from gangline.formats.manifests.reading import is_manifest
from gangline.formats.sbatch import is_sbatch
from gangline.formats.scenario import scenario_in, shorthand_cluster
from gangline.formats.traces import FORMATS, TraceOptions, read_trace, recognise
from gangline.model import workload as w
from gangline.model.base import Refused
from gangline.sim.failures import draw_faults
from gangline.sim.fill import fill

_NODE_FORMATS, _FAULT_FORMATS = ("sls-nodes", "openb-nodes", "hippo-nodes"), ("infinitehbd",)
_SCENARIO_SUFFIXES = (".yaml", ".yml", ".json", "")


@dataclass
class Sources:
    scenario: Path | None = None
    cluster: str | None = None
    jobs: Path | None = None
    faults: Path | None = None
    formats: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    failures: w.FailureModel | None = None
    seed: int | None = None
    until_ms: int | None = None
    fill: float | None = None


def read_cluster(cluster: str, formats: list[str]) -> list[w.SimNode]:
    return _in_service(_cluster(cluster, formats))


def _cluster(cluster: str, formats: list[str]) -> w.Workload:
    """Its nodes, and the happenings that keep some of them out of service from the start."""
    if nodes := shorthand_cluster(cluster):
        return w.Workload(nodes)
    path, workload = Path(cluster), w.Workload()
    named = next((each for each in formats if each in _NODE_FORMATS), None)
    read = _read(path, TraceOptions(named), [])
    if not read.nodes:
        raise Refused(f"{cluster}: holds no nodes")
    # A scenario or trace lends its nodes and nothing else.
    only_nodes = (named or recognise(path)) in _NODE_FORMATS
    _merge(workload, read if only_nodes else w.Workload(read.nodes), path)
    return workload


def _in_service(cluster: w.Workload) -> list[w.SimNode]:
    closed = {
        each.node for each in cluster.happenings if isinstance(each, w.ServiceChange | w.Fault)
    }
    if not (nodes := [node for node in cluster.nodes if node.name not in closed]):
        raise Refused("--cluster: no node is in service")
    return nodes


def assemble(sources: Sources) -> w.Workload:
    if unknown := [each for each in sources.formats if each not in FORMATS]:
        raise Refused(f"--format: {unknown[0]} is not one of {', '.join(FORMATS)}")
    job_format = next((f for f in sources.formats if f not in _NODE_FORMATS + _FAULT_FORMATS), None)
    fault_format = next((each for each in sources.formats if each in _FAULT_FORMATS), None)
    workload = _cluster(sources.cluster, sources.formats) if sources.cluster else w.Workload()
    if sources.fill is not None and workload.happenings:
        workload.nodes = _in_service(workload)  # a fill plays no happenings
    for_jobs = TraceOptions(job_format, sources.columns)
    for path, options in [
        (sources.scenario, TraceOptions() if sources.jobs else for_jobs),
        (sources.jobs, for_jobs),
        (sources.faults, TraceOptions(fault_format)),
    ]:
        if path:
            more = _read(path, _fitted(options, workload.nodes, sources.seed), workload.nodes)
            if path is sources.jobs and not (more.jobs or more.applications):
                raise Refused(f"{path}: holds no jobs")
            if path is sources.faults and not (more.happenings or more.failures):
                raise Refused(f"{path}: holds no faults")
            _merge(workload, more, path)
    if not workload.nodes:
        raise Refused(
            "there are no nodes: give a scenario that has some, or --cluster, such as 80x8"
        )
    if sources.fill is not None:
        workload = fill(workload, sources.fill, sources.seed or 0)
    if sources.until_ms is not None:
        workload.until_ms = sources.until_ms
    if workload.until_ms is None and any(
        isinstance(each, w.Reserve | w.Rebook) and each.spec.period_ms
        for each in workload.happenings
    ):
        raise Refused("a reservation recurs for ever, so give `until` or --until")
    if model := sources.failures or workload.failures:
        workload.happenings += draw_faults(workload, model, sources.seed or 0)
    return workload


def _fitted(options: TraceOptions, nodes: list[w.SimNode], seed: int | None) -> TraceOptions:
    cpu = max((node.cpu_milli for node in nodes), default=w.AMPLE)
    return replace(
        options,
        seed=seed,
        node_devices=max((node.devices for node in nodes), default=0) or options.node_devices,
        node_cpu_milli=None if cpu == w.AMPLE else cpu,
        node_names=[node.name for node in nodes],
    )


def _read(path: Path, options: TraceOptions, known_nodes: list[w.SimNode]) -> w.Workload:
    if options.format or options.columns or recognise(path):
        return read_trace(path, options)
    if path.suffix.lower() in _SCENARIO_SUFFIXES:
        documents = read_documents(path)
        if not any(map(_holds_jobs, documents)):
            return scenario_in(documents, path, known_nodes)
    elif not is_sbatch(path.name, ""):
        return read_trace(path, options)  # which says how to name a format
    jobs = [w.SimJob(spec) for spec in read_job_files([path])]
    return w.Workload(jobs=jobs, notes=["a job file gives no run times, so no job ends by itself"])


def _holds_jobs(document: object) -> bool:
    """As opposed to a scenario."""
    if isinstance(document, list):
        return any(map(_holds_jobs, document))
    has = Fields(document, []).has
    return is_manifest(document) or (has("name") and not (has("jobs") or has("events")))


def _merge(workload: w.Workload, more: w.Workload, path: Path) -> None:
    """The nodes of the first source that has any are the cluster."""
    workload.nodes = workload.nodes or more.nodes
    workload.jobs += more.jobs
    workload.applications += more.applications
    workload.happenings += more.happenings
    workload.policy = workload.policy or more.policy
    workload.failures = workload.failures or more.failures
    workload.until_ms = more.until_ms if workload.until_ms is None else workload.until_ms
    workload.notes += [f"{path.name}: {note}" for note in more.notes]
