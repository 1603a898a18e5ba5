"""An auditor: list who asked for what, and then have every decision checked.

python examples/auditor.py [BOOKMARK_FILE]

With a file, each run goes on from where the last one ended.
"""

import sys
import time
from pathlib import Path

from gangline.client import connect
from gangline.model.requests import Request

file = Path(sys.argv[1]) if sys.argv[1:] else None
bookmark = file.read_text() if file and file.exists() else ""

with connect() as cluster:
    for step in cluster.journal(after=bookmark):
        for given in step.inputs:
            if isinstance(request := given.message, Request):
                when = time.strftime("%F %T", time.localtime(step.time / 1000))
                print(f"{when} pool {step.pool}: {type(request).__name__} by {request.user!r}")
        bookmark = step.bookmark
    if file:
        file.write_text(bookmark)
    for pool in cluster.verify():
        print(f"pool {pool.pool}: all {pool.steps} steps were decided as they should have been")
