"""How far a roll has come, kept on disk so that it can be resumed."""

import shlex
import time
from enum import StrEnum
from pathlib import Path

import msgspec

from gangline.local.home import write_private
from gangline.local.parts import Part
from gangline.model.base import Refused
from gangline.model.node_ranges import fold_nodes
from gangline.model.requests import Service

RESUMES_UNASKED_S = 86_400


class Stage(StrEnum):
    DRAINING = "draining"
    RUNNING = "running"
    RETURNING = "returning"
    FAILED = "failed"


class Out(msgspec.Struct):
    """A node that the roll has taken out, and how it was found."""

    service: Service
    reason: str
    trouble: str | None
    label: str  # the reason that the roll gave it, by which another's change is noticed
    stage: Stage = Stage.DRAINING
    touched: bool = False  # whether the command was ever started for it
    boot_id: str = ""
    process: Part | None = None
    problem: str = ""


class Record(msgspec.Struct):
    command: list[str]
    done: list[str] = []
    out: dict[str, Out] = {}

    def save(self, path: Path) -> None:
        write_private(path, msgspec.json.encode(self).decode())


def open_record(path: Path, command: list[str], names: list[str], resume: bool | None) -> Record:
    """`resume` is None if the operator has not said; then only the same command goes on."""
    try:
        record = msgspec.json.decode(path.read_bytes(), type=Record)
    except FileNotFoundError:
        return Record(command)
    except msgspec.DecodeError as error:
        raise Refused(f"{path} is damaged: {error}; remove it to begin anew") from error
    for name, out in record.out.items():
        if out.process and out.process.process():
            raise Refused(f"the command for {name} still runs, as process {out.process.pid}")
    # The same command may well be next month's update, which must pass over no node.
    stale = time.time() - path.stat().st_mtime > RESUMES_UNASKED_S
    if resume is None and (stale or record.command != command):
        raise Refused(
            f"an unfinished roll of `{shlex.join(record.command)}` has done"
            f" {fold_nodes(record.done) or 'no node'} and left {fold_nodes(record.out) or 'none'}"
            " drained; add --resume to go on with this command, or --restart to do every node"
        )
    for name in record.out.keys() & set(names):
        if resume is False or record.out[name].stage is not Stage.RETURNING:
            record.out[name].stage = Stage.DRAINING
    return Record(command, [] if resume is False else record.done, record.out)
