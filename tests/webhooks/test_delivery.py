import asyncio
import base64
import hashlib
import hmac
import json
import time

import pytest

from gangline.model.base import Refused
from gangline.webhooks import courier
from gangline.webhooks.endpoints import read_endpoints
from gangline.webhooks.messages import body_of
from gangline.webhooks.notices import Notice
from gangline.webhooks.outbox import Outbox
from gangline.wire.tasks import until_first_ends
from tests.support.receiver import SECRET, receiving


def notice(text, owner=None, kind="node.lost"):
    return Notice(kind, text, round(1000 * time.time()), owner, text, {})


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def deliver(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_WAIT_S", 0.01)

    def deliver(texts, done):
        async def watch():
            while not done(outbox):
                await asyncio.sleep(0.01)

        async def run():
            await sender.await_endpoints()
            for offset, text in enumerate(texts):
                outbox.add(sender.endpoints, notice(text), 0, offset)
            outbox.move_on(0, len(texts))
            await until_first_ends(sender.run(), watch())

        outbox = Outbox(tmp_path)
        sender = courier.Courier(tmp_path / "hooks.yaml", outbox, "c")
        asyncio.run(run())
        outbox.close()

    return deliver


def test_dead_endpoints_delay_no_other_and_lose_nothing_across_a_restart(
    receiver, deliver, tmp_path, caplog
):
    hooks = {name: {"on_call": True} for name in ("hung", "down", "well")}
    receiver.configure(tmp_path / "hooks.yaml", **hooks)
    receiver.statuses["/down"] = 503
    deliver("ab", lambda box: not box.standing("well").waiting and len(receiver.calls) > 4)
    assert summaries(receiver, "/well") == ["a", "b"] and not receiver.taken("/down")
    receiver.statuses.clear()
    deliver("", lambda box: not box.standing("down").waiting)
    assert receiver.taken("/down")[-2:] == receiver.taken("/well")
    assert len({call.headers["webhook-id"] for call in receiver.calls}) == 2
    assert "webhook down: HTTP status 503" in caplog.text and receiver.url not in caplog.text
    for _, headers, body, _ in receiver.calls:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.new(SECRET.encode(), signed, hashlib.sha256).digest()
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


def summaries(receiver, path):
    return [each["summary"] for each in receiver.taken(path)]


def test_a_message_that_is_refused_does_not_block_the_next(receiver, deliver, tmp_path):
    receiver.configure(tmp_path / "hooks.yaml", picky={"on_call": True})
    receiver.statuses["/picky"] = 400
    deliver("ab", lambda box: not box.standing("picky").waiting)
    assert [json.loads(call.body)["summary"] for call in receiver.calls] == list("aaabbb")


def test_in_a_chat_what_users_wrote_is_only_text():
    text = "<!channel> @here <https://a.example|b> [c](http://a.example) a.example\n# big"
    body = json.loads(body_of(notice(text), "c", slack=True))
    assert body["blocks"][0]["text"] == {"type": "plain_text", "text": body["text"], "emoji": False}
    assert not any(each in body["text"] for each in ("<", "@here", "://", "](", "a.example", "\n"))
    assert "&lt;!channel&gt; @here" in body["text"].replace("\u200b", "")


def test_each_endpoint_gets_only_what_is_its_own(receiver, tmp_path):
    hooks = {"ada": {"owners": "ada"}, "pager": {"on_call": True}}
    hooks["team"] = {"owners": ["*"], "events": ["job.failed"]}
    receiver.configure(file := tmp_path / "hooks.yaml", **hooks)

    def audience(*more):
        return [
            name for name, each in read_endpoints(file).items() if each.wants(notice("", *more))
        ]

    assert audience() == ["pager"]
    assert audience("ada", "job.failed") == ["ada", "team"]
    assert audience("bo", "job.succeeded") == []


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"url": "ftp://hidden"}, "a.url: must be https"),
        ({"secret": "hidden"}, "a.secret: must have at least 16"),
        ({"secret": None}, "a.secret: is required"),
        ({"events": ["job.ended"]}, "matches none"),
        ({"on_call": None}, "or on_call is required"),
    ],
)
def test_a_wrong_file_is_refused_without_showing_its_secrets(receiver, tmp_path, keys, cause):
    receiver.configure(file := tmp_path / "hooks.yaml", a={"on_call": True} | keys)
    with pytest.raises(Refused, match=cause) as refusal:
        read_endpoints(file)
    assert "hidden" not in str(refusal.value)
    file.chmod(0o644)
    with pytest.raises(Refused, match="chmod 600"):
        read_endpoints(file)
