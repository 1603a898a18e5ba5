"""The rows of each report. The fields are its columns, in order."""

from msgspec import Struct

Number = int | float


class NodeRow(Struct, gc=False, kw_only=True):
    slave_slaveid: str
    slave_address: str
    slave_slavehttpport: None = None
    slave_restfulhttpport: None = None
    slave_state: str
    slave_lastheartbeattime: None = None
    slave_tags: str
    slave_isoffline: bool
    slave_status: str
    slave_health: bool | None
    slave_resourcegroup: str
    slave_queue: str
    slave_text: str
    slave_exclude_text: str
    slave_exclusive: str
    slave_visibility_in: str
    slave_visibility_not_in: str = ""
    slave_cpu: Number | None
    slave_mem: int | None
    slave_disk: Number
    slave_ip: int
    slave_gpu: int
    slave_npu: int
    slave_fpga: int
    slave_used_cpu: Number
    slave_used_mem: int
    slave_used_disk: Number
    slave_used_ip: int
    slave_used_gpu: Number
    slave_used_npu: Number
    slave_used_fpga: int
    slave_free_cpu: Number | None
    slave_free_mem: int | None
    slave_free_disk: Number
    slave_free_ip: int
    slave_free_gpu: Number
    slave_free_npu: Number
    slave_free_fpga: int
    slave_slotcount: int
    slave_binaryversion: None = None
    cluster_id: str
    update_at: float


class RequestRow(Struct, gc=False, kw_only=True):
    req_id: str
    req_applicationid: str
    req_tag: str
    req_groupid: str
    req_text: str
    req_exclusive: str
    req_exclude_text: str
    req_queue: str
    req_priority: int
    req_cpusetmode: str
    req_cpu: Number
    req_mem: int
    req_disk: Number
    req_gpu: Number
    req_npu: Number
    req_alternatives: str
    req_count: int
    req_gap: int
    req_allocated: int
    req_share_cpu: int
    req_workdirtag: str
    req_allocatemode: str
    req_requirementid: str
    cluster_id: str
    update_at: float


class SlotRow(Struct, gc=False, kw_only=True):
    slot_slotid: str
    slot_resourcetag: str | None
    slot_applicationid: str | None
    slot_requirementid: str | None
    slot_isstopping: bool
    slot_groupid: str | None
    slot_text: str | None
    slot_exclude_text: str | None
    slot_exclusive: str
    slot_cpu: Number
    slot_cpu_set: int = 0
    slot_mem: int
    slot_disk: Number
    slot_gpu: Number
    slot_npu: Number
    slot_nvidia0: Number
    slot_priority: int | None
    slave_address: str
    slave_restfulhttpport: None = None
    slave_isoffline: bool
    slave_status: str
    cluster_id: str
    update_at: float


class SummaryRow(Struct, gc=False, kw_only=True):
    slot_slotid: str
    slot_resourcetag: str | None
    slot_applicationid: str | None
    slot_groupid: str | None
    slot_cpu: Number
    slot_cpu_set: int
    slot_mem: int
    slot_disk: Number
    slot_priority: int | None
    req_cpu: Number | None = None
    req_count: int | None = None
    req_allocated: int | None = None
    req_workdirtag: str | None = None
    slave_address: str
    slave_restfulhttpport: None
    slave_isoffline: bool
    slave_status: str
    slave_cpu: Number | None
    slave_mem: int | None
    slave_disk: Number
    slave_used_cpu: Number
    slave_used_mem: int
    slave_used_disk: Number
    cluster_id: str
    update_at: float


COLUMNS = {
    "nodes": NodeRow.__struct_fields__,
    "requests": RequestRow.__struct_fields__,
    "slots": SlotRow.__struct_fields__,
    "summary": SummaryRow.__struct_fields__,
}
