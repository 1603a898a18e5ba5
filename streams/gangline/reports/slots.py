"""Replicas, as Hippo's slots, alone and joined to their nodes and requests."""

from gangline.core.records import ABANDONED, ENDED, STOPPING, Job, Replica
from gangline.model.shapes import from_milli
from gangline.reports import terms
from gangline.reports.columns import NodeRow, RequestRow, SlotRow, SummaryRow


def slot_row(
    replica: Replica, job: Job | None, request: RequestRow | None, node: NodeRow
) -> SlotRow:
    """A lost replica may outlive its job, and then only what it holds is known."""
    text, exclude_text = (request.req_text, request.req_exclude_text) if request else (None, None)
    if job and replica.shape:
        rules = job.spec.roles[replica.role].shape(replica.shape).rules
        text = terms.texts(rules.require, rules.dedicated)
        exclude_text = terms.exclude_texts(rules.require, rules.dedicated, rules.tolerate)
    devices, npu = from_milli(len(replica.devices) * replica.share), node.slave_npu
    return SlotRow(
        slot_slotid=replica.launch,
        slot_resourcetag=request.req_tag if request else None,
        slot_applicationid=request.req_applicationid if request else None,
        slot_requirementid=request.req_requirementid if request else None,
        slot_isstopping=replica.phase in (STOPPING, ENDED, ABANDONED),
        slot_groupid=request.req_groupid if request else None,
        slot_text=text,
        slot_exclude_text=exclude_text,
        slot_exclusive=terms.joined(terms.exclusive_names(replica)) if replica.extras else "",
        slot_cpu=terms.cpu(replica.cpu_milli),
        slot_mem=replica.memory_mib,
        slot_disk=terms.mib(terms.disk_bytes(replica.extras[0])) if replica.extras else 0,
        slot_gpu=0 if npu else devices,
        slot_npu=devices if npu else 0,
        slot_nvidia0=from_milli(replica.share) if 0 in replica.devices and not npu else 0,
        slot_priority=request.req_priority if request else None,
        slave_address=node.slave_address,
        slave_isoffline=node.slave_isoffline,
        slave_status=node.slave_status,
        cluster_id=node.cluster_id,
        update_at=node.update_at,
    )


def summary_row(slot: SlotRow, request: RequestRow | None, node: NodeRow) -> SummaryRow:
    sources = {"slot": slot, "req": request}
    return SummaryRow(
        **{
            column: getattr(source, column)
            for column, prefix in _SUMMARY_PREFIXES
            if (source := sources.get(prefix, node)) is not None
        }
    )


_SUMMARY_PREFIXES = [(column, column.partition("_")[0]) for column in SummaryRow.__struct_fields__]
