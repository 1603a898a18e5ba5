"""Kubernetes' own kinds: Deployment, StatefulSet, Job and Pod."""

from gangline.formats import fields as f
from gangline.formats.manifests import mindcluster
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Reason, one_of, replica_count
from gangline.formats.manifests.pods import add_pod
from gangline.formats.manifests.restarts import (
    ENDLESS,
    retried_codes,
    set_retries,
    take_clean_up,
    take_deadline,
)
from gangline.formats.manifests.scheduling import take_scheduling, take_suspend
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.jobs import Array, Indexes, Restart

ROLE = "main"
_DEFAULT_BACKOFF_LIMIT = 6


def read_service(draft: Draft) -> None:
    """A Deployment or a StatefulSet."""
    spec, draft.templates_win = draft.spec, True
    replicas = spec.take("replicas", replica_count, 1, Reason.REPLICA_SPEC)
    claims = spec.parts("volumeClaimTemplates")
    if claims:
        spec.refuse("volumeClaimTemplates", "no volume can follow one replica; use hostPath")
    spec.expect("podManagementPolicy", "Parallel", otherwise="all the replicas start together")
    spec.note_if_given("serviceName", "gives no host names; GANGLINE_GANG_FILE has the addresses")
    selected = spec.part("selector").take("matchLabels", f.text_map, {})
    if pod := add_pod(draft, ROLE, replicas, spec, restart_policy="Always"):
        pod.metadata.part("labels").skip("app", *selected)
    budget = mindcluster.fault_retries(draft) or ENDLESS
    set_retries(draft, budget, [retried_codes(each) for each in draft.pods])
    _finish(draft)
    # Replicas that share a rank table are one training, and none can go on alone.
    if draft.job.ascend is None or draft.replicas == 1:
        draft.set(restart=Restart.REPLICA)


def read_batch_job(draft: Draft) -> None:
    """More completions than may run at once make an array, and otherwise they are a gang."""
    spec = draft.spec
    at_once = spec.take("parallelism", replica_count, 1, Reason.REPLICA_SPEC)
    completions = spec.take("completions", whole(1, limits.ARRAY_MEMBERS), at_once)
    is_array = 0 < at_once < completions
    is_indexed = spec.take("completionMode", one_of("Indexed", "NonIndexed"), "") == "Indexed"
    replicas = 1 if is_array else min(at_once, completions)
    if (pod := add_pod(draft, ROLE, replicas, spec, restart_policy="Never")) and is_indexed:
        index = "GANGLINE_INDEX" if is_array else "GANGLINE_RANK"
        _alias_the_index(pod, index)
    if is_array:
        draft.set(array=Array([Indexes(0, completions - 1)], at_once))
        spec.note_if_given("backoffLimit", "counts for each completion on its own")
    limit = spec.take("backoffLimit", whole(0, 2**31), _DEFAULT_BACKOFF_LIMIT)
    set_retries(draft, limit, [None for _ in draft.pods])
    take_deadline(draft, spec)
    take_clean_up(draft, spec)
    take_suspend(draft, spec)
    _finish(draft)
    if draft.job.ascend is None and replicas > 1:
        draft.set(restart=Restart.REPLICA)


def _alias_the_index(pod: Pod, index: str) -> None:
    name = "JOB_COMPLETION_INDEX"
    aliases = {own: index if of == name else of for own, of in pod.role.program.aliases.items()}
    pod.set_program(aliases=aliases | {name: index})


def read_pod(draft: Draft) -> None:
    add_pod(draft, ROLE, 1, draft.top, restart_policy="Always")
    set_retries(draft, ENDLESS, [retried_codes(pod) for pod in draft.pods])
    take_deadline(draft, draft.spec)
    _finish(draft)


def _finish(draft: Draft) -> None:
    mindcluster.take_labels(draft, is_ascend_job=False)
    take_scheduling(draft, queue=[], priority=[], minimum=[])
