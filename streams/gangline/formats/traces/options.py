"""What a reader needs to know beyond the file."""

from msgspec import Struct, field


class TraceOptions(Struct, frozen=True):
    format: str | None = None  # None recognises it by content
    # For a job CSV: field -> `COLUMN` or `COLUMN:UNIT`. An empty name leaves the field unread.
    columns: dict[str, str] = field(default_factory=dict)
    seed: int | None = None  # None is a SYNTH file's own seed, and 0 for a fault trace
    node_devices: int = 8  # of the largest node; a larger job is split into replicas
    node_cpu_milli: int | None = None  # likewise for jobs without devices; None splits none
    node_names: list[str] = field(default_factory=list)  # where a fault trace's faults land
