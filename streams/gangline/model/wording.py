"""Times and amounts within messages."""

from gangline.model import limits
from gangline.model.shapes import CPU, DEVICES, MEMORY, WHOLE, from_milli
from gangline.model.units import SECOND, format_duration, format_memory


def amount_text(resource: str, amount: int) -> str:
    if resource == MEMORY:
        return f"{format_memory(amount)} of memory"
    if resource == DEVICES:
        return f"{from_milli(amount):,} device{'' if 0 < amount <= WHOLE else 's'}"
    return f"{from_milli(amount):,} CPU" if resource == CPU else f"{amount:,} {resource}"


def format_instant(ms: int) -> str:
    """ISO 8601 in UTC, or the time since the start of a simulation, whose clock starts at 0."""
    if ms <= 2 * limits.DURATION_MS:
        return format_duration(max(ms, 0))
    import numpy as np  # slow to load, and seldom needed

    return f"{np.datetime64(ms, 'ms') if ms % SECOND else np.datetime64(ms // SECOND, 's')}Z"
