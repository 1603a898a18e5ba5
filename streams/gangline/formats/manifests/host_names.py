"""Kubernetes gives each pod a host name, and manifests spell out the first pod's."""

import re

from gangline.formats.manifests.draft import Draft

_ADDRESS = "$(GANGLINE_MASTER_ADDR)"
_BEFORE, _AFTER = r"(?:(?<=://)|(?<![^\s=\"',@]))", r"(?![^\s:\"',;])"


def replace_host_names(draft: Draft) -> None:
    """Here nothing would resolve the name, so rank 0's address takes its place."""
    name = _first_host_name(draft)
    for pod in draft.pods:
        program = pod.role.program
        if found := next(filter(None, map(name.search, pod.texts)), None):
            cause = f"{found[0][:200]} is no host here; rank 0's address takes its place"
            pod.container.remark("", cause)
            pod.set_program(
                command=[name.sub(_ADDRESS, word) for word in program.command],
                env={key: name.sub(_ADDRESS, text) for key, text in program.env.items()},
                expand=True,
            )


def _first_host_name(draft: Draft) -> re.Pattern[str]:
    first = draft.pods[0]
    job, role = re.escape(draft.job.name), re.escape(first.role.name.lower())
    service = draft.spec.given.get("serviceName") or first.spec.given.get("subdomain")
    domains = [draft.job.name, draft.namespace, *([service] if isinstance(service, str) else [])]
    domain = rf"\.(?:{'|'.join(map(re.escape, domains))})(?:\.[a-z0-9-]{{1,63}}){{0,4}}"
    # Without a role, the name is too common a word unless a domain follows.
    return re.compile(rf"{_BEFORE}(?:{job}-{role}-0(?:{domain})?|{job}-0{domain}){_AFTER}")
