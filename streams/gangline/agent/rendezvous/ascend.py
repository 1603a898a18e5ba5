"""The variables that MindCluster's operator gives the pods of an AscendJob."""

from gangline.agent.rendezvous.layout import Layout, Seat, counting
from gangline.model.commands import Start
from gangline.model.rendezvous import Ascend
from gangline.model.shapes import WHOLE

# MindCluster gives the name in place of the address when that service is absent, as it is here.
_CLUSTERD = "clusterd-grpc-svc.mindx-dl.svc.cluster.local"
_SERVER = {"MINDX_SERVER_DOMAIN": _CLUSTERD, "MINDX_SERVER_IP": _CLUSTERD}
_SIZES = (
    *("WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK"),
    *("MS_WORKER_NUM", "MS_LOCAL_WORKER", "CM_WORKER_SIZE", "CM_LOCAL_WORKER"),
)
# What each strategy is called in PyTorch, and in MindSpore.
_STRATEGIES: dict[str, tuple[str, tuple[str, ...]]] = {
    "recover": ("recover", ("ARF:1",)),
    "exit": ("recover", ("ARF:1",)),
    "recover-in-place": ("recover", ("ARF:1",)),
    "retry": ("retry", ("HCCE:1", "UCE:1")),
    "dump": ("dump", ("TTP:1",)),
    "elastic-training": ("elastic-training", ()),
}


def variables(start: Start, layout: Layout, seat: Seat, wishes: Ascend) -> dict[str, str]:
    if served := wishes.inference:
        return _SERVER | {"MINDX_TASK_ID": served.task, "APP_TYPE": served.app}
    if layout.framework == "mindspore" and not layout.leader:
        return {}
    role = seat.role
    values: dict[str, object] = {
        "MINDX_TASK_ID": start.job,
        **_SERVER,
        "HostNetwork": _flag(role.name in wishes.host_network),
        "REPLICA_TYPE": role.name.capitalize(),
    }
    if role.devices:
        values["HCCL_LOGIC_SUPERPOD_ID"] = layout.super_pods[seat.rank]
    if role.devices and not role.sliced and start.share == WHOLE:
        held = next(each.devices for each in start.launches if each.rank == seat.rank)
        values["ASCEND_VISIBLE_DEVICES"] = ",".join(f"{wishes.device_name}-{n}" for n in held)
    if layout.devices:
        values |= _of_framework(layout, seat) | _recovery(layout.framework, wishes)
    omitted = _SIZES if any(each.sliced for each in layout.roles) else ()
    return {name: str(value) for name, value in values.items() if name not in omitted}


def _of_framework(layout: Layout, seat: Seat) -> dict[str, object]:
    leader = layout.leader
    # A leader without devices is not counted, and shares rank 0 with the first worker.
    rank = max(0, seat.rank - (leader.replicas if leader and not leader.devices else 0))
    local = seat.role.devices or next(role.devices for role in layout.roles if role.devices)
    match layout.framework:
        case "pytorch":
            return {
                "MASTER_ADDR": layout.head,
                "MASTER_PORT": layout.port,
                "RANK": rank,
                "WORLD_SIZE": layout.devices,
                "LOCAL_WORLD_SIZE": local,
                "LOCAL_RANK": counting(local),
            }
        case "mindspore":
            return {
                "MS_ROLE": "MS_SCHED" if seat.role is leader else "MS_WORKER",
                "MS_SCHED_HOST": layout.head,
                "MS_SCHED_PORT": layout.port,
                "MS_NODE_RANK": rank,
                "MS_SERVER_NUM": 0,
                "MS_WORKER_NUM": layout.devices,
                "MS_LOCAL_WORKER": local,
                "NPU_POD": _flag(seat.role.devices > 0),
            }
        case "tensorflow":
            return {
                "CM_CHIEF_IP": layout.head,
                "CM_CHIEF_PORT": layout.port,
                "CM_CHIEF_DEVICE": 0,
                "CM_RANK": rank,
                "CM_WORKER_IP": seat.member.address,
                "CM_WORKER_SIZE": layout.devices,
                "CM_LOCAL_WORKER": local,
            }
    return {}


def _recovery(framework: str | None, wishes: Ascend) -> dict[str, object]:
    if framework not in ("pytorch", "mindspore"):
        return {}
    chosen = {*wishes.recover, *(["recover"] if wishes.hot_switch else [])} & _STRATEGIES.keys()
    values: dict[str, object] = {}
    if chosen - {"elastic-training"}:
        values |= {"PROCESS_RECOVER": "on", "ELASTIC_PROCESS_RECOVER_ENABLE": 1}
    if "recover-in-place" in chosen:
        values["ENABLE_RESTART_FAULT_PROCESS"] = "on"
    if framework == "pytorch":
        if chosen:
            tokens = {_STRATEGIES[each][0] for each in chosen}
            values |= {"PROCESS_RECOVER": "on", "HIGH_AVAILABILITY": ",".join(sorted(tokens))}
        if wishes.recover:
            values["HCCL_ASYNC_ERROR_HANDLING"] = 0
        return values
    tokens = {token for each in chosen for token in _STRATEGIES[each][1]}
    if tokens := tokens | ({"RSC:1"} if wishes.pod_rescheduling else set()):
        values["MS_ENABLE_TFT"] = f"{{{','.join(sorted(tokens))}}}"
    if wishes.recover or wishes.hot_switch:
        values["MINDIO_FOR_MINDSPORE"] = 1
    if wishes.recover:
        values["MS_ENABLE_THM"] = "{HCCL_WATCHDOG:0}"
    return values


def _flag(value: bool) -> str:
    return "true" if value else "false"
