"""Small JSON files that a crash leaves either old or new, and never torn."""

import logging
import os
from pathlib import Path
from typing import TypeVar

import msgspec

log = logging.getLogger(__name__)

T = TypeVar("T")


def store(path: Path, value: object) -> None:
    draft = path.with_name(f"{path.name}.tmp")
    draft.unlink(missing_ok=True)  # in a shared folder, it could be a link to another file
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o640)) as file:
        file.write(msgspec.json.encode(value))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def try_to_store(path: Path, value: object) -> bool:
    """For what must not stop the agent, which still has to report that its disk is full."""
    try:
        store(path, value)
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)
        return False
    return True


def load(path: Path | None, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path else None
    except (FileNotFoundError, msgspec.DecodeError):
        return None
