import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import Cluster

pytestmark = pytest.mark.kafka
FRIDAY = ("--from", "friday 18:00", "--for", "12h", "--time-zone", "Asia/Tokyo")


@pytest.fixture
def users(cluster, tmp_path):
    def as_user(name):
        (file := tmp_path / name).write_text(cluster.call("token", "create", "--user", name).stdout)
        return Cluster(cluster.home, GANGLINE_TOKEN_FILE=str(file))

    yield as_user("ada"), as_user("bo")
    for row in cluster.json("reservation list"):
        cluster.call("reservation", "delete", row["name"])


def test_of_two_who_race_for_the_last_capacity_one_wins_and_only_they_may_change_it(cluster, users):
    def book(number):
        flags = (f"race-{number}", "--devices=4", *FRIDAY, "--json")
        return users[number].call("reservation", "add", *flags, status=None)

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(book, range(2)))
    assert sorted(each.returncode for each in answers) == [0, 1]
    won = answers[0].returncode
    name, owner, other = f"race-{won}", users[won], users[1 - won]
    assert json.loads(answers[won].stdout)["user"] == ["ada", "bo"][won]
    assert "over-commit: 4 devices short at Fri" in answers[1 - won].stderr
    assert "would fit is from Sat" in answers[1 - won].stderr

    assert "or an administrator" in other.call("reservation", "delete", name, status=1).stderr
    told = owner.call("reservation", "update", name, "--until=7am", "--time-zone=Asia/Tokyo").stdout
    assert "07:00 JST (UTC+09:00)" in told
    assert "At most 4 of 6 devices are booked" in other.call("reservation", "list").stdout


def test_a_job_waits_for_its_reservation_and_runs_in_it(cluster, users):
    cluster.json("reservation add", "now", "--devices=4", "--from=in 3s", "--for=10m")
    cluster.start("own", "true", "--replicas=2", "--devices=2", "--reservation=now")
    (row,) = cluster.json("reservation list")
    assert cluster.reach("own", "succeeded")["attempts"][0]["start"] >= row["start"]
