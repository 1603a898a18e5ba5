"""The replica of a job that exists for a terminal, in which the user's command is entered.

It holds the devices, and exits with the command's status, which it reads from a FIFO. It also
exits if nobody attaches or the agent dies, so that it needs no other part to free the devices.
"""

import asyncio
import contextlib
import os
import select
from collections.abc import Iterator

from gangline.agent.ledger import Held
from gangline.model.base import Refused

FIFO = "terminal"
# Opened for writing too at first, as opening to read would wait for an agent that may be dead.
# The last sleep lets the API's cancellation come first, which says better what happened.
_SCRIPT = f"""\
fifo="${{GANGLINE_STOP_FILE%/*}}/{FIFO}" tries=600
until [ -p "$fifo" ]; do
  [ $((tries -= 1)) -gt 0 ] || {{ echo "gangline: no terminal was attached"; exit 129; }}
  sleep 0.1
done
exec 3<>"$fifo" 4<"$fifo" 3>&-
read -r _ <&4 && read -r status <&4 && exit "$status"
echo "gangline: the terminal has gone"; sleep 5; exit 129
"""
COMMAND = ["/bin/sh", "-c", _SCRIPT, "gangline-terminal"]


@contextlib.contextmanager
def status_pipe(folder: int, uid: int) -> Iterator[int]:
    """It takes its name only once it is open, or the replica would read its end at once."""
    draft = f"{FIFO}.tmp"
    try:
        os.mkfifo(draft, 0o600, dir_fd=folder)
    except FileExistsError:
        raise Refused("the job has had its terminal") from None
    pipe = os.open(draft, os.O_RDWR, dir_fd=folder)
    try:
        os.fchown(pipe, uid, -1)
        os.link(draft, FIFO, src_dir_fd=folder, dst_dir_fd=folder)
        yield pipe
    finally:
        os.close(pipe)


async def greet(pipe: int, held: Held) -> None:
    """Wait until the script has read a line: its image may take minutes to arrive."""
    os.write(pipe, b"\n")
    unread = select.poll()
    unread.register(pipe, select.POLLIN)
    while unread.poll(0):
        if held.status.ended:
            raise Refused(f"the job did not start: {held.status.message or 'see its log'}")
        await asyncio.sleep(0.02)
