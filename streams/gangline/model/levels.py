"""How grave a fault is, and the tables and rules that say so."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, field

from gangline.model.base import Duration, Token, Value


class Level(StrEnum):
    """Mildest first. All but `RebootNode` are MindCluster's."""

    NOT_HANDLE = "NotHandleFault"
    SUB_HEALTH = "SubHealthFault"
    RESTART_REQUEST = "RestartRequest"
    RESTART_BUSINESS = "RestartBusiness"
    FREE_RESTART = "FreeRestartNPU"
    RESTART = "RestartNPU"
    REBOOT = "RebootNode"
    PRE_SEPARATE = "PreSeparateNPU"
    SEPARATE = "SeparateNPU"
    MANUALLY_SEPARATE = "ManuallySeparateNPU"

    @property
    def gravity(self) -> int:
        return _GRAVITY[self]


_GRAVITY = {level: place for place, level in enumerate(Level)}

# A device has every effect of every level that it is at, so a mild one never hides a grave one.
IN_PLACE = frozenset({Level.RESTART_REQUEST, Level.RESTART_BUSINESS})
WARNS = frozenset({Level.SUB_HEALTH, Level.FREE_RESTART, Level.PRE_SEPARATE})
EVICTS = IN_PLACE | {Level.RESTART, Level.REBOOT, Level.SEPARATE, Level.MANUALLY_SEPARATE}
BLOCKS = EVICTS | {Level.FREE_RESTART, Level.PRE_SEPARATE}
NEEDS_A_PERSON = frozenset({Level.PRE_SEPARATE, Level.SEPARATE, Level.MANUALLY_SEPARATE})


class FrequencyRule(Value, frozen=True):
    """So many incidents of one code on one device raise its level."""

    codes: Annotated[list[Token], "The codes."]
    window_ms: Annotated[Duration, "The sliding window."]
    times: Annotated[int, Meta(ge=1, le=100), "The count that raises it."]
    level: Annotated[Level, "To what."]
    release_ms: Annotated[
        Duration | None, "It is lifted once the code has been clear for longer; null for never."
    ] = None


class DurationRule(Value, frozen=True):
    """A code gets a further level when it lasts."""

    codes: Annotated[list[Token], "The codes."]
    fault_ms: Annotated[Duration, "The level applies once the code has been active for longer."]
    recover_ms: Annotated[Duration, "It is lifted once the code has been clear for longer."]
    level: Annotated[Level, "The level."]


class FaultTables(Value, frozen=True):
    """Added to the built-in codes, or in their place. The first rule for a code wins."""

    devices: Annotated[dict[Token, Level], "Codes of devices and their links."] = {}
    nodes: Annotated[dict[Token, Level], "Codes of whole nodes."] = {}
    switches: Annotated[dict[Token, Level], "Codes of the switches inside a node."] = {}
    links: Annotated[list[Token], "Device codes that concern only its network link."] = field(
        default_factory=lambda: ["81078603"]
    )
    frequency: Annotated[list[FrequencyRule], "Frequency rules."] = []
    duration: Annotated[list[DurationRule], "Duration rules."] = []
    self_heal_ms: Annotated[Duration, "How long a job waits in place for a fault to clear."] = (
        15_000
    )
    reset_timeout_ms: Annotated[Duration, "How long a reset may take."] = 180_000


def _xids(level: Level, *numbers: int, prefix: str = "xid") -> dict[str, Level]:
    return {f"{prefix}-{number}": level for number in numbers}


# From NVIDIA's Xid catalogue and Fabric Manager guide. An Xid that is usually the program's own
# doing is not handled, so that the crash which follows costs the job a retry.
NVIDIA_CODES = {
    **_xids(Level.NOT_HANDLE, 11, 13, 25, 31, 32, 69, 80),
    **_xids(
        Level.NOT_HANDLE, 37, 38, 43, 44, 45, 63, 92, 93, 121, 137, 154, 157, 160, 161, 171, 172
    ),
    **_xids(Level.RESTART_BUSINESS, 8, 39, 40, 41, 68, 70, 71, 72, 75, 76, 77, 94),
    **_xids(
        Level.RESTART, 46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158
    ),
    **_xids(Level.RESTART, *range(144, 151)),
    "xid-54": Level.SEPARATE,
    "xid-79": Level.REBOOT,
    # What Xid 154 says the driver now advises.
    "xid-154-drain": Level.FREE_RESTART,
    "xid-154-reset": Level.RESTART,
    "xid-154-reboot": Level.REBOOT,
    **_xids(Level.NOT_HANDLE, 11012, 11021, 11022, 11023, 12021, 12028, 22013, prefix="sxid"),
    **_xids(Level.RESTART_BUSINESS, 11001, 11009, 12001, 12002, 19047, 20034, prefix="sxid"),
    **_xids(Level.RESTART_BUSINESS, *range(24004, 24008), prefix="sxid"),
    **_xids(Level.REBOOT, 10003, 12020, 22003, 22011, *range(23001, 23018), prefix="sxid"),
}
# What the agent itself reports. Running jobs may well outlive these.
CHECK_CODES = dict.fromkeys(["check-disk", "check-mount", "check-infiniband"], Level.PRE_SEPARATE)
CHECK_CODES["row-remap-pending"] = Level.FREE_RESTART
# These have their level only if the report does not call them non-fatal.
FATAL_ONLY_IF_SEVERE = frozenset(
    [f"xid-{number}" for number in range(144, 151)]
    + [code for code, level in NVIDIA_CODES.items() if code[0] == "s" and level in IN_PLACE]
)
