"""MindCluster's labels and annotations, which any kind of job may carry."""

from msgspec.structs import replace

from gangline.formats.manifests.counts import SCHEDULE_POLICY, products_of, take_chips
from gangline.formats.manifests.draft import ASCEND, ASCEND_910, Draft
from gangline.formats.manifests.parts import Reason, one_of, restart_count
from gangline.formats.manifests.pods import uses_host_network
from gangline.formats.manifests.scaling import take_scaling
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.jobs import OnWarning, Restart
from gangline.model.policy import SUPER_POD
from gangline.model.rendezvous import Ascend, Inference
from gangline.model.shapes import WHOLE, Topology
from gangline.model.validation.jobs import RECOVERIES

_GRACE_OVER_TIME_MS = 900_000
_SUPER_POD_NODES = 48
_FILLER_PODS = 3
_RECOVER_PATH = "huawei.com/recover_policy_path"
_tor_affinity = one_of("null", "normal-schema", "large-model-schema")


def fault_retries(draft: Draft) -> int:
    return max(0, draft.tagged("fault-retry-times").take("fault-retry-times", restart_count, 0))


def take_labels(draft: Draft, *, is_ascend_job: bool) -> None:
    take_chips(draft)
    _take_rescheduling(draft)
    _take_switches(draft)
    _take_scale_out(draft)
    take_scaling(draft)
    block, is_soft, in_super_pods = _take_super_pods(draft)
    table = _rank_table(draft, is_ascend_job=is_ascend_job, in_super_pods=in_super_pods)
    if not (is_ascend_job or table):
        return
    folders = [pod.rank_table_folder for pod in draft.pods if pod.rank_table_folder]
    if len(set(folders)) > 1:
        draft.spec.refuse("", "every role must mount the rank table at the same path")
    ascend = Ascend(is_ascend_job, table, folders[0] if table and folders else "", block, is_soft)
    draft.set(ascend=_with_variables(draft, ascend) if is_ascend_job else ascend)


def _with_variables(draft: Draft, ascend: Ascend) -> Ascend:
    task, app = draft.tag("jobID"), draft.tag("app")
    chips = [pod.device_resource for pod in draft.pods if pod.uses_ascend and pod.role.devices]
    return replace(
        ascend,
        recover=_recoveries(draft),
        pod_rescheduling=draft.tag("pod-rescheduling") == "on",
        hot_switch=draft.job.on_warning is OnWarning.HOT_SWITCH,
        host_network=[pod.role.name for pod in draft.pods if uses_host_network(pod)],
        device_name=chips[0].removeprefix(ASCEND) if chips else ascend.device_name,
        inference=Inference(task, app) if task and app else None,
    )


def _recoveries(draft: Draft) -> list[str]:
    part, key = draft.tagged("recover-strategy"), "recover-strategy"
    tokens = list(dict.fromkeys(filter(None, map(str.strip, part.word(key).split(",")))))
    if unknown := [token for token in tokens if token not in RECOVERIES]:
        part.note(key, f"{unknown[0][:40]!r} is not one of: {', '.join(RECOVERIES)}")
    if tokens:
        part.note(key, "sets its variables, but a fault restarts replicas, not single processes")
    return [token for token in tokens if token in RECOVERIES]


def _take_rescheduling(draft: Draft) -> None:
    part, key = draft.tagged("fault-scheduling"), "fault-scheduling"
    match part.word(key):
        case "force":
            draft.set(fault_grace_ms=0)
        case "grace" if draft.job.grace_ms > _GRACE_OVER_TIME_MS:
            draft.set(fault_grace_ms=_GRACE_OVER_TIME_MS)
        case "" | "grace":
            pass
        case "off":
            allowed = draft.job.max_restarts
            draft.set(
                max_restarts=min(draft.job.retries, limits.RETRIES if allowed is None else allowed)
            )
            if draft.job.retries:
                part.note(key, "a fault still restarts the job, as often as its own failures may")
        case _:
            part.note(key, "is not one of off, grace, force; a fault restarts the job")
    if draft.tag("pod-rescheduling") == "on":
        draft.set(restart=Restart.REPLICA)
    draft.tagged(_RECOVER_PATH).expect(
        _RECOVER_PATH, "pod,job", otherwise="if no replacement is found in time, all start again"
    )
    part, key = draft.tagged("subHealthyStrategy"), "subHealthyStrategy"
    if part.word(key) in list(OnWarning):
        draft.set(on_warning=OnWarning(part.word(key)))
    elif part.word(key):
        part.note(key, f"is not one of {', '.join(OnWarning)}, so it counts as ignore")
    draft.tagged("elastic-scheduling").expect(
        "elastic-scheduling", "off", otherwise="is not honoured; minAvailable lets a job shrink"
    )


