import asyncio
import threading
from types import SimpleNamespace

import pytest

from gangline.api.fairness import Turns, read_aside, room_for, sender_of
from gangline.api.grants import mint
from gangline.api.http import Failure
from gangline.model import limits
from gangline.model.access import Clearance
from gangline.model.requests import SubmitJob
from tests.support.rig import Rig, spec


def test_a_flood_waits_for_itself_and_past_the_limit_is_refused():
    async def story():
        turns, served, go = Turns(turn_s=None), [], asyncio.Event()

        async def request(user):
            async with turns.turn(user):
                served.append(user)
                await go.wait()

        room = limits.REQUESTS_AT_ONCE + limits.REQUESTS_WAITING
        tasks = [asyncio.create_task(request(user)) for user in ["ada"] * (room + 1) + ["bob"]]
        await asyncio.sleep(0)
        assert served == ["ada"] * limits.REQUESTS_AT_ONCE + ["bob"]
        assert tasks.pop(room).exception().status == 429
        tasks.pop(100).cancel()
        go.set()
        await asyncio.gather(*tasks)
        assert served.count("ada") == room - 1

    asyncio.run(story())


def test_a_long_poll_gives_up_its_place():
    async def story():
        turns = Turns(1, 0.01)
        async with turns.turn("ada"), asyncio.timeout(60), turns.turn("ada"):
            return True

    assert asyncio.run(story())


def test_a_users_tokens_share_turns_that_a_guess_cannot_take():
    def sender(token):
        request = SimpleNamespace(headers={"authorization": f"Bearer {token}"}, scope={})
        return sender_of(request, {grant.id: grant for _, grant in tokens})

    tokens = [mint("ada", Clearance.USER, None) for _ in range(2)]
    assert [sender(token) for token, _ in tokens] == ["ada", "ada"]
    assert sender(tokens[0][0][:-40] + "0" * 40) != "ada"


def test_only_a_long_body_is_read_in_another_thread():
    threads = [asyncio.run(read_aside("ada", size, threading.get_ident)) for size in (10, 10**6)]
    assert threads[0] == threading.get_ident() != threads[1]


def test_a_user_has_only_so_many_unfinished_jobs(monkeypatch):
    monkeypatch.setattr(limits, "JOBS_PER_USER", 3)
    rig = Rig()
    rig.step(*(had := [rig.submit(spec()) for _ in range(2)]))

    def room(user, *ids):
        requests = [(rig.state, SubmitJob(each, user, spec())) for each in ids]
        return room_for(user, requests, [rig.state])

    retried = [each.request for each in had]
    with room("ada", "x"), room("bob", "a", "b", "c"), room("ada", *retried):
        refused = pytest.raises(Failure, match=r"ada has 3 unfinished jobs.* limit of 3")
        with refused, room("ada", "y"):
            pass
    with room("ada", "y"):
        pass
