"""Print a replica's output as it comes, across restarts."""

import re
import sys
import time

from gangline.cli.output import note
from gangline.client import FINAL_STATES, Client, Json
from gangline.model.base import Refused

# On a terminal a job may colour its output and redraw a progress line, but do nothing else.
_UNSAFE = re.compile(
    rb"\x1b(?!\[[0-9;]*m)|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f]|\xc2[\x80-\x9f]"
)


def print_log(
    client: Client,
    job: str,
    replica: int,
    attempt: int | None,
    offset: int,
    to_stderr: bool = False,
) -> int:
    """From an offset to the present end, which is returned."""
    stream = (sys.stderr if to_stderr else sys.stdout).buffer
    while part := client.logs(job, replica, attempt, offset):
        offset += len(part)
        stream.write(_UNSAFE.sub(b"?", part) if stream.isatty() else part)
        stream.flush()
    return offset


def follow_job(
    client: Client, job: str, replica: int, attempt: int = 0, *, to_stderr: bool = False
) -> Json:
    """Return the job once it has ended."""
    offsets: dict[str, int] = {}
    complaint = None
    while True:
        row = client.job(job)
        latest = len(row["attempts"]) - 1
        if replica >= row["replicas"] > 0:
            raise Refused(f"job {job} has replicas 0 to {row['replicas'] - 1}")
        if attempt <= latest:
            # A survivor is the same launch in the next attempt, and its output goes on.
            launch = f"{job}.{attempt}.{replica}"
            if attempt == latest and replica < len(row["placement"]):
                launch = row["placement"][replica]["launch"]
            try:
                offsets[launch] = print_log(
                    client, job, replica, attempt, offsets.get(launch, 0), to_stderr
                )
            except Refused as error:  # a node that is down must not end the wait for its job
                if str(error) != complaint:
                    note(complaint := str(error))
        if attempt < latest:
            note(f"job {job} restarted: {row['attempts'][attempt]['detail']}")
            attempt += 1
        elif row["state"] in FINAL_STATES:
            return row
        else:
            time.sleep(0.2)


def last_lines(client: Client, job: str, attempt: int, rank: int, count: int = 10) -> list[str]:
    """The end of a replica's output, safe to print. Raises Refused if it cannot be had."""
    output = bytearray()
    while part := client.logs(job, rank, attempt, len(output)):
        output += part
    return _UNSAFE.sub(b"?", output).decode(errors="replace").splitlines()[-count:]