def _take_switches(draft: Draft) -> None:
    schema = draft.tagged("tor-affinity").take("tor-affinity", _tor_affinity, "null")
    if schema != "null" and draft.replicas > 1:
        is_filler = schema == "large-model-schema" and draft.replicas <= _FILLER_PODS
        draft.set(topology=Topology("switch", is_filler))


def _take_scale_out(draft: Draft) -> None:
    part, key = draft.tagged("scaleout-type"), "scaleout-type"
    if part.word(key).upper() in ("ROCE", "UBOE"):
        part.note(key, "is not honoured; the rank table has each device's own address")
    elif part.word(key):
        part.refuse(key, "must be ROCE or UBOE", Reason.SCALE_OUT)


def _take_super_pods(draft: Draft) -> tuple[int | None, bool, bool]:
    """The size of a logical super pod, whether it may split, and whether the job is in any."""
    part, key = draft.tagged("sp-block"), "sp-block"
    most = limits.REPLICAS_PER_JOB * limits.DEVICES_PER_NODE
    block = part.take(key, whole(1, most), None, Reason.ARGUMENT)
    affinity = draft.tagged("super-pod-affinity")
    is_soft = affinity.take("super-pod-affinity", one_of("hard", "soft"), "hard") == "soft"
    pods = [pod for pod in draft.pods if pod.role.devices and pod.role.share == WHOLE]
    products = [name for pod in pods if pod.uses_ascend for name in products_of(draft, pod)]
    on_super_pods = bool(products) and all(name.endswith(SUPER_POD) for name in products)
    policy = draft.tag(SCHEDULE_POLICY)
    in_table = on_super_pods or (policy == "multilevel" if policy else block is not None)
    if not (block or on_super_pods) or draft.is_incomplete:
        return None, is_soft, in_table
    count = sum(pod.role.replicas for pod in pods)
    total = sum(pod.role.replicas * pod.role.devices for pod in pods)
    size = block or total
    if count <= 1:
        if size != total:
            part.refuse(key, f"must equal the {total} chips of a single pod", Reason.ARGUMENT)
    elif odd := [pod.role.devices for pod in pods if size % pod.role.devices]:
        part.refuse(key, f"must be a multiple of a pod's {odd[0]} chips", Reason.ARGUMENT)
    elif total % size:
        part.refuse(key, f"must divide the job's {total:,} chips", Reason.RESOURCES)
    elif not is_soft and size > _SUPER_POD_NODES * pods[0].role.devices and _is_a3(products):
        cause = f"a block of {size:,} chips spans more than a super pod's {_SUPER_POD_NODES} nodes"
        part.refuse(key, cause, Reason.RESOURCES)
    else:
        draft.set(topology=Topology(SUPER_POD, not is_soft, block))
        part.remark(key, f"each block's nodes need one value of the label {SUPER_POD}")
    return block, is_soft, in_table


def _is_a3(products: list[str]) -> bool:
    return any(name.startswith("module-a3") for name in products)


def _rank_table(draft: Draft, *, is_ascend_job: bool, in_super_pods: bool) -> str | None:
    pods = [pod for pod in draft.pods if pod.uses_ascend and pod.role.devices]
    is_mounted = any(pod.rank_table_folder is not None for pod in draft.pods)
    is_labelled = bool(draft.tag("ring-controller.atlas"))
    draft.find("ConfigMap", f"rings-config-{draft.job.name}")
    if any(pod.device_resource == f"{ASCEND}npu" for pod in pods):
        if is_mounted:
            draft.spec.refuse("", f"{ASCEND}npu needs a rank table 2.0, which cannot be written")
        return None
    # Inference chips have no network of their own, so they get a table only if it is read.
    trains = any(pod.device_resource == ASCEND_910 for pod in pods)
    if pods and (is_mounted or (trains and (is_ascend_job or is_labelled))):
        return "1.2" if in_super_pods else "1.0"
    for pod in draft.pods:
        if pod.rank_table_folder is not None:
            pod.spec.remark("volumes", "there is no rank table, since the job has no whole chips")
    return None
