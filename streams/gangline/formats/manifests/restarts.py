"""Restart policies, deadlines and clean-up."""

from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part, one_of, seconds
from gangline.model import limits

ENDLESS = limits.RETRIES
_KILLED_BY_A_SIGNAL = list(range(128, 256))


def retried_codes(pod: Pod) -> list[int] | None:
    """What its restart policy alone retries; None for every exit code."""
    by_policy: dict[str, list[int]] = {"Never": [], "ExitCode": _KILLED_BY_A_SIGNAL}
    return by_policy.get(pod.restart_policy)


def set_retries(draft: Draft, budget: int, codes: list[list[int] | None]) -> None:
    """`codes` has what is retried for each role."""
    is_used = budget > 0 and any(each != [] for each in codes)
    draft.set(retries=min(budget, ENDLESS) if is_used else 0)
    for pod, own in zip(draft.pods, codes, strict=True):
        pod.set(retry_on=own if is_used else None, keep_running=pod.restart_policy == "Always")


def take_deadline(draft: Draft, part: Part) -> None:
    if part.has("activeDeadlineSeconds"):
        draft.set(deadline_ms=part.take("activeDeadlineSeconds", seconds, None))


def take_clean_up(draft: Draft, part: Part) -> None:
    """Deleting a pod deletes its output, so that is how long a replica's folder is kept."""
    keep_ms = part.take("ttlSecondsAfterFinished", seconds, None)
    policy = part.take("cleanPodPolicy", one_of("None", "Running", "All"), "")
    if policy == "All":
        keep_ms = 0
    elif policy == "None":
        part.note("cleanPodPolicy", "replicas that still run when the job ends are stopped")
    if keep_ms is not None:
        for pod in draft.pods:
            pod.set_program(keep_ms=keep_ms)
