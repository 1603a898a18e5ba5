import asyncio

import pytest

from gangline.wire.channel import PIECE_BYTES, WINDOW_BYTES, Closed, channel_over
from gangline.wire.sessions import Done


async def settle():
    for _ in range(50):
        await asyncio.sleep(0)


def test_a_sender_waits_for_a_reader_and_loses_nothing():
    async def story():
        there, back, sent = asyncio.Queue(), asyncio.Queue(), []
        async with (
            channel_over(there.put, back.get) as near,
            channel_over(back.put, there.get) as far,
        ):

            async def flood():
                for number in range(40):
                    await near.send(piece := bytes([number]) * PIECE_BYTES)
                    sent.append(piece)
                await near.send(Done(7))

            flooding = asyncio.create_task(flood())
            await settle()
            assert len(sent) * PIECE_BYTES == WINDOW_BYTES
            assert [await far.receive() for _ in range(41)] == [*sent, Done(7)]
            await flooding

    asyncio.run(story())


@pytest.mark.parametrize("frames", [["{"], ['{"type": "Size"}'], [b"x" * PIECE_BYTES] * 40])
def test_a_peer_that_talks_nonsense_or_does_not_wait_is_hung_up_on(frames):
    async def story():
        incoming = asyncio.Queue()
        for frame in frames:
            incoming.put_nowait(frame)
        async with channel_over(asyncio.Queue().put, incoming.get) as channel:
            await settle()
            with pytest.raises(Closed):
                await channel.send(b"")

    asyncio.run(story())
