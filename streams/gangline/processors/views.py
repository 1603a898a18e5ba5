"""The job and node tables that people query, folded from the journal with the core's own rules."""

import asyncio
import contextlib
import heapq
from collections import Counter
from collections.abc import AsyncIterator, Callable
from itertools import chain, islice, repeat
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from gangline.core.jobs.arrays import member_name
from gangline.core.pools import pool_of_node
from gangline.core.records import Job
from gangline.core.state import State
from gangline.model.jobs import JOB_ID
from gangline.processors.finding import Finder
from gangline.processors.follower import Follower
from gangline.processors.listing import JobFilter, admits_active
from gangline.processors.store import LAST_SERIAL, Store
from gangline.wire.bus import Bus

SAVE_AFTER_S = 2


class Found(NamedTuple):
    state: State
    job: Job


class Views:
    def __init__(self, bus: Bus, followers: list[Follower], folder: Path) -> None:
        self.folder = folder
        self._bus, self.followers = bus, followers
        self._finders = [Finder(each) for each in followers]
        self.read = {each.partition: each.cursor.offset + 1 for each in followers}
        self._advanced, self._looking_up = asyncio.Event(), asyncio.Lock()
        self._ends: dict[Any, int] = {}
        self._lookups = self._ends_from = 0

    @property
    def states(self) -> list[State]:
        return [follower.state for follower in self.followers]

    async def follow(self) -> None:
        async with self._bus.consumer() as consumer:
            consumer.assign(list(self.read))
            for partition, offset in self.read.items():
                consumer.seek(partition, offset)
            unsaved: dict[Follower, float] = {}
            while True:
                fetched = await consumer.getmany(timeout_ms=200)
                for state in () if fetched else self.states:
                    state.refresh()  # while all is quiet
                for partition, records in fetched.items():
                    follower = self.followers[partition.partition]
                    for record in records:
                        await follower.take(record)
                    unsaved.setdefault(follower, monotonic())
                for follower, since in list(unsaved.items()):
                    # A job that has ended is found only in the store.
                    changes = follower.state.changes
                    if not changes or changes.endings or monotonic() - since > SAVE_AFTER_S:
                        follower.save()
                        del unsaved[follower]
                for partition in self.read:
                    # It ends the process, so that no half-built table ever answers.
                    self.followers[partition.partition].store.check()
                    self.read[partition] = await consumer.position(partition)
                self._advanced.set()
                self._advanced = asyncio.Event()

    async def advanced(self) -> None:
        await self._advanced.wait()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self.advanced()

    async def catch_up(self) -> None:
        """After this, whatever any API has acknowledged is in the tables."""
        asked = self._lookups
        # Whoever waits for one lookup is answered by the next, which begins after they all came.
        async with self._looking_up:
            if self._ends_from <= asked:
                self._lookups += 1
                self._ends, self._ends_from = await self._bus.ends(self.read), self._lookups
        ends = self._ends
        await self.until(lambda: all(self.read[each] >= end for each, end in ends.items()))

    async def list_jobs(
        self, wanted: JobFilter, limit: int, before: list[int]
    ) -> tuple[list[Found], list[int] | None]:
        """A page, latest first, and the `before` of the next: for each pool, a serial."""
        bounds = chain(before, repeat(LAST_SERIAL))
        pools = []
        for state, finder, bound in zip(self.states, self._finders, bounds, strict=False):
            jobs, reached = await finder.page(wanted, limit, bound)
            pools.append(([Found(state, job) for job in jobs], reached))
        pages = [found for found, _ in pools]
        page = list(islice(heapq.merge(*pages, key=lambda each: -each.job.submitted), limit))
        taken, rest = Counter(each.state for each in page), []
        for state, (found, bound) in zip(self.states, pools, strict=True):
            left = found[taken[state] :]
            rest.append(left[0].job.serial + 1 if left else bound)
        return page, rest if any(rest) else None

    def find_jobs(self, text: str, user: str | None = None, *, others: bool = True) -> list[Found]:
        """By id, that job. By name, those that are active, or else the latest. Oldest first.

        If the user has a job of that name, nobody else's counts. `12_5` is member 5 of array 12.
        """
        if parts := JOB_ID.fullmatch(text):
            if (pool := int(parts[2] or 0)) >= len(self.followers):
                return []
            state, store = self.followers[pool].state, self.followers[pool].store
            job = state.jobs.get(text) or store.finished_job(int(parts[1]))
            return [Found(state, job)] if job else []
        found = self._named(JobFilter(name=text, user=user))
        if not found and user is not None and others:
            found = self._named(JobFilter(name=text))
        array, _, index = text.partition("_")
        if not found and JOB_ID.fullmatch(array) and index.isdecimal() and len(index) < 20:
            for _, job in self.find_jobs(array):
                name = member_name(job.spec.name, int(index))
                found = self._named(JobFilter(name=name, array=array))
        return found

    def _named(self, wanted: JobFilter) -> list[Found]:
        pools = list(zip(self.states, self._finders, strict=True))
        active = [
            Found(state, job)
            for state, finder in pools
            for job in finder.active(wanted)
            if admits_active(wanted, state, job)
        ]
        if active:
            return sorted(active, key=_by_age)
        ended = [
            Found(state, job) for state, each in pools if (job := each.latest_finished(wanted))
        ]
        return sorted(ended, key=_by_age)[-1:]

    def pool_of_node(self, name: str) -> State | None:
        return pool_of_node(self.states, name)


def _by_age(found: Found) -> tuple[int, int]:
    return found.job.submitted, found.job.serial


@contextlib.asynccontextmanager
async def open_views(bus: Bus, folder: Path) -> AsyncIterator[Views]:
    """The caller runs `follow` to keep them fresh."""
    with contextlib.ExitStack() as stores:
        followers = []
        for pool in range(bus.layout.pools):
            store = Store(folder / f"pool-{pool}", keep_finished=True)
            stores.callback(store.close)
            followers.append(Follower(bus, pool, store))
            # A snapshot holds no finished jobs, so the views cannot start from one.
            await followers[-1].restore(use_snapshot=False)
            followers[-1].state.refresh()
        yield Views(bus, followers, folder)
