from gangline.core.queue_rows import why
from gangline.core.rows import replica_row, replica_rows
from tests.support.story import Story


def test_one_replicas_row_is_that_of_the_whole_gang_for_survivors_too():
    story = Story("""
    nodes: [{name: n, count: 4, devices: 8}]
    jobs: [{name: a, replicas: 6, devices: 4, restart: replica, runs_for: 1h}]
    events: [{at: 2m, fault: {node: n-1, device: 0, code: xid-79}}]
    until: 1h
    """).run("10m")
    (job,) = story.state.jobs.values()
    rows = replica_rows(job, 1)
    assert {row.launch.split(".")[1] for row in rows} == {"0", "1"}
    assert [replica_row(job, 1, rank) for rank in range(6)] == rows


def test_every_node_is_counted_under_one_cause():
    story = Story("""
    nodes:
      - {name: ib, count: 4, devices: 8, labels: {fabric: ib}}
      - {name: eth, count: 3, devices: 8}
    jobs:
      - {name: a, replicas: 2, devices: 8, require: {fabric: ib}, runs_for: 1h}
      - {name: b, at: 2m, replicas: 2, devices: 8, require: {fabric: ib}, runs_for: 1h}
    events:
      - {at: 1m, cordon: {node: ib-3}}
      - {at: 1m, cordon: {node: eth-0}}
    until: 1h
    """).run("3m")
    assert why(story.state, story.state.jobs["2"], story.state.pool.time).nodes == {
        "lacking a required label": 3,
        "short of devices": 2,
        "with room": 1,
        "cordoned or drained": 1,
    }


def test_waiting_jobs_that_may_preempt_the_same_jobs_are_each_told_their_own_shortfall():
    story = Story("""
    nodes: [{name: n, count: 4, devices: 8}]
    jobs:
      - {name: fixed, replicas: 3, devices: 8, preemptible: false, runs_for: 1h}
      - {name: small, devices: 8, runs_for: 1h}
      - {name: two, at: 1m, priority: 1, replicas: 2, devices: 8, runs_for: 1h}
      - {name: three, at: 1m, priority: 1, replicas: 3, devices: 8, runs_for: 1h}
    until: 1h
    """).run("2m")
    told = [row.reason.partition("preempting all that it may, ")[2] for row in story.jobs()[2:]]
    assert told == [
        "there is room for 1, which is 1 replica (8 devices) short",
        "there is room for 1, which is 2 replicas (16 devices) short",
    ]
