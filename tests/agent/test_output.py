"""The bound on the node's copy of a replica's output, and reading across what was dropped."""

import asyncio
import ctypes
import errno
import re
import sys

import pytest

from gangline.agent import node
from gangline.agent.launching import output
from gangline.agent.launching.output import MIB
from gangline.agent.sessions.logs import send_log
from gangline.model.jobs import Hang
from gangline.wire.sessions import Begin, ReadLog
from tests.agent.host import LAUNCH

LINE, LINES = 1000, 20_000
WRITE = f"import os, time\nfor n in range({LINES}):\n os.write(1, b'%0{LINE - 1}d\\n' % n)"
NOTICE = re.compile(rb"\ngangline: ([\d,]+) bytes of output were dropped here.*\n")


class Api:
    """Keeps its place as the real one does."""

    def __init__(self):
        self.text, self.offset = bytearray(), 0

    async def send(self, item):
        if isinstance(item, Begin):
            self.offset = item.offset
        elif isinstance(item, bytes):
            self.text += item
            self.offset += len(item)


def read(host, offset=0, tail=None):
    order = ReadLog(LAUNCH, "", "", offset, tail, False)
    asyncio.run(send_log(api := Api(), host.node, order))
    assert api.offset == LINE * LINES
    return api.text


def room_taken(host):
    return 512 * (host.node.launches / LAUNCH / "output.log").stat().st_blocks


def assert_accounts_for_every_byte(text):
    whole, at = b"".join(b"%0*d\n" % (LINE - 1, n) for n in range(LINES)), 0
    parts = NOTICE.split(text)
    for kept, dropped in zip(parts[::2], [*parts[1::2], b"0"], strict=True):
        assert whole.startswith(kept, at)
        at += len(kept) + int(dropped.replace(b",", b""))
    assert at == len(whole) and len(parts[0]) >= MIB and len(parts[-1]) >= 3 * MIB


def test_the_beginning_and_the_end_are_kept_and_the_gap_is_named(host):
    host.options.output_mib = 4
    host.run(command=[sys.executable, "-c", WRITE])
    assert room_taken(host) <= 5 * MIB + 8192
    assert_accounts_for_every_byte(text := read(host))
    assert [int(line) for line in read(host, tail=2).split()] == [LINES - 2, LINES - 1]
    assert read(host, tail=0) == b"" and read(host, tail=LINES) == text
    after = NOTICE.split(text)[-1]
    before, _, rest = NOTICE.split(read(host, tail=after.count(b"\n") + 2))
    assert (before.count(b"\n"), rest) == (1, after)
    assert NOTICE.split(read(host, offset=2 * MIB))[::2] == [b"", after]


def test_a_slow_follower_misses_only_what_it_is_told_of_and_the_writer_is_not_hung(host):
    class Slow(Api):
        async def send(self, item):
            if self.offset > MIB:
                await host.ended()
            await super().send(item)

    async def act():
        script = WRITE + "; n % 1000 or time.sleep(0.08)"
        host.order(start=host.starts("", command=[sys.executable, "-c", script], hang=hang))
        order = ReadLog(LAUNCH, "", "", 0, None, True)
        following = asyncio.create_task(send_log(api, host.node, order))
        file = host.node.launches / LAUNCH / "output.log"
        await host.until(lambda: file.stat().st_size > room_taken(host) + MIB)
        assert file.stat().st_size < LINE * LINES
        await host.until(lambda: api.offset == LINE * LINES)
        following.cancel()
        return await host.ended()

    host.options.output_mib, api, hang = 4, Slow(), Hang(1000, False)
    assert host.with_agent(act).exit_code == 0
    assert_accounts_for_every_byte(api.text)


def test_zeros_that_a_job_wrote_are_no_gap(host):
    host.run(f"head -c {LINE * LINES} /dev/zero")
    assert read(host) == bytes(LINE * LINES)


@pytest.mark.parametrize(("share", "shrunk"), [(1, False), (0, True)])
def test_old_output_shrinks_once_it_takes_too_much_of_the_disk(host, monkeypatch, share, shrunk):
    monkeypatch.setattr(node, "OLD_OUTPUT_SHARE", share)
    host.run(command=[sys.executable, "-c", WRITE])
    host.order(forget=[LAUNCH])
    host.node.prune_logs()
    assert (room_taken(host) < 6 * MIB) == shrunk
    assert_accounts_for_every_byte(read(host))


def test_without_holes_the_file_goes_on_after_its_beginning(tmp_path, monkeypatch):
    def unsupported(*_):
        ctypes.set_errno(errno.EOPNOTSUPP)
        return -1

    monkeypatch.setattr(output._libc, "fallocate", unsupported)
    with (path := tmp_path / "log").open("ab", buffering=0) as file:
        file.write(b"a" * 6 * MIB)
        output.hold_within(file.fileno(), 4 * MIB)
        file.write(b"latest")
    assert NOTICE.split(path.read_bytes()) == [b"a" * MIB, b"5,242,880", b"latest"]
