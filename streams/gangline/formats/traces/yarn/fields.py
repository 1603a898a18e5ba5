"""The kinds of value that YARN's files share, and the simulator's defaults."""

from typing import Annotated

from msgspec import Meta

from gangline.formats.traces import bounds
from gangline.model import limits

Milliseconds = Annotated[int, Meta(ge=0, le=limits.DURATION_MS)]
Memory = Annotated[int, Meta(ge=0, le=limits.MEMORY_MIB)]
Cores = Annotated[int, Meta(ge=0, le=limits.CPU_MILLI // 1000)]
Devices = Annotated[int, Meta(ge=0, le=limits.DEVICES_PER_NODE)]
Priority = Annotated[int, Meta(ge=-limits.PRIORITY, le=limits.PRIORITY)]
NodeCount = Annotated[int, Meta(ge=0, le=bounds.NODES)]

NODE_MEMORY_MIB, NODE_CORES = 10_240, 10
CONTAINER_MEMORY_MIB, CONTAINER_CORES = 1024, 1
MAP_PRIORITY, REDUCE_PRIORITY = 20, 10
