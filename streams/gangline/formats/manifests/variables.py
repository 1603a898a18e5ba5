"""A container's `env` and `envFrom`."""

import re
from typing import NamedTuple

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part
from gangline.model.credentials import is_credential
from gangline.model.validation.programs import VARIABLE, credential_cause

_TAG = re.compile(r"metadata\.(labels|annotations)\[['\"](.+)['\"]\]")
_OF_FIELDS = {
    **dict.fromkeys(["status.podIP", "status.podIPs"], "GANGLINE_ADDRESS"),
    **dict.fromkeys(["status.hostIP", "status.hostIPs"], "GANGLINE_ADDRESS"),
    "spec.nodeName": "GANGLINE_NODE",
    "metadata.name": "GANGLINE_REPLICA_NAME",
    "metadata.uid": "GANGLINE_LAUNCH",
}
# Labels and annotations that a controller or scheduler would have put on the pod, by their ending.
_OF_TAGS = {
    **dict.fromkeys(["job-name", "pytorch-job-name", "tf-job-name"], "GANGLINE_JOB"),
    **dict.fromkeys(["group-name", "controller-uid"], "GANGLINE_JOB_ID"),
    **dict.fromkeys(["replica-index", "task-index", "pod-index"], "GANGLINE_ROLE_RANK"),
    **dict.fromkeys(["Ascend910", "Ascend310", "Ascend310P", "npu"], "GANGLINE_DEVICES"),
    "rankIndex": "GANGLINE_RANK",
    "version": "GANGLINE_ATTEMPT",
    "job-completion-index": "JOB_COMPLETION_INDEX",
    "pod-name": "GANGLINE_REPLICA_NAME",
}


class _Alias(NamedTuple):
    of: str


class _Secret(NamedTuple):
    pass


_Value = str | _Alias | _Secret


def take_variables(draft: Draft, pod: Pod) -> None:
    """A later variable takes the place of an earlier one of its name."""
    values: dict[str, _Value] = {}
    for source in pod.container.parts("envFrom"):
        for name, each in _all_of(draft, source).items():
            _add(values, source, name, each)
    for entry in pod.container.parts("env"):
        if (name := entry.need("name")) and (value := _value(draft, pod, entry, name)) is not None:
            _add(values, entry, name, value)
    pod.set_program(
        env={name: value for name, value in values.items() if isinstance(value, str)},
        aliases={
            name: value.of
            for name, value in values.items()
            if isinstance(value, _Alias) and value.of != name
        },
        secrets=[name for name, value in values.items() if isinstance(value, _Secret)],
    )


def _add(values: dict[str, _Value], part: Part, name: str, value: _Value) -> None:
    if not VARIABLE.fullmatch(name):
        part.note("", f"{name.partition('=')[0][:60]!r} is not a variable's name, and is not set")
    elif isinstance(value, str) and is_credential(name, value):
        part.refuse("", credential_cause(name[:100], "a secretKeyRef in its place"))
    else:
        values[name] = value


def config_map(draft: Draft, reference: Part) -> dict[str, str] | None:
    """Its data. If it is not to be had, the manifest is refused unless it is optional."""
    name, optional = reference.need("name"), reference.take("optional", f.flag, False)
    if found := draft.find("ConfigMap", name):
        if found.has("binaryData"):
            found.note("binaryData", "is not honoured")
        return draft.companions.data_of(found)
    if optional:
        reference.note("", f"ConfigMap {name[:100]} is not among the files, and is left out")
    elif name:
        reference.refuse("name", f"ConfigMap {name[:100]} is not among the files; give it too")
    return None


def _all_of(draft: Draft, source: Part) -> dict[str, _Value]:
    prefix = source.word("prefix")[:200]
    if source.has("configMapRef"):
        data = config_map(draft, source.part("configMapRef")) or {}
        return {prefix + name: text for name, text in data.items()}
    if not source.has("secretRef"):
        return {}
    reference = source.part("secretRef")
    if secret := draft.find("Secret", reference.need("name")):
        names = [*draft.companions.data_of(secret), *draft.companions.data_of(secret, "stringData")]
        return {prefix + name: _Secret() for name in names}
    cause = "the Secret is not among the files, so its names are unknown; use secretKeyRef for each"
    (reference.note if reference.take("optional", f.flag, False) else reference.refuse)("", cause)
    return {}


def _value(draft: Draft, pod: Pod, entry: Part, name: str) -> _Value | None:
    source = entry.part("valueFrom")
    if not source.given:
        return entry.take("value", f.text, "")
    if source.has("fieldRef"):
        return _field(draft, pod, source.part("fieldRef"))
    if source.has("secretKeyRef"):
        source.note("secretKeyRef", f"is what `gangline secret set {name[:100]}` has stored")
        return _Secret()
    if source.has("configMapKeyRef"):
        reference = source.part("configMapKeyRef")
        data, key = config_map(draft, reference), reference.need("key")
        if data is not None and key not in data and not reference.take("optional", f.flag, False):
            reference.refuse("key", f"the ConfigMap has no {key[:100]}")
        return (data or {}).get(key)
    return None


def _field(draft: Draft, pod: Pod, reference: Part) -> _Value | None:
    path = reference.need("fieldPath")
    reference.skip("apiVersion")
    if path in _OF_FIELDS:
        return _Alias(_OF_FIELDS[path])
    if path == "metadata.namespace":
        return draft.namespace
    if tag := _TAG.fullmatch(path):
        tags, ending = pod.metadata.part(tag[1]), tag[2].rpartition("/")[2]
        if tags.has(tag[2]):
            return tags.take(tag[2], f.text, "")
        if ending in ("replica-type", "task-spec"):
            return pod.role.name.lower()
        if ending in _OF_TAGS:
            return _Alias(_OF_TAGS[ending])
    reference.note("fieldPath", f"{path[:100]} has no counterpart, so the variable is not set")
    return None
