"""The roles of active jobs, as Hippo's requests."""

from collections import Counter
from collections.abc import Iterator

from gangline.core.records import Job
from gangline.model.hippo import DEVICE_LABEL, PRODUCTION, VARIABLE_PREFIX
from gangline.model.shapes import Shape, from_milli
from gangline.reports import terms
from gangline.reports.columns import Number, RequestRow


def request_rows(
    job: Job, held: Counter[tuple[str, int]], stamp: terms.Stamp
) -> Iterator[RequestRow]:
    """One for each role, in order. `held` counts replicas by job and role."""
    spec = job.spec
    for index, role in enumerate(spec.roles):
        application = spec.name.removesuffix(f".{role.name}")
        # A job that is being stopped for good wants nothing more.
        count = role.replicas if job.outcome is None else 0
        rules, given, sizes = role.rules, role.program.env, _sizes(role)
        shared = given.get(VARIABLE_PREFIX + "SHARE_CPU", "")
        yield RequestRow(
            req_id=f"{application}.{role.name}",
            req_applicationid=application,
            req_tag=role.name,
            req_groupid=given.get(VARIABLE_PREFIX + "GROUPID", ""),
            req_text=terms.texts(rules.require, rules.dedicated),
            req_exclusive=terms.joined(rules.locks),
            req_exclude_text=terms.exclude_texts(rules.require, rules.dedicated, rules.tolerate),
            req_queue=spec.queue,
            req_priority=PRODUCTION - spec.priority,
            req_cpusetmode=given.get(VARIABLE_PREFIX + "CPUSETMODE", "NONE"),
            req_cpu=sizes["cpu"],
            req_mem=role.memory_mib,
            req_disk=sizes["disk"],
            req_gpu=sizes["gpu"],
            req_npu=sizes["npu"],
            req_alternatives=terms.joined(map(_described, role.alternatives)),
            req_count=count,
            req_gap=count - held[job.id, index],
            req_allocated=held[job.id, index],
            req_share_cpu=int(shared) if shared.isdecimal() and len(shared) < 10 else 0,
            req_workdirtag=given.get(VARIABLE_PREFIX + "WORKDIRTAG", role.name),
            req_allocatemode=given.get(VARIABLE_PREFIX + "ALLOCATEMODE", "AUTO"),
            req_requirementid=given.get(VARIABLE_PREFIX + "REQUIREMENTID", job.id),
            cluster_id=stamp.cluster_id,
            update_at=stamp.update_at,
        )


def _sizes(shape: Shape) -> dict[str, Number]:
    devices = from_milli(shape.devices * shape.share)
    wants_npu = shape.rules.forbid.get(DEVICE_LABEL) == ["gpu"]
    return {
        "cpu": terms.cpu(shape.cpu_milli),
        "mem": shape.memory_mib,
        "disk": terms.mib(terms.disk_bytes(shape.resources)),
        "gpu": 0 if wants_npu else devices,
        "npu": devices if wants_npu else 0,
        "npu_cores": shape.npu_cores,
    }


def _described(shape: Shape) -> str:
    rules = shape.rules
    words = [f"{name}={size}" for name, size in _sizes(shape).items() if size]
    words += terms.texts(rules.require, rules.dedicated).split(";")
    words += terms.exclude_texts(rules.require, rules.dedicated, rules.tolerate).split(";")
    return " ".join(filter(None, words))
