"""Read several partitions as one stream of committed records."""

import heapq
from collections import deque
from collections.abc import AsyncGenerator
from operator import attrgetter
from typing import Any

from gangline.wire.bus import Consumer, Record

BATCH_RECORDS = 500
by_time = attrgetter("timestamp")


async def read_ranges(
    consumer: Consumer, ranges: dict[Any, range]
) -> AsyncGenerator[list[Record], None]:
    """The offsets of each assigned partition, merged by the broker's time."""
    queues: dict[Any, deque[Record]] = {each: deque() for each in ranges if ranges[each]}
    unfinished = set(queues)
    for partition in queues:
        consumer.seek(partition, ranges[partition].start)
    while queues:
        while empty := [each for each in unfinished if not queues[each]]:
            fetched = await consumer.getmany(*empty, timeout_ms=100)
            for partition in empty:
                end = ranges[partition].stop
                queues[partition] += (r for r in fetched.get(partition, ()) if r.offset < end)
                # Commit markers take up offsets, so the last record's cannot tell the end.
                if await consumer.position(partition) >= end:
                    unfinished.remove(partition)
        queues = {each: queue for each, queue in queues.items() if queue}
        heads = [(queue[0].timestamp, each) for each, queue in queues.items()]
        heapq.heapify(heads)
        batch: list[Record] = []
        while heads and len(batch) < BATCH_RECORDS:
            queue = queues[partition := heapq.heappop(heads)[1]]
            batch.append(queue.popleft())
            if queue:
                heapq.heappush(heads, (queue[0].timestamp, partition))
            elif partition in unfinished:
                break
        yield batch


async def read_on(
    consumer: Consumer, offsets: dict[Any, int]
) -> AsyncGenerator[list[Record], None]:
    """For ever, as records are committed."""
    for partition, offset in offsets.items():
        consumer.seek(partition, offset)
    while True:
        fetched = await consumer.getmany(timeout_ms=1000, max_records=BATCH_RECORDS)
        yield list(heapq.merge(*fetched.values(), key=by_time))
