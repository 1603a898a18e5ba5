import pytest

from gangline.wire.codec import encode
from tests.support.rig import Rig, spec
from tests.support.story import Story


def test_the_most_urgent_goes_first_and_then_the_oldest():
    story = Story("""
        nodes: [{name: n}]
        jobs:
          - {name: first, devices: 8, runs_for: 1m}
          - {name: low, at: 1s, devices: 8, runs_for: 1m, priority: -1}
          - {name: old, at: 2s, devices: 7, runs_for: 1m}
          - {name: new, at: 3s, devices: 6, runs_for: 1m}
          - {name: urgent, at: 4s, devices: 8, runs_for: 1m, priority: 5}
    """).run()
    assert story.starts() == {"first": 0, "urgent": 60, "old": 120, "new": 180, "low": 240}


@pytest.mark.parametrize(("order", "start"), [("greedy", 2), ("balanced", 120), ("strict", 120)])
def test_a_job_passes_one_that_does_not_fit_only_as_the_order_allows(order, start):
    story = Story(f"""
        nodes: [{{name: n}}]
        policy: {{order: {order}}}
        jobs:
          - {{name: never, devices: 9}}
          - {{name: half, devices: 4, runs_for: 1m}}
          - {{name: whole, at: 1s, devices: 8, runs_for: 1m}}
          - {{name: small, at: 2s, devices: 1, runs_for: 1s}}
    """).run()
    assert story.starts()["small"] == start
    assert "can never fit" in story.job("never").reason


@pytest.mark.parametrize("size", ["devices: 3", "cpu: 4", "memory: 5Gi"])
def test_each_resource_limits_how_many_share_a_node(size):
    story = Story(f"""
        nodes: [{{name: n, count: 2, cpu: 8, memory: 10Gi}}]
        jobs: [{{name: five, replicas: 5, {size}}}, {{name: four, replicas: 4, {size}}}]
    """).run()
    assert list(story.starts()) == ["four"]


def test_small_jobs_fill_a_used_node_and_leave_whole_ones_whole():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs: [{name: a, devices: 3}, {name: b, devices: 3}, {name: c, devices: 8}]
    """).run()
    assert [job.attempts[0].nodes for job in story.jobs()] == [["n-0"], ["n-0"], ["n-1"]]


def test_roles_share_nodes_but_not_devices_and_ranks_follow_the_file():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs: [{name: a, roles: {master: {devices: 2}, worker: {replicas: 2, devices: 6}}}]
    """).run()
    launches = {
        each.rank: (start.role, sent.node, each.devices)
        for _, sent in story.commands
        for start in sent.start
        for each in start.launches
    }
    assert launches == {
        0: ("master", "n-0", [6, 7]),
        1: ("worker", "n-0", [0, 1, 2, 3, 4, 5]),
        2: ("worker", "n-1", [0, 1, 2, 3, 4, 5]),
    }


def test_a_cordoned_node_keeps_its_work_and_gets_no_more():
    story = Story("""
        nodes: [{name: n}]
        jobs: [{name: a, devices: 1, runs_for: 10m}, {name: b, at: 2m, devices: 1}]
        events: [{at: 1m, cordon: {node: n, reason: cabling}}, {at: 20m, uncordon: {node: n}}]
    """).run("5m")
    node = story.node("n")
    assert (node.state, node.reason, node.free_devices) == ("cordoned", "cabling", 0)
    assert story.run().starts() == {"a": 0, "b": 1200}
    assert story.causes("a") == ["finished"]


def test_a_drain_deadline_lets_short_work_finish():
    story = Story("""
        nodes: [{name: n, count: 2}]
        jobs: [{name: short, devices: 4, runs_for: 5m}, {name: long, devices: 4}]
        events: [{at: 1m, drain: {node: n-0, deadline: 9m}}]
    """).run()
    assert story.causes("short") == ["finished"]
    assert story.history("long") == [(0, 600, "drained"), (600, None, None)]
    assert story.node("n-0").state == "drained"


def test_gangs_on_one_node_get_different_ports():
    rig = Rig(1)
    commands = rig.step(*(rig.submit(spec(devices=0)) for _ in range(256)))
    assert len({start.port for start in commands["n0"].start}) == 256


def test_a_small_gangs_members_ride_in_its_commands():
    rig = Rig(3)
    start = rig.step(rig.submit(spec(replicas=4, devices=4)))["n1"].start[0]
    assert [(each.node, each.ranks) for each in start.members] == [("n0", [0, 1]), ("n1", [2, 3])]
    assert (rig.gangs, start.gang_offset) == ({}, None)


def test_bytes_on_the_bus_grow_linearly_with_a_gang():
    def size(replicas):
        rig = Rig(replicas)
        commands = rig.step(rig.submit(spec(replicas=replicas))).values()
        assert {(each.start[0].gang_offset, len(each.start[0].members)) for each in commands} == {
            (77, 0)
        }
        chunks = rig.gangs["1"]
        assert [rank for chunk in chunks for each in chunk.members for rank in each.ranks] == list(
            range(replicas)
        )
        assert [chunk.last for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
        return sum(len(encode(message)) for message in [*commands, *chunks])

    assert size(2500) < 11 * size(250)
