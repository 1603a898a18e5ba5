"""How to read what tools/write_stored.py wrote, and what must survive in it."""

import json
from pathlib import Path

from gangline.core.records import Pool
from gangline.core.state import Changes, State
from gangline.model.journal import JournalRecord
from gangline.wire.codec import Decoder
from gangline.wire.journal import Cursor, fold

RELEASES = Path(__file__).with_name("releases")


def schemas_in(folder):
    return json.loads((folder / "schemas.json").read_text())


def folded(folder):
    """The state at the end of its journal, with the finished jobs among its changes."""
    decoder, state, cursor = Decoder(), State(Pool(0)), Cursor()
    decoder.learn(json.dumps(schemas_in(folder)["JournalRecord"]))
    state.changes = Changes()
    for offset, line in enumerate((folder / "journal.hex").read_text().split()):
        data = bytes.fromhex(line)
        fold(state, cursor, decoder.decode(data, JournalRecord), data, offset)
    return state, cursor


def facts_of(state):
    """What people would miss. How the core keeps it may change freely."""
    return {
        "jobs": {
            job.id: {
                "name": job.spec.name,
                "user": job.user,
                "env": job.spec.roles[0].program.env,
                "outcome": job.outcome,
                "causes": [each.cause for each in job.attempts],
            }
            for job in state.changes.jobs.values()
        },
        "nodes": {
            node.name: {
                "service": node.service,
                "reason": node.reason,
                "faults": sorted(node.faults),
                "replicas": {each.launch: each.devices for each in node.replicas.values()},
            }
            for node in state.nodes.values()
        },
        "reservations": [each.spec.name for each in state.reservations.values()],
        "queues": list(state.pool.policy.queues),
    }
