import pytest

from tests.support.cluster import eventually

pytestmark = pytest.mark.kafka


def submit(cluster, tmp_path, text, *flags, status=0):
    (tmp_path / "jobs.yaml").write_text(text)
    return cluster.json("submit", tmp_path / "jobs.yaml", *flags, status=status)


def test_an_array_is_one_row_whose_failures_are_rerun_together(cluster, tmp_path):
    script = f"test -e {tmp_path}/fixed -o $GANGLINE_INDEX -lt 2 || exit 3; echo at $GANGLINE_INDEX"
    first = cluster.start("sweep", script, "--array", "0-3")
    assert cluster.reach("sweep", "failed")["array"]["failed"] == 2
    assert [row["name"] for row in cluster.json("jobs", "--search", "SWEEP")] == ["sweep"]
    members = cluster.json("jobs", "--array", first["id"], "--state", "failed")
    assert [row["index"] for row in members] == [2, 3]
    (tmp_path / "fixed").touch()
    again = cluster.json("requeue", "sweep")
    assert cluster.reach(again["id"], "succeeded")["array"]["succeeded"] == 2
    assert cluster.call("logs", f"{again['id']}_3").stdout == "at 3\n"


def test_jobs_follow_others_in_the_file_and_those_that_have_ended(cluster, tmp_path):
    rows = submit(
        cluster,
        tmp_path,
        "- {name: prepare, command: ['true']}\n"
        "- {name: learn, command: ['true'], after: prepare}\n"
        "- {name: alarm, command: ['true'], after: {job: learn, when: failure}}\n",
        "--wait",
        status=1,
    )
    assert [row["state"] for row in rows] == ["succeeded", "succeeded", "cancelled"]
    assert cluster.json("run", "--after", "learn", "--", "true")["state"] == "succeeded"
    refusal = cluster.json("run", "--after", "nothing", "--", "true", status=1)
    assert "no job named nothing" in refusal["problems"][0]


def test_filters_pick_the_jobs_to_hold_let_go_and_cancel(cluster, tmp_path):
    jobs = [f"- {{name: picked-{n}, command: [sleep, '99'], held: true}}" for n in range(3)]
    submit(cluster, tmp_path, "\n".join([*jobs, "- {name: spared, command: [x], held: true}"]))
    row = cluster.json("update", "picked-0", "--priority", "4", "--time-limit", "1h")
    assert (row["priority"], row["state"]) == (4, "pending")
    assert len(cluster.json("unhold", "--search", "picked")) == 3
    eventually(lambda: len(cluster.json("jobs", "--state", "running")) == 3)
    assert len(cluster.json("cancel", "--search", "picked")) == 3
    assert "held" in cluster.json("why", "spared")["reason"]
    cluster.call("cancel", status=2)
    done = cluster.call("cancel", "spared", "nobody", status=1)
    assert "(spared) cancelled" in done.stdout and "nobody" in done.stderr


def test_show_names_the_first_to_fail_with_its_last_lines(cluster):
    script = "if [ $GANGLINE_RANK = 1 ]; then echo out of cheese; exit 9; fi; sleep 99"
    cluster.start("broken", script, "--replicas", "2")
    row = cluster.reach("broken", "failed")
    assert (row["first_failure"]["rank"], row["first_failure"]["last_lines"]) == (
        1,
        ["out of cheese"],
    )
    assert [each["type"] for each in row["conditions"] if each["status"]] == ["Created", "Failed"]
    assert "  | out of cheese" in cluster.call("show", "broken").stdout


def test_a_dry_run_prints_each_replicas_variables_and_the_rank_table(cluster, tmp_path):
    job = "{name: a, command: [x], replicas: 2, devices: 2, framework: pytorch,"
    job += " ascend: {rank_table: '1.0'}}"
    (trial,) = submit(cluster, tmp_path, job, "--dry-run")
    assert [each["variables"]["RANK"] for each in trial["placement"]] == ["0", "1"]
    assert trial["placement"][1]["variables"]["GANGLINE_NODE"] == trial["placement"][1]["node"]
    assert trial["rank_table"]["server_count"] == "2"
