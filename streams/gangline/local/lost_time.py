"""Tell a restored cluster's pools to use no id that was given out after the backup."""

import asyncio
import time
import uuid

from gangline.local.accounts import own_account
from gangline.local.home import Home
from gangline.model.requests import NoteRestore
from gangline.wire.bus import connect
from gangline.wire.codec import encode
from gangline.wire.settings import Settings
from gangline.wire.topics import Topic

# In a restored home until its pools have been told. Its time is that of the backup.
MARK = "restored"
# Nobody knows how many were given out. These allow for a burst, and then for a flood without end.
_LEAST_SKIPPED, _SKIPPED_A_SECOND = 1_000_000, 1000


def note_restore(settings: Settings, lost_s: float) -> None:
    """Before any decider runs, so that it is among the inputs of their first step."""
    skip = _LEAST_SKIPPED + _SKIPPED_A_SECOND * max(round(lost_s), 0)
    request = encode(NoteRestore(uuid.uuid4().hex, own_account(), skip))

    async def send() -> None:
        async with connect(settings) as bus, bus.producer() as producer:
            await bus.publish_schemas(producer, NoteRestore)
            for pool in range(bus.layout.pools):
                await producer.send_and_wait(bus.name(Topic.ADMIN), request, partition=pool)

    asyncio.run(send())


def note_restore_if_marked(home: Home, settings: Settings) -> None:
    if (mark := home.path / MARK).exists():
        note_restore(settings, time.time() - mark.stat().st_mtime)
        mark.unlink()
