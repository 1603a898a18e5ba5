"""AscendJob and Kubeflow's jobs, which share their shape: replica specs and a run policy."""

from gangline.formats.manifests import mindcluster
from gangline.formats.manifests.draft import Draft
from gangline.formats.manifests.parts import Part, Reason, one_of, replica_count, restart_count
from gangline.formats.manifests.pods import add_pod
from gangline.formats.manifests.restarts import (
    ENDLESS,
    retried_codes,
    set_retries,
    take_clean_up,
    take_deadline,
)
from gangline.formats.manifests.scheduling import set_minimum, take_scheduling, take_suspend
from gangline.formats.values import whole

WORKER = "Worker"
_ASCEND_LEADERS = {"pytorch": "Master", "mindspore": "Scheduler", "tensorflow": "Chief"}
_LEADERS = tuple(_ASCEND_LEADERS.values())
_restart_policy = one_of("Never", "OnFailure", "Always", "ExitCode")
_success_policy = one_of("", "AllWorkers")


def read_ascend_job(draft: Draft) -> None:
    labels, spec = draft.metadata.part("labels"), draft.spec
    framework = labels.take("framework", one_of(*_ASCEND_LEADERS), None, Reason.FRAMEWORK)
    if not labels.has("framework"):
        cause = f"is required; it is one of: {', '.join(_ASCEND_LEADERS)}"
        labels.refuse("framework", cause, Reason.FRAMEWORK)
    leader = _ASCEND_LEADERS.get(framework or "")
    draft.set(framework=framework)
    specs = spec.part("replicaSpecs")
    _add_roles(draft, specs, [leader, WORKER] if leader else None, "ascend", "Never")
    if leader and specs.given and leader not in specs.given:
        if framework != "mindspore":
            specs.refuse("", f"a {framework} job needs a {leader}", Reason.REPLICA_TYPE)
        elif sum(pod.role.replicas * pod.role.devices for pod in draft.pods) > 1:
            specs.refuse("", "a job of several chips needs a Scheduler", Reason.REPLICA_SPEC)
    policy = spec.take("successPolicy", _success_policy, "", Reason.SUCCESS_POLICY)
    # A leader with chips trains too, and may still be saving when the workers are done.
    if policy and len(draft.pods) > 1 and not draft.pods[0].device_resource:
        _succeed_with(draft, WORKER)
    run_policy = spec.part("runPolicy")
    limit, retries = (
        run_policy.take("backoffLimit", restart_count, 0),
        mindcluster.fault_retries(draft),
    )
    if limit > 0:
        draft.set(max_restarts=min(limit, ENDLESS))
    _set_retries(draft, retries or (limit if limit > 0 else ENDLESS), unconditional=retries > 0)
    _finish(draft, run_policy, is_ascend_job=True)


def read_pytorch_job(draft: Draft) -> None:
    spec, elastic = draft.spec, draft.spec.part("elasticPolicy")
    _read_kubeflow(draft, "pytorch", "pytorchReplicaSpecs", ["Master", WORKER])
    _succeed_with(draft, "Master")
    if processes := spec.word("nprocPerNode") or elastic.word("nProcPerNode"):
        for pod in draft.pods:
            pod.add_variables({"PET_NPROC_PER_NODE": processes}, {})
    if not (elastic.given and draft.pods):
        return
    workers = draft.pods[-1].role.replicas
    least = elastic.take("minReplicas", whole(1, 2**31), workers)
    set_minimum(draft, draft.replicas - workers + least, elastic, "minReplicas")
    if elastic.take("maxReplicas", whole(1, 2**31), workers) != workers:
        elastic.note("maxReplicas", f"the job grows to its {workers:,} replicas, and no further")
    if (restarts := elastic.take("maxRestarts", whole(0, 2**31), 0)) and not draft.job.retries:
        _set_retries(draft, restarts, unconditional=True)
    elastic.expect("rdzvBackend", "c10d", otherwise="the replicas meet at rank 0")


