"""Hand a file to the reader of its format."""

from collections.abc import Callable
from pathlib import Path

from gangline.formats.traces import hippo, infinitehbd, job_csv, openb, sacct, swf
from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.recognition import recognise
from gangline.formats.traces.source import Source, quoted
from gangline.formats.traces.yarn import nodes, rumen, sls, synth
from gangline.model.workload import Workload

_READERS: dict[str, Callable[[Source, TraceOptions], Workload]] = {
    "sls": sls.read,
    "sls-nodes": nodes.read,
    "rumen": rumen.read,
    "synth": synth.read,
    "sacct": sacct.read,
    "swf": swf.read,
    "openb-nodes": openb.read_nodes,
    "openb-pods": openb.read_pods,
    "hippo-nodes": hippo.read_slaves,
    "hippo-requests": hippo.read_requests,
    "csv": job_csv.read,
    "infinitehbd": infinitehbd.read,
}
FORMATS = tuple(_READERS)


def read_trace(path: Path, options: TraceOptions) -> Workload:
    """Raises Refused, with the file, line, field and cause of each problem."""
    source = Source(path)
    head = source.head()
    if not head.strip():
        source.refuse("is empty")
    if "\0" in head[:16]:
        source.refuse("is not UTF-8 text; unpack it, or save it as UTF-8")
    name = options.format or recognise(path) or ("csv" if options.columns else None)
    if name is None:
        source.refuse(
            f"is in no format that is recognised; name one with --format ({', '.join(FORMATS)}),"
            " or name the columns of a job CSV with --column FIELD=NAME"
        )
    if name not in _READERS:
        source.refuse(f"{quoted(name)} is not a format; use one of: {', '.join(FORMATS)}")
    workload = _READERS[name](source, options)
    source.stop_if_problems()
    workload.notes = source.notes()
    return workload
