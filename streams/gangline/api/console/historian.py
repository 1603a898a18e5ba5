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
from zoneinfo import ZoneInfo

import msgspec
from aiokafka.errors import KafkaError

from gangline.api.accounts import Accounts
from gangline.api.answers import answer_line, refusal_line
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
from gangline.processors.listing import admits_active
from gangline.reports.usage.periods import Period
from gangline.wire.bus import Bus, connect
from gangline.wire.logs import start_logging
from gangline.wire.settings import Settings

IDLE_S = 1800
CATCH_UP_S = 1.0
INTERRUPTIONS_LISTED = 200


async def answer(pasts: list[Past], question: q.ConsoleQuestion) -> object:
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
    wanted, rows = question.wanted, [job_rows(state, brief=True) for state in states]
    lists: list[Iterable[Job]] = []
    for chronicle, state in zip(chronicles, states, strict=True):
        active = (job for job in reversed(state.jobs.values()) if admits_active(wanted, state, job))
        lists += [active, chronicle.finished_jobs(state, wanted)]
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


class _Historian:
    """Opens nothing before a question needs it, so that the caller hears of any refusal."""

    def __init__(self, bus: Bus, folder: Path) -> None:
        self._bus, self._folder = bus, folder / "history"
        self._pasts: list[Past] = []
        self._accounts = Accounts(bus, folder / "usage.sqlite")

    async def answer(self, question: q.Question) -> object:
        if isinstance(question, q.Usage):
            period = Period(question.start, question.at, ZoneInfo(question.zone))
            return await self._accounts.usage(question.by, period)
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        while len(self._pasts) < self._bus.layout.pools:
            self._pasts.append(await Past.open(self._bus, self._folder, len(self._pasts)))
        return await answer(self._pasts, question)


async def serve(folder: Path) -> None:
    lines = asyncio.StreamReader(limit=2**20)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(lines), sys.stdin
    )
    async with connect(Settings.from_environment()) as bus:
        historian = _Historian(bus, folder)
        while line := await asyncio.wait_for(lines.readline(), IDLE_S):
            question: q.Question = msgspec.json.decode(line, type=q.Question)
            try:
                said = answer_line(await historian.answer(question))
            except Refused as refusal:
                said = refusal_line(refusal, 503)
            except KafkaError:
                cause = "Kafka is not answering, so the journal cannot be read"
                said = refusal_line(Refused(cause), 503)
            sys.stdout.buffer.write(said)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    # Both as in the API, whose log it shares.
    start_logging("historian", Settings.from_environment().cluster)
    gc.set_threshold(50_000)
    with contextlib.suppress(TimeoutError, BrokenPipeError, KeyboardInterrupt):
        asyncio.run(serve(Path(sys.argv[1])))
