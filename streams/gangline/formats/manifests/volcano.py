"""Volcano's Job."""

import re
from typing import NamedTuple

from gangline.formats import fields as f
from gangline.formats.manifests import mindcluster
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part, Reason, replica_count
from gangline.formats.manifests.pods import add_pod
from gangline.formats.manifests.restarts import ENDLESS, retried_codes, set_retries, take_clean_up
from gangline.formats.manifests.scheduling import set_minimum, take_scheduling
from gangline.formats.values import whole
from gangline.model.jobs import Restart
from gangline.model.shapes import Topology

_DEFAULT_RETRIES = 3
_LEADERS = ("master", "chief", "scheduler")
_RESTARTS = ("RestartJob", "RestartTask", "RestartPod")
_ENDINGS = ("AbortJob", "TerminateJob")
_HOST_FILES = "/etc/volcano"
# Linux refuses to start a program with a variable of over 128 KiB.
_MOST_HOSTS = 2000
_FRAMEWORK_ROLES = {
    "pytorch": ("master", "worker"),
    "tensorflow": ("chief", "ps", "evaluator", "worker"),
}
_count = whole(0, 2**31)


class _Policy(NamedTuple):
    part: Part
    events: set[str]
    exit_code: int | None
    action: str

    def is_for(self, event: str) -> bool:
        return bool(self.events & {event, "*"})


def read_volcano_job(draft: Draft) -> None:
    spec = draft.spec
    tasks = spec.parts("tasks", Reason.REPLICA_SPEC)
    if not tasks:
        spec.refuse("tasks", "is required")
    for index, task in enumerate(tasks):
        name, replicas = (
            task.word("name") or f"default{index}",
            task.take("replicas", replica_count, None),
        )
        draft.is_incomplete |= replicas is None and task.has("replicas")
        if any(pod.role.name == name for pod in draft.pods):
            task.refuse("name", f"two tasks are named {name[:100]}")
            name = f"default{index}"
        add_pod(draft, name, 1 if replicas is None else replicas, task, restart_policy="Never")
        task.note_if_given("dependsOn", "is not honoured; all the tasks start together")
    draft.pods.sort(key=lambda pod: pod.role.name.lower() not in _LEADERS)
    _take_plugins(draft, spec.part("plugins"))
    _take_policies(draft)
    take_clean_up(draft, spec)
    if spec.given.get("volumes"):
        spec.refuse("volumes", "cannot be mounted; give the pod template a hostPath volume")
    if spec.take("minSuccess", _count, draft.replicas) != draft.replicas:
        spec.note("minSuccess", "is not honoured; every replica must succeed")
    _take_network_topology(draft, spec)
    mindcluster.take_labels(draft, is_ascend_job=False)
    take_scheduling(
        draft,
        queue=[(spec, "queue")],
        priority=[(spec, "priorityClassName")],
        minimum=[(spec, "minAvailable")],
    )
    _take_task_minimums(draft)


def _take_network_topology(draft: Draft, spec: Part) -> None:
    if spec.has("networkTopology"):
        spec.note("networkTopology", "has no tiers here; the job is kept as close as there is room")
        draft.set(topology=Topology("switch", required=False))


def _take_task_minimums(draft: Draft) -> None:
    given = [pod for pod in draft.pods if pod.owner.has("minAvailable")]
    for pod in given:
        least = pod.owner.take("minAvailable", _count, pod.role.replicas)
        if least > pod.role.replicas:
            cause = f"is more than the task's {pod.role.replicas:,} replicas"
            pod.owner.refuse("minAvailable", cause, Reason.NOT_ENOUGH_PODS)
        elif pod is not draft.pods[-1]:
            if least < pod.role.replicas:
                pod.owner.note("minAvailable", "is not honoured; only the last task shrinks")
        else:
            minimum = draft.replicas - pod.role.replicas + least
            if draft.spec.has("minAvailable"):
                minimum = max(minimum, draft.job.min_replicas or draft.replicas)
            draft.set(min_replicas=None)
            set_minimum(draft, minimum, pod.owner, "minAvailable")


def _take_plugins(draft: Draft, plugins: Part) -> None:
    if "env" in plugins.given:
        index = dict.fromkeys(["VC_TASK_INDEX", "VK_TASK_INDEX"], "GANGLINE_ROLE_RANK")
        for pod in draft.pods:
            pod.add_variables({}, index)
    if "svc" in plugins.given:
        _take_service(draft, plugins)
    if "ssh" in plugins.given:
        plugins.note("ssh", "no keys are handed out, so replicas cannot log in to each other")
    for name in plugins.given:
        if name in _FRAMEWORK_ROLES:
            _take_framework(draft, plugins, name)
        elif name not in ("env", "svc", "ssh"):
            plugins.refuse(name, "cannot be honoured; the plugins are env, pytorch and tensorflow")
    plugins.skip()


