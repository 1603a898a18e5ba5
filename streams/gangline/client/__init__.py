"""Use a cluster from a program: see docs/library.md. Begin with `connect()`."""

import importlib
from typing import TYPE_CHECKING

from gangline.model.base import Refused
from gangline.wire.api_client import FINAL_STATES, RECONNECT_S, Client, Json
from gangline.wire.settings import Settings

if TYPE_CHECKING:
    from gangline.client.api import JobDetail
    from gangline.client.cluster import Cluster, connect
    from gangline.client.journal import JournalStep
    from gangline.client.node import Node
    from gangline.client.orders import NewPeers, Order, RepairDevices, StartReplica, StopReplica
    from gangline.client.topics import Message
    from gangline.core.node_rows import NodeRow
    from gangline.core.queue_rows import QueueRow, Why
    from gangline.core.rows import JobRow
    from gangline.model.faults import FaultEvent, FaultKind
    from gangline.model.nodes import Device, Registration
else:
    # Every command imports this package, so the rest is loaded when it is first named.
    _HOMES = {
        "client.api": "JobDetail",
        "client.cluster": "Cluster connect",
        "client.journal": "JournalStep",
        "client.node": "Node",
        "client.orders": "NewPeers Order RepairDevices StartReplica StopReplica",
        "client.topics": "Message",
        "core.node_rows": "NodeRow",
        "core.queue_rows": "QueueRow Why",
        "core.rows": "JobRow",
        "model.faults": "FaultEvent FaultKind",
        "model.nodes": "Device Registration",
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"gangline.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "FINAL_STATES", "RECONNECT_S", "Client", "Cluster", "Device", "FaultEvent", "FaultKind",
    "JobDetail", "JobRow", "JournalStep", "Json", "Message", "NewPeers", "Node", "NodeRow",
    "Order", "QueueRow", "Refused", "Registration", "RepairDevices", "Settings", "StartReplica",
    "StopReplica", "Why", "connect",
]  # fmt: skip
