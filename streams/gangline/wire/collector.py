"""Python's garbage collector, set for a process that holds a pool's state."""

import gc


def keep_pauses_short() -> None:
    """The state is large and has no cycles: young collections stay small, and full ones rare."""
    gc.freeze()
    gc.set_threshold(2000, 2, 1000)
