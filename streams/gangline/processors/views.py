"""The job and node tables that people query, folded from the journal with the core's own rules."""

import asyncio
import contextlib
import heapq
from collections.abc import AsyncIterator, Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gangline.core.records import Job
from gangline.core.state import State
from gangline.model.jobs import JOB_ID
from gangline.processors.follower import Follower
from gangline.processors.store import Store
from gangline.wire.bus import Bus


class Found(NamedTuple):
    state: State
    job: Job


class Views:
    def __init__(self, bus: Bus, followers: list[Follower], folder: Path) -> None:
        self.folder = folder
        self._bus, self._followers = bus, followers
        self._read = {each.partition: each.cursor.offset + 1 for each in followers}
        self._advanced = asyncio.Event()

    @property
    def states(self) -> list[State]:
        return [follower.state for follower in self._followers]

    async def follow(self) -> None:
        async with self._bus.consumer() as consumer:
            consumer.assign(list(self._read))
            for partition, offset in self._read.items():
                consumer.seek(partition, offset)
            while True:
                for partition, records in (await consumer.getmany(timeout_ms=200)).items():
                    follower = self._followers[partition.partition]
                    for record in records:
                        await follower.take(record)
                    follower.save()
                for partition in self._read:
                    self._read[partition] = await consumer.position(partition)
                self._advanced.set()
                self._advanced = asyncio.Event()

    async def advanced(self) -> None:
        await self._advanced.wait()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self.advanced()

    async def catch_up(self) -> None:
        """After this, whatever any API has acknowledged is in the tables."""
        ends = await self._bus.ends(self._read)
        await self.until(lambda: all(self._read[each] >= end for each, end in ends.items()))

    def active_jobs(self) -> list[Found]:
        return [Found(state, job) for state in self.states for job in state.jobs.values()]

    def finished_jobs(self, limit: int) -> list[Found]:
        """The latest submissions."""
        pools = [
            [Found(each.state, job) for job in islice(each.store.finished_jobs(), limit)]
            for each in self._followers
        ]
        return list(islice(heapq.merge(*pools, key=lambda found: -found.job.submitted), limit))

    def find_jobs(self, name_or_id: str) -> list[Found]:
        """By id, that job. By name, those that are active, or else the latest. Oldest first."""
        if parts := JOB_ID.fullmatch(name_or_id):
            if (pool := int(parts[2] or 0)) >= len(self._followers):
                return []
            state, store = self._followers[pool].state, self._followers[pool].store
            job = state.jobs.get(name_or_id) or store.finished_job(int(parts[1]))
            return [Found(state, job)] if job else []
        active = [found for found in self.active_jobs() if found.job.spec.name == name_or_id]
        finished = [
            Found(each.state, job)
            for each in self._followers
            if (job := each.store.latest_finished(name_or_id))
        ]
        return sorted(active, key=by_age) or sorted(finished, key=by_age)[-1:]

    def pool_of_node(self, name: str) -> State | None:
        """A node that has changed pool is also in its former one, as having left."""
        states = [state for state in self.states if name in state.nodes]
        return max(states, key=lambda state: state.nodes[name].version, default=None)


def by_age(found: Found) -> tuple[int, int]:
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
        yield Views(bus, followers, folder)
