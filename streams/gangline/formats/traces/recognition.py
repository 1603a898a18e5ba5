"""Tell a trace's format from its content."""

import re
from pathlib import Path

from gangline.formats.traces import job_csv, openb, sacct, swf
from gangline.formats.traces.records import outer_keys
from gangline.formats.traces.source import Source
from gangline.formats.traces.tables.header import possible_headers

_SCENARIO_KEY = re.compile(r"^(?:nodes|jobs|events|until):", re.MULTILINE)
_JSON_START = re.compile(r'^[ \t]*(?:\[\s*)?\{\s*"', re.MULTILINE)
_TELLING_KEYS = {
    "sls": {"job.tasks", "job.start.ms", "am.type", "num.nodes"},
    "sls-nodes": {"rack"},
    "rumen": {"jobID", "mapTasks", "reduceTasks", "submitTime"},
    "synth": {"workloads", "num_jobs"},
    "infinitehbd": {"fault_type", "event_type"},
    "hippo-requests": {"applicationId", "require", "tag", "options", "lastAllocateRequest"},
    "hippo-nodes": {"address", "slaveResource", "slaves", "slaveNodeStatus"},
}
# The most particular comes first.
_HEADER_TESTS = {
    "openb-nodes": openb.is_nodes_header,
    "openb-pods": openb.is_pods_header,
    "sacct": sacct.is_header,
    "csv": job_csv.is_header,
}


def recognise(path: Path) -> str | None:
    """The name of the format, or None. Raises Refused if the file cannot be read at all."""
    head = Source(path).head()
    if _SCENARIO_KEY.search(head):
        return None
    if _JSON_START.search(head):
        keys = outer_keys(head)
        found = next((name for name, telling in _TELLING_KEYS.items() if keys & telling), None)
        # A job file may `require` too, but it has a name.
        return None if found == "hippo-requests" and "name" in keys else found
    if swf.is_start(head):
        return "swf"
    headers = list(possible_headers(head))
    return next((name for name, test in _HEADER_TESTS.items() if any(map(test, headers))), None)
