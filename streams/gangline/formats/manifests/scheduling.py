"""Queue, priority and gang size, wherever a manifest gives them."""

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft
from gangline.formats.manifests.parts import Part, Reason
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.validation import name_problems

KUEUE = "kueue.x-k8s.io/queue-name"
_QUEUE_TAGS = ("scheduling.volcano.sh/queue-name", KUEUE)
_GROUP_TAGS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_MINIMUM_TAGS = ("scheduling.volcano.sh/group-min-member", "huawei.com/schedule_minAvailable")
_PRIORITY_TAG = "kueue.x-k8s.io/priority-class"
_PREEMPTIBLE_TAG = "volcano.sh/preemptable"

Place = tuple[Part, str]


def take_scheduling(
    draft: Draft, *, queue: list[Place], priority: list[Place], minimum: list[Place]
) -> None:
    """Each list has the kind's own fields, which come before a PodGroup's and the labels."""
    draft.spec.skip("schedulerName")
    if group := _pod_group(draft):
        queue, minimum = [*queue, (group, "queue")], [*minimum, (group, "minMember")]
        priority = [*priority, (group, "priorityClassName")]
    of_pods = [(pod.spec, "priorityClassName") for pod in draft.pods]
    if place := _first(queue + _tags(draft, *_QUEUE_TAGS)):
        _set_queue(draft, *place)
    if place := _first(priority + of_pods + _tags(draft, _PRIORITY_TAG)):
        _set_priority(draft, *place)
    if place := _first(minimum + _tags(draft, *_MINIMUM_TAGS)):
        part, key = place
        set_minimum(draft, part.take(key, whole(0, 2**31), 0), part, key)
    draft.set(preemptible=draft.tagged(_PREEMPTIBLE_TAG).take(_PREEMPTIBLE_TAG, f.flag, True))


def take_suspend(draft: Draft, part: Part) -> None:
    """A job for Kueue is suspended only so that it waits for its turn."""
    draft.set(held=part.take("suspend", f.flag, False) and not draft.tag(KUEUE))


def _tags(draft: Draft, *keys: str) -> list[Place]:
    return [(draft.tagged(key), key) for key in keys]


def _pod_group(draft: Draft) -> Part | None:
    for part, key in _tags(draft, *_GROUP_TAGS):
        if group := draft.find("PodGroup", part.word(key) or draft.job.name):
            spec = group.part("spec")
            spec.skip("queue", "minMember", "priorityClassName")
            tags = [group.part("metadata").part(kind) for kind in ("labels", "annotations")]
            for each in (spec, *tags):
                group.findings.notes += draft.companions.unread(each)
            return spec
        if part.word(key):
            part.note(key, "that PodGroup is not among the files; the job is a gang of its own")
    return None


def _first(places: list[Place]) -> Place | None:
    given = [(part, key) for part, key in places if part.word(key)]
    for part, key in given[1:]:
        if part.word(key) != given[0][0].word(given[0][1]):
            part.note(key, f"gives way to {given[0][0].at(given[0][1])}")
    return given[0] if given else None


def _set_queue(draft: Draft, part: Part, key: str) -> None:
    if problem := next(iter(name_problems("", part.word(key))), None):
        part.refuse(key, problem.cause, Reason.QUEUE)
    else:
        draft.set(queue=part.word(key))


def _set_priority(draft: Draft, part: Part, key: str) -> None:
    if (found := draft.find("PriorityClass", part.word(key))) is None:
        draft.set(priority_class=part.word(key))
        return
    value = found.take("value", whole(-(2**31), 2**31), 0)
    draft.set(priority=max(-limits.PRIORITY, min(value, limits.PRIORITY)))
    if draft.job.priority != value:
        found.note("value", f"counts as {draft.job.priority:,}, the furthest that priorities go")
    found.expect("preemptionPolicy", "PreemptLowerPriority", otherwise="is not honoured")


def set_minimum(draft: Draft, minimum: int, part: Part, key: str) -> None:
    if not draft.pods or draft.is_incomplete:
        return
    least = draft.replicas - draft.pods[-1].role.replicas + 1
    if minimum > draft.replicas:
        cause = f"is more than the job's {draft.replicas:,} pods, so it could never start"
        part.refuse(key, cause, Reason.NOT_ENOUGH_PODS)
    elif not minimum or minimum == draft.replicas:
        return
    elif draft.job.topology and draft.job.topology.block_devices:
        part.note(key, "a job with sp-block starts only with all its pods")
    else:
        if minimum < least:
            part.note(key, f"counts as {least:,}: only the last role shrinks, and to one pod")
        if (minimum := max(minimum, least)) < draft.replicas:
            draft.set(min_replicas=minimum)
