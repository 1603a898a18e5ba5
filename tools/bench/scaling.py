"""Ten times the work through the code of the decider and the views, without Kafka."""

import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.core.step import step
from gangline.formats.jobs import parse_jobs
from gangline.model.journal import JournalInput
from gangline.model.nodes import Heartbeat, NodeReport
from gangline.model.requests import CancelJob, SubmitJob
from gangline.processors.store import Store
from gangline.wire.codec import Decoder, encode
from gangline.wire.collector import keep_pauses_short
from gangline.wire.commands import encode_commands
from gangline.wire.journal import Cursor, decode_events, encode_step, fold
from tools.bench.bursts import job
from tools.bench.fleet import SILENT_MS, Node

SMALL = {"nodes": 5000, "jobs": 4000, "gang size": 2000, "history": 3000}
BATCH, RUNS = 100, 3


class _Pipeline:
    def __init__(self, folder):
        self._decider, self._view = (State(Pool(0)), Cursor()), (State(Pool(0)), Cursor())
        self._store = Store(folder, keep_finished=True)
        self._now = 0

    def take(self, inputs):
        state, cursor = self._decider
        for first in range(0, len(inputs), BATCH):
            self._now += 1000
            batch = inputs[first : first + BATCH]
            events = step(state, self._now, batch)
            gangs = gangs_to_publish(state, events)
            chunks = [encode(chunk) for each in gangs.values() for chunk in each]
            commands = encode_commands(
                issue_commands(state, events, dict.fromkeys(gangs, len(chunks)))
            )
            given = [JournalInput("", 0, each) for each in batch]
            for _, data in encode_step(state, cursor, given, events, commands):
                fold(*self._view, decode_events(data), data, 0)
            self._store.save(*self._view)


def _reports(count):
    decoder = Decoder()
    beats = (decoder.decode(Node(n, SILENT_MS).heartbeat, Heartbeat) for n in range(count))
    return [NodeReport(1, n, 0, beat) for n, beat in enumerate(beats)]


def _submissions(count, replicas):
    specs = parse_jobs([[job(f"j{n}", replicas) for n in range(count)]], "bench", "")
    return [SubmitJob(f"s{n}", f"user-{n % 100}", spec) for n, spec in enumerate(specs)]


def _measure(kind, size):
    keep_pauses_short()
    if kind == "nodes":
        setting, work = [], _reports(size)
    elif kind == "history":
        cancels = [CancelJob(f"c{n}", "root", str(n + 1)) for n in range(size)]
        setting, work = (
            [],
            [each for pair in zip(_submissions(size, 1), cancels, strict=True) for each in pair],
        )
    else:
        setting, work = _reports(5000), _submissions(*((size, 1) if kind == "jobs" else (1, size)))
    with tempfile.TemporaryDirectory() as folder:
        pipeline, process = _Pipeline(Path(folder)), psutil.Process()
        pipeline.take(setting)
        began, before = time.process_time(), process.memory_info().rss
        pipeline.take(work)
        grown = (process.memory_info().rss - before) / 2**20
        return round(time.process_time() - began, 4), round(grown, 1)


def tenfold():
    """For each kind of growth, the CPU seconds and added MiB of the small case and of the large."""
    spawning = multiprocessing.get_context("spawn")

    def medians(kind, size):
        """The two cases take turns, so that both meet the same noise."""
        runs = [pool.submit(_measure, kind, each).result() for each in [size, 10 * size] * RUNS]
        cases = (zip(*runs[first::2], strict=True) for first in (0, 1))
        return [[statistics.median(each) for each in case] for case in cases]

    with ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        return {kind: medians(kind, size) for kind, size in SMALL.items()}
