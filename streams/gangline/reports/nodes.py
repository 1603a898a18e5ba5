"""Nodes, as Hippo's slaves."""

from gangline.core.placement.room import faulty_devices
from gangline.core.records import Node
from gangline.core.sharing.usage import amounts_held
from gangline.core.state import State
from gangline.model import limits
from gangline.model.events import Presence
from gangline.model.hippo import DEVICE_LABEL, PRODUCTION
from gangline.model.nodes import Registration
from gangline.model.products import BUILT_IN
from gangline.model.requests import Service
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, from_milli
from gangline.reports import terms
from gangline.reports.columns import NodeRow

_STATES = {Service.OPEN: "ONLINE", Service.CORDONED: "FROZEN"}
_STATUSES = {Presence.ALIVE: "ALIVE", Presence.SILENT: "UNKNOWN"}


def node_row(node: Node, state: State, tags: list[str], stamp: terms.Stamp) -> NodeRow:
    offer, replicas = node.registration, node.replicas.values()
    total, used = offer.resources, amounts_held(replicas)
    disk, used_disk = terms.disk_bytes(total), terms.disk_bytes(used)
    devices = (len(offer.devices), used[DEVICES], WHOLE * len(offer.devices) - used[DEVICES])
    gpu, npu = ((0, 0, 0), devices) if _has_npus(offer, state) else (devices, (0, 0, 0))
    ample_cpu, ample_memory = offer.cpu_milli == limits.AMPLE, offer.memory_mib == limits.AMPLE
    labels = {key: [value] if value else [] for key, value in offer.labels.items()}
    admin = _STATES.get(node.service, "OFFLINE")
    healthy = not (node.unhealthy is not None or node.refusal or faulty_devices(node))
    visible_to = [f"QUEUE:{queue}" for queue in offer.queues]
    visible_to += [f"PRIORITY:0-{PRODUCTION}"] if offer.production_only else []
    return NodeRow(
        slave_slaveid=node.name,
        slave_address=offer.address,
        slave_state=admin,
        slave_tags=terms.joined(tags),
        slave_isoffline=admin == "OFFLINE",
        slave_status=_STATUSES.get(node.presence, "DEAD"),
        # Nothing is known of the health of a node that is not heard from.
        slave_health=None if healthy and node.presence is not Presence.ALIVE else healthy,
        slave_resourcegroup=f"pool-{state.pool.number}",
        slave_queue=terms.joined(offer.queues),
        slave_text=terms.texts(labels, offer.dedicated),
        slave_exclude_text=terms.exclude_texts(labels, offer.dedicated),
        slave_exclusive=terms.joined(
            dict.fromkeys(name for each in replicas for name in terms.exclusive_names(each))
        ),
        slave_visibility_in=terms.joined(visible_to) or "GLOBAL",
        slave_cpu=None if ample_cpu else terms.cpu(offer.cpu_milli),
        slave_mem=None if ample_memory else offer.memory_mib,
        slave_disk=terms.mib(disk),
        slave_ip=total.get("ip", 0),
        slave_gpu=gpu[0],
        slave_npu=npu[0],
        slave_fpga=total.get("fpga", 0),
        slave_used_cpu=terms.cpu(used[CPU]),
        slave_used_mem=used[MEMORY],
        slave_used_disk=terms.mib(used_disk),
        slave_used_ip=used.get("ip", 0),
        slave_used_gpu=from_milli(gpu[1]),
        slave_used_npu=from_milli(npu[1]),
        slave_used_fpga=used.get("fpga", 0),
        slave_free_cpu=None if ample_cpu else terms.cpu(offer.cpu_milli - used[CPU]),
        slave_free_mem=None if ample_memory else offer.memory_mib - used[MEMORY],
        slave_free_disk=terms.mib(disk - used_disk),
        slave_free_ip=total.get("ip", 0) - used.get("ip", 0),
        slave_free_gpu=from_milli(gpu[2]),
        slave_free_npu=from_milli(npu[2]),
        slave_free_fpga=total.get("fpga", 0) - used.get("fpga", 0),
        slave_slotcount=limits.REPLICAS_PER_NODE,
        cluster_id=stamp.cluster_id,
        update_at=stamp.update_at,
    )


def _has_npus(offer: Registration, state: State) -> bool:
    if DEVICE_LABEL in offer.labels:
        return offer.labels[DEVICE_LABEL] == "npu"
    # Every built-in product is an Ascend one.
    return state.capacity.catalogue.product_of(offer) in BUILT_IN or any(
        device.cores or device.model.lower().startswith("ascend") for device in offer.devices[:1]
    )
