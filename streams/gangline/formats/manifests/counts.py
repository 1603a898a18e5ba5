"""Refuse the numbers of chips that an Ascend product cannot give."""

from functools import cache, lru_cache

from gangline.core.placement.rings import is_legal
from gangline.core.placement.room import Catalogue
from gangline.formats.manifests.draft import ASCEND_910, Draft, Pod
from gangline.formats.manifests.parts import Reason
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.nodes import Registration
from gangline.model.policy import Policy
from gangline.model.products import BUILT_IN, PRODUCT_LABEL, SLICINGS
from gangline.model.shapes import WHOLE
from gangline.model.validation import Problem

SCHEDULE_POLICY = "huawei.com/schedule_policy"
_SOFT_SHARE = "huawei.com/scheduler.softShareDev.aicoreQuota"
# Those that are not a product's alias. Two products share the first, and the chip tells which.
_POLICIES = {
    **dict.fromkeys(["chip4-node8", "chip4-node16", "chip1-node8", "chip1-node16"], "atlas-350"),
    "chip2-node8": "module-a3-16",
    "chip2-node8-sp": "module-a3-8-super-pod",
    "chip8-node8-sp": "atlas-850-super-pod",
    "chip8-node8-ra64-sp": "atlas-950-super-pod",
}


def take_chips(draft: Draft) -> None:
    pods = [pod for pod in draft.pods if pod.uses_ascend]
    alone = sum(pod.role.replicas for pod in pods) <= 1
    for pod in pods:
        if pod.role.npu_cores:
            cause = _cores_problem(pod.role.npu_cores)
        elif percent := draft.tagged(_SOFT_SHARE).take(_SOFT_SHARE, whole(1, 100), None):
            cause = "" if pod.role.devices == percent else f"must equal the label {_SOFT_SHARE}"
            pod.set(devices=1, share=percent * WHOLE // 100)
            draft.tag(SCHEDULE_POLICY)
        else:
            cause = _count_problem(draft, pod, alone=alone)
        if cause:
            problem = Problem(pod.device_field, f"{Reason.RESOURCES}: {cause}")
            draft.top.findings.problems.append(problem)


def products_of(draft: Draft, pod: Pod) -> list[str]:
    """The built-in products that the manifest names for this role."""
    if policy := draft.tag(SCHEDULE_POLICY):
        if (policy, pod.device_resource) == ("chip4-node8", ASCEND_910):
            return ["module"]
        if product := _product_named(_POLICIES.get(policy, policy)):
            return [product]
        cause = f"{Reason.POLICY}: is no built-in product, so each node's own rules apply"
        draft.tagged(SCHEDULE_POLICY).note(SCHEDULE_POLICY, cause)
        return []
    named = [name for rules in pod.rules for name in rules.require.get(PRODUCT_LABEL, [])]
    products = list(map(_product_named, dict.fromkeys(named)))
    if not all(products):
        cause = f"{Reason.POLICY}: its {PRODUCT_LABEL} is no built-in product, so is not checked"
        pod.spec.note("nodeSelector", cause)
        return []
    if products:
        return products
    if pod.device_resource != ASCEND_910:
        return []
    return ["module-a3-16-super-pod" if draft.tag("sp-block") else "module"]


@lru_cache(maxsize=256)
def _product_named(name: str) -> str:
    return Catalogue(Policy()).product_of(Registration("", 0, 0, labels={PRODUCT_LABEL: name}))


def _count_problem(draft: Draft, pod: Pod, *, alone: bool) -> str:
    if not (products := products_of(draft, pod)):
        return ""
    legal = sorted({count for name in products for count in _counts(name, alone=alone)})
    if pod.role.devices in legal:
        return ""
    among = "" if alone else " in a job of several"
    listed = f"1 to {legal[-1]}" if len(legal) == legal[-1] else ", ".join(map(str, legal))
    cause = f"on {' or '.join(products)}, a pod{among} may have {listed} chips"
    hint = f"; for another product, name its {PRODUCT_LABEL} in nodeSelector"
    return f"{cause}, not {pod.role.devices:,}{hint if products == ['module'] else ''}"


@cache
def _counts(name: str, *, alone: bool) -> list[int]:
    product = BUILT_IN[name]
    is_one_ring = product.ring == 8 and not product.counts
    most = product.ring if is_one_ring else limits.DEVICES_PER_NODE
    return [count for count in range(1, most + 1) if is_legal(product, count, alone=alone)]


def _cores_problem(cores: int) -> str:
    if any(cores in each.slices or cores % each.cores == 0 for each in SLICINGS):
        return ""
    slices = sorted({size for each in SLICINGS for size in each.slices})
    return f"a virtual NPU has {', '.join(map(str, slices))} or whole chips' cores, not {cores:,}"