def read_tf_job(draft: Draft) -> None:
    roles = ["Chief", "Master", "PS", "Evaluator", WORKER]
    _read_kubeflow(draft, "tensorflow", "tfReplicaSpecs", roles)
    draft.spec.take("successPolicy", _success_policy, "", Reason.SUCCESS_POLICY)
    for name in (WORKER, "Master", "Chief"):
        _succeed_with(draft, name)


def read_jax_job(draft: Draft) -> None:
    _read_kubeflow(draft, "jax", "jaxReplicaSpecs", [WORKER])


def _read_kubeflow(draft: Draft, framework: str, key: str, roles: list[str]) -> None:
    spec = draft.spec
    draft.set(framework=framework)
    default_policy = "OnFailure" if framework == "pytorch" else "Never"
    _add_roles(draft, spec.part(key), roles, framework, default_policy)
    # Early versions had the run policy's fields in the spec itself.
    run_policy = spec.part("runPolicy") if spec.has("runPolicy") else spec
    limit, retries = (
        run_policy.take("backoffLimit", restart_count, -1),
        mindcluster.fault_retries(draft),
    )
    _set_retries(draft, retries or (ENDLESS if limit < 0 else limit), unconditional=retries > 0)
    _finish(draft, run_policy, is_ascend_job=False)


def _add_roles(
    draft: Draft, specs: Part, allowed: list[str] | None, container: str, default_policy: str
) -> None:
    """In the order of `allowed`. Only the Ascend operator minds the letter case of a role."""
    if not specs.given:
        specs.refuse("", "is required")
    spelled = {(name if container == "ascend" else name.lower()): name for name in allowed or []}
    kinds = {name: spelled.get(name) or spelled.get(name.lower()) for name in specs.given}
    order = {kind: place for place, kind in enumerate(allowed or [])}
    for name in sorted(kinds, key=lambda name: order.get(kinds[name] or "", len(order))):
        owner = specs.part(name, Reason.REPLICA_SPEC)
        if allowed and not kinds[name]:
            cause = f"is not a role of {draft.job.framework}, which has: {', '.join(allowed)}"
            owner.refuse("", cause, Reason.REPLICA_TYPE)
        replicas = owner.take("replicas", replica_count, None)
        if replicas is None:
            draft.is_incomplete |= owner.has("replicas")
        elif replicas != 1 and (kinds[name] or name) in _LEADERS:
            owner.refuse("replicas", f"must be 1 for the {name}, not {replicas:,}")
        policy = owner.take("restartPolicy", _restart_policy, None)
        count = 1 if replicas is None else replicas
        pod = add_pod(draft, name, count, owner, restart_policy="", container_name=container)
        if pod:
            if pod.restart_policy not in ("", policy or default_policy):
                pod.spec.note("restartPolicy", "gives way to the role's own restartPolicy")
            pod.restart_policy = policy or default_policy


def _succeed_with(draft: Draft, kind: str) -> None:
    for pod in draft.pods if len(draft.pods) > 1 else []:
        if pod.role.name.lower() == kind.lower() and pod.restart_policy != "Always":
            draft.set(succeeds_with=pod.role.name)


def _set_retries(draft: Draft, budget: int, *, unconditional: bool) -> None:
    codes = [
        None if unconditional and pod.restart_policy == "Never" else retried_codes(pod)
        for pod in draft.pods
    ]
    set_retries(draft, budget, codes)


def _finish(draft: Draft, run_policy: Part, *, is_ascend_job: bool) -> None:
    take_deadline(draft, run_policy)
    take_clean_up(draft, run_policy)
    take_suspend(draft, run_policy)
    mindcluster.take_labels(draft, is_ascend_job=is_ascend_job)
    policy = run_policy.part("schedulingPolicy")
    take_scheduling(
        draft,
        queue=[(policy, "queue")],
        priority=[(policy, "priorityClass")],
        minimum=[(policy, "minAvailable")],
    )
