"""Which key a node's agent must show when it dials back."""

import contextlib
import json

from gangline.api.backend import Backend
from gangline.api.hosts import host_digest
from gangline.core.records import Node
from gangline.model.access import digest


def key_digest_of(backend: Backend, node: Node) -> str:
    """Any agent can write any node's heartbeats, so their word comes last."""
    return (
        host_digest(backend, node.name)
        or digest_on_this_host(backend, node.name)
        or node.registration.key_digest
    )


def digest_on_this_host(backend: Backend, name: str) -> str | None:
    """The head node's own agents never enrol, but they keep their keys in the API's home."""
    if backend.host_brokers:
        home = backend.folder.parents[1]
        with contextlib.suppress(OSError, ValueError):
            return digest(json.loads((home / "agents" / name / "key.json").read_text()))
    return None
