"""A throwaway cluster on the default policy, and what it costs."""

import asyncio
import contextlib
import json
import math
import re
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from gangline.local.home import Home
from gangline.local.parts import recorded_parts
from gangline.local.plan import UpOptions
from gangline.local.supervisor import running_cluster
from tools.bench.fleet import SILENT_MS, remote_fleet

CONNECTIONS = 64


class Rig:
    def __init__(self, home, fleet):
        self.home, self.fleet = home, fleet
        self.settings, self.client = home.settings(), home.client()
        self._nodes = 0

    def add_nodes(self, count, interval_ms=SILENT_MS):
        self.fleet.call("join", count, interval_ms)
        self._nodes += count
        while len(self.client.nodes()) < self._nodes:
            time.sleep(1 + self._nodes / 20_000)

    def submit_each(self, jobs):
        """One request a job, over up to 64 connections. Returns when the first was sent."""
        return asyncio.run(_post_all(self.client, jobs))

    def cancel(self, ids):
        self.client.order("cancel", ids)
        self.fleet.call("obey_until_quiet")
        while self.client.jobs(1, state="stopping"):
            self.fleet.call("obey_until_quiet")

    def active(self, **filters):
        return [row["id"] for row in self.client.jobs(state="active", **filters)]

    def cpu_seconds(self):
        return {name: sum(each.cpu_times()[:2]) for name, each in self._parts().items()}

    def peak_mib(self):
        def peak(process):
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024

        return {name: peak(each) for name, each in self._parts().items()}

    def _parts(self):
        # The supervisor is this very process.
        parts = [part for part in recorded_parts(self.home) if part.name != "supervisor"]
        return {part.name: psutil.Process(part.pid) for part in parts}


async def _post_all(client, jobs):
    url = urlsplit(client.url)
    head = (
        f"POST /v1/jobs HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {client.token}\r\n"
    )
    bodies = [json.dumps(job) for job in jobs]
    requests = iter(
        [f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode() for body in bodies]
    )

    async def lane(reader, writer):
        with contextlib.closing(writer):
            for request in requests:
                writer.write(request)
                answer = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(
                    int(re.search(rb"content-length: (\d+)", answer)[1])
                )
                if not answer.startswith(b"HTTP/1.1 201"):
                    raise RuntimeError(f"a job was refused: {body.decode()}")

    lanes = [await asyncio.open_connection(url.hostname, url.port) for _ in jobs[:CONNECTIONS]]
    began = time.monotonic()
    await asyncio.gather(*(lane(*each) for each in lanes))
    return began


@contextlib.contextmanager
def new_rig():
    with tempfile.TemporaryDirectory(prefix="gangline-bench-") as folder:
        home = Home(Path(folder))
        with (
            running_cluster(home, UpOptions(brokers="", nodes=0)),
            remote_fleet(home.settings()) as fleet,
        ):
            yield Rig(home, fleet)


def percentiles_ms(seconds):
    ordered = sorted(seconds)
    return {
        name: round(1000 * ordered[math.ceil(share * len(ordered)) - 1], 2)
        for name, share in (("p50", 0.5), ("p99", 0.99))
    }
