"""Enrolled hosts. Each is a grant in the journal, and has a Kafka user of its own."""

from gangline.api.backend import Backend
from gangline.model.access import Clearance, Grant


def host_grants(backend: Backend, name: str | None = None) -> list[Grant]:
    return [
        grant
        for grant in backend.grants.values()
        if grant.clearance is Clearance.HOST and name in (None, grant.user)
    ]


def host_digest(backend: Backend, name: str) -> str | None:
    """SHA-256 of the key by which that host proves itself to the API, if it is enrolled."""
    return next((grant.digest for grant in host_grants(backend, name)), None)


def kafka_user(backend: Backend, grant: Grant) -> str:
    """With the grant's id, so that no later enrolment gives a revoked connection rights again."""
    return f"{backend.bus.settings.cluster}-host-{grant.user}-{grant.id}"
