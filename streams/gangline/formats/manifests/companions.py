"""The objects that come with a job, and that it refers to by name."""

from collections.abc import Iterator
from typing import Any

from gangline.formats import fields as f
from gangline.formats.manifests.parts import Findings, Part
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.validation import Problem

_NOTE_BYTES = 100
_BY_ADDRESS = "replicas use their nodes' network, and find each other by address"
_UNUSED = "no job here uses it"
# What is said of each kind if no job asks for it.
KINDS = {
    "ConfigMap": _UNUSED,
    "PodGroup": _UNUSED,
    "PersistentVolume": _UNUSED,
    "PersistentVolumeClaim": _UNUSED,
    "PriorityClass": f"{_UNUSED}; lasting classes are `priority_classes` in the policy",
    "Secret": "its values are not read; store each with `gangline secret set NAME`",
    "Queue": "queues are made in the policy, with `gangline policy apply`",
    **dict.fromkeys(["Service", "Ingress", "NetworkPolicy"], _BY_ADDRESS),
    **dict.fromkeys(
        [
            *("Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole"),
            *("ClusterRoleBinding", "PodDisruptionBudget", "HorizontalPodAutoscaler"),
            *("StorageClass", "ResourceQuota", "LimitRange", "LocalQueue"),
        ],
        "it has no counterpart",
    ),
}


class Companions:
    """Namespaces are told apart only where one name is in several."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
        self._used: set[tuple[str, str]] = set()
        self._handed_out = 0

    def add(self, kind: str, name: str, namespace: str, document: dict[str, Any]) -> None:
        self._found.setdefault((kind, name), {})[namespace] = document

    def is_used(self, kind: str, name: str) -> bool:
        return (kind, name) in self._used and kind != "Secret"

    def find(self, kind: str, name: str, namespace: str, findings: Findings) -> Part | None:
        self._used.add((kind, name))
        if not (found := self._found.get((kind, name))):
            return None
        document = found.get(namespace) or next(iter(found.values()))
        return Part(document, findings, f"{kind} {name[: limits.NAME_LENGTH]}")

    def data_of(self, part: Part, key: str = "data") -> dict[str, str]:
        if isinstance(given := part.given.get(key), dict):
            texts = (text for text in given.values() if isinstance(text, str))
            self._hand_out(part, sum(map(len, given)) + sum(map(len, texts)) + 16 * len(given))
        return part.take(key, f.text_map, {})

    def unread(self, part: Part) -> Iterator[Problem]:
        self._hand_out(part, _NOTE_BYTES * len(part.given))
        return part.unread()

    def _hand_out(self, part: Part, size: int) -> None:
        """Many references to one large object are another way for a small file to expand."""
        self._handed_out += size
        if self._handed_out > 4 * limits.FILE_BYTES:
            limit = 4 * limits.FILE_BYTES >> 20
            raise Refused(f"references to {part.path} expand past the limit of {limit} MiB")
