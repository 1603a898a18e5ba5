from collections import Counter

import pytest

from gangline.core.queue_rows import queue_rows
from gangline.formats.policy import parse_policy, policy_document
from gangline.model.base import Refused
from gangline.sim.torture.workloads import random_shared_workload
from tests.support.story import Story, workload_of


def many(count, queue, keys="devices: 1", prefix=None):
    name = prefix or queue
    return "".join(
        f"\n          - {{name: {name}{n}, queue: {queue}, {keys}}}" for n in range(count)
    )


def used(story):
    return {row.name: row.used["devices"] for row in queue_rows(story.state) if row.used["devices"]}


def test_weights_divide_the_pool_at_each_level():
    story = Story(f"""
        nodes: [{{name: n, count: 2}}]
        policy: {{queues: {{a: {{weight: 3, queues: {{x: , y: {{weight: 2}}}}}}, b: }}}}
        jobs:{many(20, "a.x")}{many(20, "a.y")}{many(20, "b")}
    """).run()
    assert used(story) == {"a": 12, "a.x": 4, "a.y": 8, "b": 4}


def test_fair_share_equalises_each_queues_dominant_resource():
    story = Story(f"""
        nodes: [{{name: n, cpu: 9, memory: 18Gi}}]
        jobs:{many(9, "a", "cpu: 1, memory: 4Gi")}{many(9, "b", "cpu: 3, memory: 1Gi")}
    """).run()
    assert Counter(job.queue for job in story.jobs() if job.attempts) == {"a": 3, "b": 2}


@pytest.mark.parametrize(("half_life", "first"), [("1d", "b0"), ("1s", "a0")])
def test_fair_share_remembers_recent_use(half_life, first):
    later = "at: 2h, devices: 8"
    story = Story(
        f"""
        nodes: [{{name: n}}]
        policy: {{usage_half_life: {half_life}}}
        jobs:
          - {{name: earlier, queue: a, devices: 8, runs_for: 1h}}{many(1, "a", later)}{many(1, "b", later)}
    """
    ).run()
    assert list(story.starts()) == ["earlier", first]


def test_limits_bind_a_queue_its_children_and_each_user():
    story = Story(f"""
        nodes: [{{name: n, count: 4}}]
        policy:
          queues:
            team: {{limit: 50%, queues: {{a: {{limit: 4}}, b: {{user_limit: 5}}, c: }}}}
        jobs:{many(9, "a")}{many(9, "b", "devices: 1, user: ada", "ada")}{many(2, "b")}{many(9, "c", "at: 1s, devices: 1")}
    """).run()
    assert used(story) == {"team": 16, "team.a": 4, "team.b": 7, "team.c": 5}
    assert story.job("ada8").reason == "queue team holds 16 devices against a limit of 16 devices"


def test_an_elastic_job_shrinks_to_its_limit_and_a_rigid_one_is_told_it_cannot_fit():
    story = Story("""
        nodes: [{name: n, count: 4}]
        policy: {queues: {q: {guarantee: 16, borrow: false}}}
        jobs:
          - {name: rigid, queue: q, replicas: 3, devices: 8}
          - {name: elastic, queue: q, replicas: 4, min_replicas: 1, devices: 8}
    """).run()
    assert len(story.placement("elastic")) == 2
    assert (
        story.job("rigid").reason
        == "can never fit: needs 24 devices, and queue q has a limit of 16 devices"
    )


def test_a_queue_fills_in_defaults_and_refuses_what_it_does_not_allow():
    story = Story("""
        nodes: [{name: n}]
        policy:
          queues:
            q: {max_priority: 5, max_time_limit: 2h, cpu_per_device: 8, memory_per_device: 10Gi}
            q.short: {default_time_limit: 10m}
        jobs:
          - {name: a, queue: q.short, devices: 2}
          - {name: b, queue: q, devices: 0.5, cpu: 1}
          - {name: greedy, queue: q.short, priority: 6, time_limit: 3h}
          - {name: lost, queue: typo}
    """).run()
    sizes = [
        (role.cpu_milli, role.memory_mib) for name in "ab" for role in story.record(name).spec.roles
    ]
    assert sizes == [(16_000, 20_480), (1000, 5120)]
    assert story.history("a") + story.history("b") == [
        (0, 600, "time-limit"),
        (0, 7200, "time-limit"),
    ]
    assert story.job("greedy").reason == (
        "priority: queue q allows at most 5; time_limit: queue q.short allows at most 2h"
    )
    assert story.job("lost").state == "rejected"


