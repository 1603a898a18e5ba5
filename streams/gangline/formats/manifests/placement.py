"""Selectors, affinities and tolerations, as the rules for a replica's node."""

import hashlib
import json

from msgspec.structs import replace

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part, one_of
from gangline.model import limits
from gangline.model.shapes import Labels, Rules, has_label

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_HOST_KEYS = ("kubernetes.io/hostname", "metadata.name")
_OS_KEYS = ("kubernetes.io/os", "beta.kubernetes.io/os")
_JOB_KEYS = ("job-name", "volcano.sh/job-name", "training.kubeflow.org/job-name")
_ROLE_KEYS = ("replica-type", "volcano.sh/task-spec", "training.kubeflow.org/replica-type")
_operator = one_of("In", "NotIn", "Exists", "DoesNotExist")
# The node label `accelerator` of each kind of device. A node that lacks it takes any kind.
_ACCELERATORS = {
    "huawei.com/Ascend910": "huawei-Ascend910",
    "huawei.com/Ascend310P": "huawei-Ascend310P",
    "huawei.com/Ascend310": "huawei-Ascend310",
    "nvidia.com/gpu": "nvidia-gpu",
}


def take_placement(draft: Draft, pod: Pod) -> None:
    spec, affinity = pod.spec, pod.spec.part("affinity")
    selector = {key: [value] for key, value in spec.take("nodeSelector", f.text_map, {}).items()}
    if node := spec.word("nodeName"):
        selector[_HOST_KEYS[0]] = [node]
    of_nodes = affinity.part("nodeAffinity")
    rules = _narrowed(Rules(), selector, _other_accelerators(pod), spec)
    rules = replace(rules, tolerate=_tolerated(spec), **_preferences(of_nodes))
    rules = _kept_apart(draft, pod, rules, affinity.part("podAntiAffinity"))
    required = of_nodes.part(_REQUIRED)
    terms = required.parts("nodeSelectorTerms")
    if len(terms) > limits.ALTERNATIVES + 1:
        required.refuse("nodeSelectorTerms", f"more than the limit of {limits.ALTERNATIVES + 1}")
        terms = []
    elif len(terms) > 1:
        required.remark("nodeSelectorTerms", "one term is chosen for all the replicas of the role")
    pod.rules = [_narrowed(rules, *_conditions(term), term) for term in terms] or [rules]


def _other_accelerators(pod: Pod) -> Labels:
    if not (resource := pod.device_resource):
        return {}
    own = _ACCELERATORS.get(resource.partition("-")[0])
    if own is None and pod.uses_ascend:
        return {"accelerator": [_ACCELERATORS["nvidia.com/gpu"]]}
    return {"accelerator": [each for each in _ACCELERATORS.values() if each != own]}


def _conditions(
    term: Part, keys: tuple[str, ...] = ("matchExpressions", "matchFields")
) -> tuple[Labels, Labels]:
    """The labels that must be there, and those that must not."""
    rules = Rules()
    for each in (each for key in keys for each in term.parts(key)):
        key, operator = each.need("key"), each.take("operator", _operator, "Exists")
        values = each.take("values", f.words, [])
        if operator in ("In", "NotIn") and not values:
            each.refuse("values", f"is required with {operator}")
        if operator in ("In", "Exists"):
            rules = replace(rules, require=_both(rules.require, {key: values}, each))
        else:
            rules = replace(rules, forbid=_either(rules.forbid, {key: values}))
    return rules.require, rules.forbid


def _both(first: Labels, second: Labels, part: Part) -> Labels:
    merged = first | second
    for key in (key for key in second if first.get(key)):
        allowed = set(second[key] or first[key])
        merged[key] = [value for value in first[key] if value in allowed]
        if not merged[key]:
            part.refuse("", f"no node could have every {key[:100]} that is required")
    return merged


def _either(first: Labels, second: Labels) -> Labels:
    shared = {
        key: first[key] and values and first[key] + values
        for key, values in second.items()
        if key in first
    }
    return first | second | shared


def _narrowed(rules: Rules, require: Labels, forbid: Labels, part: Part) -> Rules:
    require, forbid = _both(rules.require, require, part), _either(rules.forbid, forbid)
    hosts = {"host": rules.nodes}
    excluded = list(rules.exclude_nodes)
    for key in _HOST_KEYS:
        hosts = _both(hosts, {"host": require.pop(key, [])}, part)
        excluded += forbid.pop(key, [])
    for key in _OS_KEYS:
        if "linux" in require.get(key, []):
            del require[key]
    return replace(
        rules, require=require, forbid=forbid, nodes=hosts["host"], exclude_nodes=excluded
    )


def _preferences(affinity: Part) -> dict[str, Labels]:
    prefer: Labels = {}
    avoid: Labels = {}
    terms = affinity.parts(_PREFERRED)
    for term in terms:
        wanted, unwanted = _conditions(term.part("preference"))
        prefer, avoid = _either(prefer, wanted), _either(avoid, unwanted)
    if len({term.word("weight") for term in terms}) > 1:
        affinity.remark(_PREFERRED, "weights are not honoured; each label counts the same")
    if any(key in prefer or key in avoid for key in _HOST_KEYS):
        affinity.remark(_PREFERRED, "hosts cannot be favoured, only labels")
    return {"prefer": prefer, "avoid": avoid}


def _tolerated(spec: Part) -> list[str]:
    """A taint is a name that a node is dedicated to: `key`, or `key=value`."""
    names = []
    for each in spec.parts("tolerations"):
        key, value = each.word("key"), each.word("value")
        each.skip("operator", "effect")
        if not key:
            each.note("", "names no key, so it opens no dedicated node")
        elif key.startswith("node.kubernetes.io/"):
            each.note("", "is not honoured; the policy says when a node is lost or unfit")
        else:
            names += [key, f"{key}={value}"] if value else [key]
    return list(dict.fromkeys(names))


def _kept_apart(draft: Draft, pod: Pod, rules: Rules, anti_affinity: Part) -> Rules:
    """Pods that share a term hold one name on their node, whichever role or job they are of."""
    own = {
        key: text
        for key, text in pod.metadata.part("labels").given.items()
        if isinstance(text, str)
    }
    own = (
        dict.fromkeys(_JOB_KEYS, draft.job.name)
        | dict.fromkeys(_ROLE_KEYS, pod.role.name.lower())
        | own
    )
    locks, most = [], {}
    for term in anti_affinity.parts(_REQUIRED):
        selector, level = term.part("labelSelector"), term.need("topologyKey")
        require, forbid = _conditions(selector, ("matchExpressions",))
        require |= {key: [v] for key, v in selector.take("matchLabels", f.text_map, {}).items()}
        selects = all(has_label(own, *each) for each in require.items()) and not any(
            has_label(own, *each) for each in forbid.items()
        )
        if not (selects and term.has("labelSelector")):
            term.note("", "does not select these pods themselves, and keeps nothing apart")
        elif level == _HOST_KEYS[0]:
            terms = json.dumps([draft.namespace, require, forbid], sort_keys=True)
            locks.append(f"anti-affinity-{hashlib.sha256(terms.encode()).hexdigest()[:12]}")
        else:
            term.note("topologyKey", "keeps apart only the replicas of this role")
            most[level] = 1
    return replace(rules, exclusive=list(dict.fromkeys(locks)), max_per=most)
