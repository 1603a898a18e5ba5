import asyncio
import json
import os
import time

import psutil
import pytest

from gangline.api.aside import on_a_copy
from gangline.api.http import Failure
from gangline.model.base import Refused


def test_work_changes_only_its_copy():
    shared = [1]
    answer = asyncio.run(on_a_copy([], lambda: shared.append(2) or shared))
    assert (json.loads(answer), shared) == ([1, 2], [1])


@pytest.mark.parametrize(
    ("refusal", "status"), [(Failure(409, "a", "b"), 409), (Refused("a", "b"), 422)]
)
def test_a_refusal_comes_back_whole(refusal, status):
    def refuse():
        raise refusal

    with pytest.raises(Failure) as caught:
        asyncio.run(on_a_copy([], refuse))
    assert (caught.value.status, list(caught.value.problems)) == (status, ["a", "b"])


@pytest.mark.parametrize("work", [lambda: 1 / 0, lambda: os.kill(os.getpid(), 9)])
def test_a_child_that_crashes_is_an_error_and_no_answer(work):
    with pytest.raises(RuntimeError, match="ended with status"):
        asyncio.run(on_a_copy([], work))


def test_the_child_holds_none_of_our_files(tmp_path):
    with (tmp_path / "ours").open("w") as file:
        held = asyncio.run(
            on_a_copy([], lambda: [each.path for each in psutil.Process().open_files()])
        )
    assert file.name not in json.loads(held)


def test_a_request_that_is_given_up_leaves_no_child():
    before = psutil.Process().children()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(on_a_copy([], lambda: time.sleep(100)), 0.05))
    assert set(psutil.Process().children()) <= set(before)
