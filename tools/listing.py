"""CPU time that the API's views take for `gangline jobs` and `show`, with many finished jobs.

python -m tools.listing [JOBS]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from gangline.cli.jobs import FINISHED_IN_TABLE
from gangline.core.state import Changes
from gangline.processors.listing import FINISHED, JobFilter
from gangline.processors.store import Store
from gangline.processors.views import Views
from gangline.wire.journal import Cursor
from tests.support.story import Story

BATCH = 10_000
STORY = """
nodes: [{name: n, count: 1, devices: 8}]
jobs: [{name: a, at: 0s, devices: 8, runs_for: 1m}]
until: 5m
"""


def filled(folder, count):
    """Only the oldest job is in queue and project `rare`, so finding it is the worst case."""
    story, store = Story(STORY).run("5m"), Store(folder, keep_finished=True)
    (job,) = story.state.changes.jobs.values()
    for first in range(1, count + 1, BATCH):
        story.state.changes = Changes()
        for n in range(first, min(first + BATCH, count + 1)):
            group = "rare" if n == 1 else "usual"
            spec = replace(job.spec, name=f"{group}-{n}", queue=group, project=group)
            story.state.changes.jobs[str(n)] = replace(
                job, id=str(n), serial=n, spec=spec, user=f"u{n % 50}"
            )
        story.state.pool.submissions = n
        store.save(story.state, Cursor())
    pool = SimpleNamespace(state=story.state, store=store, partition=0, cursor=Cursor())
    return Views(None, [pool], folder)


def listed(views, **filters):
    rows, before, wanted = [], [], JobFilter(**{"states": FINISHED} | filters)
    while before is not None and len(rows) < FINISHED_IN_TABLE:
        page, before = asyncio.run(views.list_jobs(wanted, FINISHED_IN_TABLE - len(rows), before))
        rows += page
    return rows


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        views = filled(Path(folder), count)
        questions = {
            "jobs": lambda: listed(views),
            "jobs --state failed": lambda: listed(views, states=frozenset({"failed"})),
            "jobs --state failed,cancelled": lambda: listed(
                views, states=frozenset({"failed", "cancelled"})
            ),
            "jobs --user u7": lambda: listed(views, user="u7"),
            "jobs --queue usual": lambda: listed(views, queue="usual"),
            "jobs --queue rare": lambda: listed(views, queue="rare"),
            "jobs --project rare": lambda: listed(views, project="rare"),
            "jobs --search rare": lambda: listed(views, search="rare"),
            "jobs --search rar (a second search)": lambda: listed(views, search="rar"),
            "show rare-1": lambda: views.find_jobs("rare-1", "u2"),
            "show 1": lambda: views.find_jobs("1"),
        }
        for label, ask in questions.items():
            began = time.thread_time()
            rows = len(ask())
            print(f"{label:36}{rows:3} rows {1000 * (time.thread_time() - began):10,.1f} ms")
        views.followers[0].store.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