@pytest.mark.parametrize(("state", "start"), [("draining", 60), ("stopped", 300)])
def test_a_closed_queue_takes_nothing_new_and_if_stopped_starts_nothing(state, start):
    story = Story(f"""
        nodes: [{{name: n}}]
        jobs:{many(2, "q.a", "devices: 8, runs_for: 1m", "old")}
          - {{name: new, queue: q.a, at: 20s}}
        events:
          - {{at: 10s, policy: {{queues: {{q: {{state: {state}}}, q.a: }}}}}}
          - {{at: 5m, policy: {{}}}}
    """).run()
    assert (story.starts(), story.job("new").state) == ({"old0": 0, "old1": start}, "rejected")


@pytest.mark.parametrize(
    "end", ["cancel: {job: a}", "outage: {node: n-1, reboot: true}, cancel: {job: a}"]
)
def test_a_job_that_ends_in_the_middle_of_a_restart_gives_its_whole_quota_back(end):
    story = Story(f"""
        nodes: [{{name: n, count: 5}}]
        policy: {{queues: {{q: {{limit: 16}}}}}}
        jobs:
          - {{name: a, queue: q, replicas: 2, devices: 8, stops_in: 20s}}
          - {{name: b, queue: q, replicas: 2, devices: 8, runs_for: 1m}}
        events: [{{at: 60s, fault: {{node: n-0, device: 0, code: xid-79}}}}, {{at: 70s, {end}}}]
    """)
    assert (used(story.run("75s")), story.job("b").state) == ({"q": 16}, "pending")
    assert (used(story.run()), story.job("b").state) == ({}, "succeeded")
    assert story.starts()["b"] == story.job("a").ended


def test_a_huge_quota_is_honoured_and_an_impossible_one_refused():
    story = Story(
        """
        nodes: [{name: n}]
        policy: {queues: {q: {limit: {devices: 9000000000000000, memory: 8000000Pi}, guarantee: 9000000000000000}}}
        jobs: [{name: a, queue: q, devices: 8, memory: 1Gi}]
    """.replace(", guarantee", ",\n              guarantee")
    ).run()
    assert story.job("a").state == "running"
    with pytest.raises(Refused, match=r"queues\.q\.limit: devices: is too large"):
        workload_of("policy: {queues: {q: {limit: 9223372036854775807}}}")


@pytest.mark.parametrize(
    ("queues", "cause"),
    [
        ("{q: {weight: 0}}", "weight: must be from"),
        ("{q: {limit: -1}}", "is too small"),
        ("{q: {limit: 4, guarantee: 8}}", "exceed its limit"),
        ("{q: {guarantee: 4}, q.a: {guarantee: 3}, q.b: {guarantee: 3}}", "promised more"),
        ("{q: {limit: 120%}}", "limit: must be from"),
        ("{q: {borrow: false}}", "give only a guarantee"),
    ],
)
def test_a_policy_that_contradicts_itself_is_refused(queues, cause):
    with pytest.raises(Refused, match=cause):
        workload_of(f"policy: {{queues: {queues}}}")


def test_a_whole_policy_reads_back_as_it_is_shown():
    policy = workload_of("""
        policy:
          order: greedy
          packing: best-fit
          hold_after: 1h
          products: {tri: {ring: 3, order: {1: [1, 3]}, span: any}}
          queues:
            a: {pool: 1, guarantee: 12.5%, limit: {cpu: 1.5, fpga: 2}, queues: {b: {nodes: [x=y]}}}
    """).policy
    assert policy.queues["a.b"].pool == 1
    assert parse_policy(policy_document(policy), "") == policy


class Exhaustive:
    """Looks at every line each time."""

    def __init__(self, lines, turns):
        self._lines, self._turns = list(lines), turns
        self.add, self.rest = self._lines.append, self._lines.copy

    def note_change(self, turns):
        self._turns = turns
        turns.forget()

    def pop(self, is_hopeless):
        if not self._lines:
            return None
        self._lines.remove(line := min(self._lines, key=self._turns.place))
        return self._turns.place(line), line


@pytest.mark.parametrize("seed", range(12))
def test_lines_are_served_in_the_order_that_looking_at_all_of_them_gives(seed, monkeypatch):
    def history():
        story, seen = Story(random_shared_workload(seed)), []
        story.world.observers.append(lambda inputs, events, commands: seen.extend(events))
        story.run()
        return seen

    grouped = history()
    monkeypatch.setattr("gangline.core.schedule.Lineup", Exhaustive)
    assert grouped == history()
