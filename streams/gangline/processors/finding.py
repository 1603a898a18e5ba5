"""Find one pool's jobs, the latest first, among those in its state and those in its store."""

import asyncio
import heapq
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter, itemgetter
from time import monotonic

from gangline.core.records import Job
from gangline.model.jobs import job_id
from gangline.processors.follower import Follower
from gangline.processors.listing import ACTIVE, FINISHED, JobFilter, Summary, admits_active
from gangline.processors.store import LAST_SERIAL

# So many serials are looked at before other requests have a turn.
BLOCK = 2048
# A search for something rare then ends its page short, so that nobody takes it for dead.
LONGEST_PAGE_S = 5.0


class Finder:
    def __init__(self, pool: Follower) -> None:
        self._pool = pool
        # For each whole block that a search has passed, its jobs' names, which never change.
        self._names: dict[int, str] = {}

    async def page(self, wanted: JobFilter, limit: int, before: int) -> tuple[list[Job], int]:
        """Also the serial below which there may be more, or 0."""
        found: list[Job] = []
        before, began = min(before, self._pool.state.pool.submissions + 1), monotonic()
        active = self.active(wanted)
        text = wanted.search if wanted.name is None and wanted.array is None else None
        while before > 1:
            if text and (skipped := self._past_blocks_without(text, before)) < before:
                before = skipped
            else:
                floor = (before - 1) // BLOCK * BLOCK if text else 0
                before = self._look(wanted, active, range(floor, before), found, limit)
            if len(found) == limit or monotonic() - began > LONGEST_PAGE_S:
                break
            await asyncio.sleep(0)
        return found, before if before > 1 else 0

    def latest_finished(self, wanted: JobFilter) -> Job | None:
        store = self._pool.store
        for serial, summary in store.candidates(wanted, LAST_SERIAL):
            if wanted.admits(summary):
                return store.finished_job(serial)
        return None

    def active(self, wanted: JobFilter) -> list[Job]:
        """Oldest first. Among them are all the active jobs that the filter admits."""
        state = self._pool.state
        if wanted.states.isdisjoint(ACTIVE):
            return []
        if wanted.name is not None:
            return [state.jobs[each] for each in state.relations.named.get(wanted.name, ())]
        if wanted.array is not None:
            return [state.jobs[each] for each in state.relations.members.get(wanted.array, ())]
        return list(state.jobs.values())

    def _candidates(
        self, wanted: JobFilter, active: list[Job], before: int
    ) -> Iterator[tuple[int, Job | Summary]]:
        """One of `active` that has ended since the page was begun is in the store by now."""
        end = bisect_left(active, before, key=attrgetter("serial"))
        older = map(active.__getitem__, reversed(range(end)))
        live = ((job.serial, job) for job in older if job.ended is None)
        if wanted.states.isdisjoint(FINISHED):
            return live
        finished = self._pool.store.candidates(wanted, before)
        return iter(heapq.merge(live, finished, key=itemgetter(0), reverse=True))

    def _look(
        self, wanted: JobFilter, active: list[Job], serials: range, found: list[Job], limit: int
    ) -> int:
        """Adds to `found`. Returns the serial below which it has not looked."""
        state, store = self._pool.state, self._pool.store
        for seen, (serial, each) in enumerate(self._candidates(wanted, active, serials.stop)):
            if serial < serials.start or seen == BLOCK:
                return serial + 1
            if admits_active(wanted, state, each) if isinstance(each, Job) else wanted.admits(each):
                if len(found) == limit:
                    return serial + 1
                if job := each if isinstance(each, Job) else store.finished_job(serial):
                    found.append(job)
        return 0

    def _past_blocks_without(self, text: str, before: int) -> int:
        """It reads the names of one new block at most."""
        block = (before - 1) // BLOCK
        while block in self._names and text not in self._names[block]:
            block, before = block - 1, block * BLOCK
        if 0 <= block < (self._pool.state.pool.submissions + 1) // BLOCK:
            if block not in self._names:
                self._names[block] = "\n".join(self._names_in(block)).lower()
            if text not in self._names[block]:
                return block * BLOCK
        return before

    def _names_in(self, block: int) -> set[str]:
        state, serials = self._pool.state, range(block * BLOCK, (block + 1) * BLOCK)
        # One that has just ended is in the changes until they are saved.
        jobs = ChainMap(state.jobs, state.changes.jobs if state.changes else {})
        held = filter(None, (jobs.get(job_id(state.pool.number, each)) for each in serials))
        stored = self._pool.store.candidates(JobFilter(), serials.stop)
        within = takewhile(lambda each: each[0] in serials, stored)
        return {job.spec.name for job in held} | {summary.name for _, summary in within}
