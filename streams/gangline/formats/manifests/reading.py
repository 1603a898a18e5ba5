"""From the documents of one submission to its jobs, notes and problems."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from gangline.formats.manifests import operators, volcano, workloads
from gangline.formats.manifests.companions import KINDS, Companions
from gangline.formats.manifests.draft import Draft
from gangline.formats.manifests.host_names import replace_host_names
from gangline.formats.manifests.parts import MOST_ITEMS, Findings, Part, Reason
from gangline.formats.manifests.pods import SERVER_FIELDS, finish_pod
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec
from gangline.model.validation import Problem, spec_problems

_READERS: dict[tuple[str, str], Callable[[Draft], None]] = {
    ("AscendJob", "mindxdl.gitee.com"): operators.read_ascend_job,
    ("Job", "batch.volcano.sh"): volcano.read_volcano_job,
    ("PyTorchJob", "kubeflow.org"): operators.read_pytorch_job,
    ("TFJob", "kubeflow.org"): operators.read_tf_job,
    ("JAXJob", "kubeflow.org"): operators.read_jax_job,
    ("Deployment", "apps"): workloads.read_service,
    ("StatefulSet", "apps"): workloads.read_service,
    ("Job", "batch"): workloads.read_batch_job,
    ("Pod", "v1"): workloads.read_pod,
}
# Labels that only say what a thing is, and ask for nothing.
_DESCRIPTIVE = re.compile(
    r"app|name|framework|deploy-name|(app|kubectl|deployment)\.kubernetes\.io/.*|helm\.sh/.*|jobID"
)
_ROLE_IN_PATH = re.compile(r"(?<=eplicaSpecs\.)[^.]+|(?<=\.tasks\[)\d+")
_OF_CONTAINER = {
    "command": "command",
    "image": "image",
    "workdir": "workingDir",
    "env": "env",
    "mounts": "volumeMounts",
    "files": "volumeMounts",
    "shm": "volumeMounts",
}
_OF_RESOURCES = ("devices", "npu_cores", "cpu", "memory", "resources")
_OF_JOB = {
    "name": ("metadata.name", Reason.SPECS),
    "project": ("metadata.namespace", Reason.SPECS),
    "deadline": ("activeDeadlineSeconds", Reason.SPECS),
    "roles": ("spec", Reason.REPLICA_SPEC),
    "scaling": ("metadata.labels.mind-cluster/scaling-rule", Reason.SCALING),
    "sp_block": ("metadata.annotations.sp-block", Reason.ARGUMENT),
}


class Manifest(NamedTuple):
    """One Kubernetes object."""

    kind: str
    name: str
    namespace: str
    document: dict[str, Any]

    @property
    def title(self) -> str:
        return f"{self.kind[:60]} {self.name[: limits.NAME_LENGTH]}".strip()


def is_manifest(document: object) -> bool:
    return isinstance(document, dict) and ("kind" in document or "apiVersion" in document)


def manifests_in(document: dict[str, Any]) -> Iterator[Manifest]:
    """The object itself, or the items of a `List`."""
    top = Part(document, Findings())
    if top.word("kind").endswith("List") and isinstance(items := document.get("items"), list):
        for item in items:
            yield from manifests_in(item if isinstance(item, dict) else {})
        return
    metadata = top.part("metadata")
    name = metadata.word("name") or metadata.word("generateName").rstrip("-")
    yield Manifest(top.word("kind"), name, metadata.word("namespace") or "default", document)


def is_companion(manifest: Manifest) -> bool:
    return manifest.kind in KINDS


def companion_note(manifest: Manifest, companions: Companions) -> str | None:
    """Ask once the jobs have been read."""
    if companions.is_used(manifest.kind, manifest.name):
        return None
    return f"is not created; {KINDS[manifest.kind]}"


def read_manifest(manifest: Manifest, companions: Companions) -> tuple[JobSpec | None, Findings]:
    top = Part(manifest.document, findings := Findings())
    if (read := _reader(top)) is None:
        return None, findings
    top.skip("status")
    draft = Draft(top, JobSpec(manifest.name or "unnamed", []), manifest.namespace, companions)
    draft.metadata.skip("name", "generateName", "namespace", *SERVER_FIELDS)
    if not manifest.name:
        draft.metadata.refuse("name", "is required")
    if manifest.namespace != "default":
        draft.set(project=manifest.namespace)
    try:
        read(draft)
        spec = _finish(draft)
    except Refused as refusal:
        findings.problems += [Problem("", cause) for cause in refusal.problems]
        return None, findings
    findings.problems = list(dict.fromkeys(findings.problems))
    unread = top.unread()
    findings.notes = _merged([*findings.notes, *islice(unread, MOST_ITEMS)])
    if next(unread, None):
        findings.notes.append(Problem("", "still more of its fields are not honoured"))
    return spec, findings


def _reader(top: Part) -> Callable[[Draft], None] | None:
    kind, group = top.need("kind"), top.need("apiVersion").partition("/")[0]
    if read := _READERS.get((kind, group)):
        return read
    if groups := [each for known, each in _READERS if known == kind]:
        if group:
            top.refuse("apiVersion", f"must be of {' or '.join(groups)} for a {kind}")
    elif kind:
        known = ", ".join(dict.fromkeys(each for each, _ in _READERS))
        top.refuse("kind", f"cannot be run; the kinds that can are {known}")
    return None


def _finish(draft: Draft) -> JobSpec:
    findings = draft.top.findings
    for pod in draft.pods:
        finish_pod(pod)
    for owner in [draft.metadata, *(pod.metadata for pod in draft.pods)]:
        for tags in (owner.part("labels"), owner.part("annotations")):
            tags.skip("app", *filter(_DESCRIPTIVE.fullmatch, tags.given))
    # A pattern is compiled for each job, so only where the name could be.
    if any(f"{draft.job.name}-" in text for pod in draft.pods for text in pod.texts):
        replace_host_names(draft)
    spec = replace(draft.job, roles=[pod.role for pod in draft.pods])
    if draft.pods:
        findings.problems += [_located(draft, problem) for problem in spec_problems(spec)]
    elif not findings.problems:
        draft.spec.refuse("", "has no replicas to run", Reason.REPLICA_SPEC)
    return spec


def _located(draft: Draft, problem: Problem) -> Problem:
    """A problem of the native job, at the field of the manifest that it comes from."""
    field, pod = problem.field, draft.pods[0]
    for each in draft.pods:
        if problem.field.startswith(prefix := f"roles.{each.role.name}."):
            field, pod = problem.field.removeprefix(prefix), each
    key = re.split(r"[.\[]", field)[0]
    if key in _OF_CONTAINER:
        place, reason = pod.container.at(_OF_CONTAINER[key]), Reason.CONTAINER
    elif key in _OF_RESOURCES:
        place, reason = pod.container.at("resources"), Reason.RESOURCES
    else:
        place, reason = _OF_JOB.get(
            key, (pod.spec.path if field != problem.field else "spec", Reason.SPECS)
        )
    subject = "" if key in ("name", "roles", "deadline", "nodes", *_OF_CONTAINER) else f"{field} "
    return Problem(place, f"{reason}: {subject}{problem.cause}")


def _merged(notes: list[Problem]) -> list[Problem]:
    """One note for what several roles have alike."""
    alike: dict[Problem, dict[str, None]] = {}
    for field, cause in notes:
        role = _ROLE_IN_PATH.search(field)
        pattern = _ROLE_IN_PATH.sub("\0", field, count=1)
        alike.setdefault(Problem(pattern, cause), {})[role[0] if role else ""] = None
    return [
        Problem(pattern.replace("\0", "|".join(roles)), cause)
        for (pattern, cause), roles in alike.items()
    ]