def _take_service(draft: Draft, plugins: Part) -> None:
    plugins.note("svc", f"sets its variables, with addresses, but writes no {_HOST_FILES}")
    tasks = {re.sub("[^A-Z0-9]", "_", pod.role.name.upper()): pod.role for pod in draft.pods}
    sizes = {f"VC_{name}_NUM": str(role.replicas) for name, role in tasks.items()}
    hosts = {f"VC_{name}_HOSTS": f"GANGLINE_HOSTS_{name}" for name in tasks}
    if draft.replicas > _MOST_HOSTS:
        plugins.note("svc", f"sets no VC_*_HOSTS for more than {_MOST_HOSTS:,} replicas")
        hosts = {}
    for pod in draft.pods:
        if any(_HOST_FILES in text for text in pod.texts):
            cause = f"reads {_HOST_FILES}, which is not written; read VC_<TASK>_HOSTS"
            pod.container.refuse("command", cause)
        pod.add_variables(sizes, hosts)


def _take_framework(draft: Draft, plugins: Part, framework: str) -> None:
    draft.set(framework=framework)
    flags = dict(
        re.findall(r"--?(\w+)[= ]\s*(\S+)", " ".join(plugins.take(framework, f.words, [])))
    )
    if "port" in flags:
        plugins.note(framework, "--port is not used; each attempt is given a free port")
    usual = _FRAMEWORK_ROLES[framework]
    named = [flags.get(role, role) for role in usual]
    if framework == "tensorflow" and named != list(usual):
        plugins.refuse(framework, f"the tasks must be named {', '.join(usual)}, as in TF_CONFIG")
    draft.pods.sort(key=lambda pod: pod.role.name != named[0])


def _policies(owner: Part) -> list[_Policy]:
    return [
        _Policy(
            each,
            {*each.take("event", f.words, []), *each.take("events", f.words, [])},
            each.take("exitCode", whole(1, 255), None),
            each.need("action"),
        )
        for each in owner.parts("policies")
    ]


def _take_policies(draft: Draft) -> None:
    """A task's own policies come before the job's."""
    spec, shared = draft.spec, _policies(draft.spec)
    of_pods = [_policies(pod.owner) for pod in draft.pods]
    most = spec.take("maxRetry", _count, 0) or _DEFAULT_RETRIES
    for pod, policies in [*zip(draft.pods, of_pods, strict=True), (None, shared)]:
        for policy in policies:
            _apply(draft, pod, policy, most)
    unconditional = mindcluster.fault_retries(draft)
    codes = [
        None if unconditional else _retried(pod, own + shared)
        for pod, own in zip(draft.pods, of_pods, strict=True)
    ]
    of_tasks = max((pod.owner.take("maxRetry", _count, 0) for pod in draft.pods), default=0)
    set_retries(draft, unconditional or (most if spec.has("maxRetry") else of_tasks or most), codes)


def _retried(pod: Pod, policies: list[_Policy]) -> list[int] | None:
    """The kubelet restarts a container before any policy hears of it."""
    if retried_codes(pod) is None:
        return None
    failures = [each for each in policies if each.is_for("PodFailed") or each.is_for("TaskFailed")]
    otherwise = bool(failures) and failures[0].action in _RESTARTS
    by_code = {each.exit_code: each.action in _RESTARTS for each in reversed(policies)}
    codes = [code for code in range(1, 256) if by_code.get(code, otherwise)]
    return None if len(codes) == 255 else codes


def _apply(draft: Draft, pod: Pod | None, policy: _Policy, most: int) -> None:
    """What a policy does besides saying which failures are retried."""
    if policy.events == {"TaskCompleted"} and policy.action == "CompleteJob":
        if pod and len(draft.pods) > 1 and draft.job.succeeds_with is None:
            draft.set(succeeds_with=pod.role.name)
        elif len(draft.pods) > 1:
            policy.part.note("", "is not honoured; only one task, by its own policy, ends the job")
        return
    others = policy.events - {"*", "PodFailed", "TaskFailed", "PodEvicted"}
    if others or policy.action not in _RESTARTS + _ENDINGS:
        named = ", ".join(sorted(others or policy.events))[:100] or "an exit code"
        policy.part.note("", f"{policy.action[:40]} is not honoured for {named}")
        return
    if policy.action == "RestartPod":
        draft.set(restart=Restart.REPLICA)
    elif policy.action == "RestartTask" and len(draft.pods) > 1:
        policy.part.note("action", "restarts the whole job, not one task")
    if policy.is_for("PodEvicted"):
        if policy.action in _ENDINGS:
            draft.set(max_restarts=0)
        elif draft.spec.has("maxRetry"):
            draft.set(max_restarts=min(most, ENDLESS))
