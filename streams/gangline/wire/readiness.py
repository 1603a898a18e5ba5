"""Tell a supervisor or a container's health check that this part has begun its work."""

import os
from pathlib import Path

VARIABLE = "GANGLINE_READY_FILE"


def announce_ready() -> None:
    if (path := os.environ.get(VARIABLE)) and not Path(path).exists():
        Path(path).touch()
