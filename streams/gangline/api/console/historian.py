"""The process that answers about the past, so that no replay ever holds up the API.

It reads one question to a line, and writes a status and the answer on one line. It ends when its
input does, or after a long time with no question.
"""

import asyncio
import contextlib
import gc
import heapq
import sys
from collections.abc import Iterable
from itertools import islice, repeat
from pathlib import Path

import msgspec
from aiokafka.errors import KafkaError

from gangline.api.console import questions as q
from gangline.api.console.chronicle import Chronicle
from gangline.api.console.overview import overview
from gangline.api.console.pages import calendar, job_page, node_page
from gangline.api.console.past import Past
from gangline.api.console.series import series
from gangline.api.http import Failure
from gangline.core.queue_rows import queue_rows
from gangline.core.records import Job
from gangline.core.rows import JobRow, job_rows
from gangline.core.state import State
from gangline.model.base import Refused
from gangline.model.jobs import JOB_ID
from gangline.processors.store import LAST_SERIAL
from gangline.processors.views import active_jobs
from gangline.wire.bus import connect
from gangline.wire.logs import start_logging
from gangline.wire.settings import Settings

IDLE_S = 1800
CATCH_UP_S = 1.0
INTERRUPTIONS_LISTED = 200


async def answer(pasts: list[Past], question: q.Question) -> object:
    at, chronicles = question.at, [past.chronicle for past in pasts]
    behind = [past for past in pasts if past.chronicle.state.pool.time <= at]
    await asyncio.gather(*(past.catch_up(CATCH_UP_S) for past in behind))
    behind = [each for each in behind if each.progress < 1 and each.chronicle.state.pool.time <= at]
    progress = min((past.progress for past in behind), default=1)
    if isinstance(question, q.Series):
        end = min([at, *(past.chronicle.state.pool.time for past in behind)])
        return series(chronicles, question.span, end) | {"indexed": round(progress, 2)}
    if behind:
        raise Failure(503, f"the journal is still being indexed; {progress:.0%} is done")
    if isinstance(question, q.Interruptions):
        most = INTERRUPTIONS_LISTED
        found = [row for each in chronicles for row in each.interruptions(at, question.job, most)]
        return sorted(found, key=lambda row: -row["time"])[:most]
    states = [await past.state_at(at) for past in pasts]
    match question:
        case q.Overview():
            return overview(states)
        case q.Queues():
            return [row for state in states for row in queue_rows(state)]
        case q.Calendar():
            return calendar(states, at, question.start, question.end)
        case q.NodePage():
            return node_page(states, question.node)
        case q.Jobs():
            return _jobs(chronicles, states, question)
        case q.JobPage():
            state, job = _find_job(chronicles, states, question.job)
            return job_page(state, job, at, owned=question.caller.owns(job.user))


def _jobs(chronicles: list[Chronicle], states: list[State], question: q.Jobs) -> list[JobRow]:
    wanted, rows = question.wanted, [job_rows(state) for state in states]
    lists: list[Iterable[Job]] = []
    for chronicle, state in zip(chronicles, states, strict=True):
        active = active_jobs(state, wanted, LAST_SERIAL)
        lists += [
            sorted(active, key=lambda job: -job.serial),
            chronicle.finished_jobs(state, wanted),
        ]
    pooled = [zip(repeat(place // 2), jobs) for place, jobs in enumerate(lists)]
    latest = heapq.merge(*pooled, key=lambda each: (-each[1].submitted, -each[1].serial))
    page = islice(latest, question.skip, question.skip + question.limit)
    return [rows[pool](job) for pool, job in page]


def _find_job(chronicles: list[Chronicle], states: list[State], job_id: str) -> tuple[State, Job]:
    if (parts := JOB_ID.fullmatch(job_id)) and (pool := int(parts[2] or 0)) < len(states):
        state, serial = states[pool], int(parts[1])
        if job := state.jobs.get(job_id) or chronicles[pool].finished_job(serial, state.pool.time):
            return state, job
    raise Failure(404, f"no job had the id {job_id} at that time")


async def serve(folder: Path) -> None:
    lines = asyncio.StreamReader(limit=2**20)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(lines), sys.stdin
    )
    folder.mkdir(0o700, parents=True, exist_ok=True)
    async with connect(Settings.from_environment()) as bus:
        pasts: list[Past] = []
        while line := await asyncio.wait_for(lines.readline(), IDLE_S):
            try:
                while len(pasts) < bus.layout.pools:  # here, so that the caller hears a refusal
                    pasts.append(await Past.open(bus, folder, len(pasts)))
                status, value = 200, await answer(pasts, msgspec.json.decode(line, type=q.Question))
            except Refused as error:
                status, value = error.status if isinstance(error, Failure) else 503, error.problems
            except KafkaError:
                status, value = 503, ["Kafka is not answering, so the journal cannot be read"]
            sys.stdout.buffer.write(b"%d %s\n" % (status, msgspec.json.encode(value)))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    # Both as in the API, whose log it shares.
    start_logging("historian", Settings.from_environment().cluster)
    gc.set_threshold(50_000)
    with contextlib.suppress(TimeoutError, BrokenPipeError, KeyboardInterrupt):
        asyncio.run(serve(Path(sys.argv[1])))
