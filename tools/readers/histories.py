"""`simulate`, and `audit` on the journal that it writes."""

import contextlib
import io
import json

from gangline.cli.main import app
from gangline.wire.codec import encode
from gangline.wire.export import read_journal, write_journal
from tools.readers.case import Case

HOUR_S = 3600


def story(rng, count, nodes, span_s):
    """A busy cluster with quotas, priorities, dependencies, faults, outages and reservations."""

    def job(n):
        return {
            "name": f"j{n}",
            "at": f"{span_s * n // count}s",
            "queue": f"team{rng.randrange(8)}",
            "user": f"u{rng.randrange(50)}",
            "priority": rng.choice([0, 0, 0, 5]),
            "runs_for": f"{rng.randint(60, 2 * HOUR_S)}s",
            "replicas": rng.choice([1, 1, 1, 2, 4]),
            "devices": rng.choice([0.5, 1, 2, 4, 8]),
        } | ({"after": f"j{rng.randrange(n)}"} if n % 5 == 4 else {})

    def events(n):
        at, node = rng.randrange(span_s), f"n-{rng.randrange(nodes)}"
        fault = {"node": node, "device": n % 8, "code": "xid-79"}
        booking = {"name": f"r{n}", "queue": "team0", "from": f"{at + HOUR_S}s", "for": "1h"}
        later = {"at": f"{at + HOUR_S}s"}
        first, *rest = rng.choice(
            [
                [{"fault": fault}, later | {"clear": fault}],
                [{"outage": {"node": node, "lasts": "20m", "reboot": True}}],
                [{"reserve": booking | {"devices": 8}}],
            ]
        )
        return [{"at": f"{at}s"} | first, *rest]

    queues = {f"team{n}": {"limit": "40%", "reservations": True} for n in range(8)}
    return json.dumps(
        {
            "nodes": [{"name": "n", "count": nodes}],
            "policy": {"queues": queues},
            "jobs": list(map(job, range(count))),
            "events": [event for n in range(count // 20) for event in events(n)],
        }
    )


def long_history(rng, count):
    return story(rng, count, 40, count * 80)


def wide_cluster(rng, count):
    return story(rng, count, max(count // 5, 10), 4 * HOUR_S)


def gangline(*words):
    with (
        contextlib.redirect_stdout(out := io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        if status := app([*map(str, words)], standalone_mode=False):
            raise RuntimeError(f"{words[0]} ended with status {status}")
    return out.getvalue()


def simulate(path):
    return gangline("simulate", path)


def journal_of(path):
    if not (journal := path.with_suffix(".avro")).exists():
        gangline("simulate", path, "--journal", journal)
    return journal


def verify(path):
    return gangline("audit", "verify", "--from", path)


def export(path):
    """The command reads only Kafka. Here a file stands in for that, and its reading counts."""
    with write_journal(path.with_suffix(".copy")) as journal:
        for record, _ in read_journal(path, check_digests=False):
            journal.add(record, encode(record))
    return journal.records


def state(path):
    return gangline("audit", "state", "--from", path)


def what_if(path):
    return gangline("audit", "what-if", "--from", path)


CASES = [
    Case("`simulate`, 40 nodes", "jobs", 3000, 60_000, ".json", long_history, simulate),
    Case("`simulate`, a node for 5 jobs", "jobs", 3000, 60_000, ".json", wide_cluster, simulate),
    *(
        Case(f"`audit {name}`", "jobs", 1000, 60_000, ".json", wide_cluster, read, journal_of)
        for name, read in [
            ("verify", verify),
            ("export", export),
            ("state", state),
            ("what-if", what_if),
        ]
    ),
]
