"""Write what this release stores, for later releases to open: `python -m tools.write_stored`.

Run it for each release. It replaces only the file of its own version.
"""

import json
import tarfile
import tempfile
from pathlib import Path

from fastavro.schema import to_parsing_canonical_form
from msgspec.structs import replace

from gangline import __version__
from gangline.agent.launcher import LaunchOptions
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.model.commands import Command, Launch, Start
from gangline.model.faults import FaultEvent
from gangline.model.programs import Program
from gangline.processors import snapshots
from gangline.processors.store import Store
from gangline.processors.tenure import Tenure
from gangline.wire.codec import encode
from gangline.wire.schemas import MESSAGES, schema_of
from gangline.wire.topics import Topic
from tests.stored.samples import RELEASES, facts_of, folded
from tests.support.journals import records_of, simulate
from tests.support.rig import beat, running
from tests.support.story import workload_of

# It ends with jobs that run, wait and have ended, and with a fault and a booking in force.
STORY = """
nodes: [{name: n, count: 5, devices: 8, model: h100, labels: {rack: r1}}]
policy: {queues: {default: {}, team: {guarantee: {devices: 8}}}}
jobs:
  - {name: struck, replicas: 2, devices: 8, runs_for: 10h, env: {NOTE: "naïve 💥"}}
  - {name: done, devices: 1, runs_for: 1m, queue: team}
  - {name: crashed, devices: 1, runs_for: 1h, retries: 0}
  - {name: dropped, devices: 1, runs_for: 1h}
  - {name: sweep, devices: 0.5, array: 0-2, runs_for: 30s}
  - {name: waiting, at: 9m, replicas: 5, devices: 8, runs_for: 1h}
events:
  - {at: 2m, fault: {node: n-0, device: 3, code: xid-54}}
  - {at: 4m, crash: {job: crashed, replica: 0, exit_code: 1}}
  - {at: 5m, cancel: {job: dropped}}
  - {at: 6m, outage: {node: n-4, lasts: 1m, reboot: true}}
  - {at: 8m, cordon: {node: n-4, reason: cabling}}
  - {at: 9m, reserve: {name: night, replicas: 1, devices: 8, from: 20h, for: 1h}}
until: 10m
"""


def write_pool(folder):
    simulate(workload_of(STORY), folder / "export.avro")
    # As they are in Kafka.
    records = [encode(each) for each in records_of(folder / "export.avro")]
    (folder / "journal.hex").write_text("".join(f"{each.hex()}\n" for each in records))
    state, cursor = folded(folder)
    (folder / "facts.json").write_text(json.dumps(facts_of(state), indent=1))
    (folder / "snapshot").write_bytes(snapshots.pack(state, cursor))
    store = Store(folder / "views", keep_finished=True)
    store.save(state, cursor)
    store.close()
    for log in (folder / "views").glob("LOG*"):  # it names the host
        log.unlink()


def write_monitor(folder):
    tenure = Tenure("monitor", [])
    tenure.absorb(Topic.HEARTBEATS, 0, 1000, beat("n-0", running("1.0.0", [3])))
    for offset in range(3):
        tenure.absorb(Topic.FAULTS, offset, 1000, FaultEvent(f"{offset}", "n-0", 3, "xid-79"))
    rows = {key.decode(): row.hex() for key, row in tenure.take_output()[1]}
    (folder / "monitor.json").write_text(json.dumps(rows))


def write_agent(folder):
    node = Node(folder / "agent", LaunchOptions(), Ledger("n-0", "boot", 0, wants_resync=False))
    start = Start("1", "a", 0, "main", 1, [Launch("1.0.0", 0, [3])], Program(["train"]), 20_000, 9)
    node.ledger.apply(command := Command("n-0", "boot", 0, 1, 1, [start]))
    node.ledger.apply(replace(command, sequence=2, start=[]))
    node.ledger.held["1.0.0"].ended(7)
    node.offset = 12
    node.save()


def schemas():
    def without_docs(schema):
        return json.loads(json.dumps(schema), object_hook=lambda each: _but(each, "doc"))

    for kind in MESSAGES:
        lean = without_docs(schema_of(kind))
        assert to_parsing_canonical_form(lean) == to_parsing_canonical_form(schema_of(kind))
        yield kind.__name__, lean


def _but(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_release(target):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "schemas.json").write_text(json.dumps(dict(schemas())))
        for write in (write_pool, write_monitor, write_agent):
            write(folder)
        with tarfile.open(target, "w:xz") as archive:
            archive.add(folder, ".", filter=_anonymous)


if __name__ == "__main__":
    RELEASES.mkdir(exist_ok=True)
    write_release(file := RELEASES / f"{__version__}.tar.xz")
    print(f"wrote {file.name}, {file.stat().st_size:,} bytes")
