import re

import pytest

from gangline.formats.jobs import job_document, parse_jobs
from gangline.model.base import Refused
from tests.support.story import Story, workload_of

NODES = """
    nodes:
      - {name: plain, model: A100, labels: {zone: a}}
      - {name: fast, model: h100, labels: {zone: b, ssd: yes}, resources: {disk: 1Ti, fpga: 2}}
      - {name: theirs, dedicated: [vision], labels: {zone: c}}
      - {name: private, queues: [team], labels: {zone: d}}
      - {name: prod, production_only: true, labels: {zone: e}}
"""


@pytest.mark.parametrize(
    ("keys", "nodes"),
    [
        ("priority: 0", "fast plain prod"),
        ("priority: -1", "fast plain"),
        ("queue: team.a", "fast plain private prod"),
        ("model: a100", "plain"),
        ("model: [H100, a100]", "fast plain"),
        ("resources: {disk: 600Gi}", "fast"),
        ("resources: {fpga: 3}", ""),
        ("require: [ssd]", "fast"),
        ("require: {zone: [a, e]}", "plain prod"),
        ("forbid: [ssd, zone=e]", "plain"),
        ("dedicated: vision", "theirs"),
        ("tolerate: vision", "fast plain prod theirs"),
        ("nodes: [plain, theirs]", "plain"),
        ("exclude_nodes: [plain]", "fast prod"),
    ],
)
def test_a_job_gets_exactly_the_nodes_that_its_rules_allow(keys, nodes):
    story = Story(
        f"{NODES}    jobs: [{{name: a, replicas: 5, min_replicas: 1, devices: 8, {keys}}}]"
    )
    assert sorted(story.run().nodes_of("a")) == nodes.split()
    spec = story.workload.jobs[0].spec
    assert parse_jobs([job_document(spec)], "", "") == [spec]


@pytest.mark.parametrize(
    ("keys", "node"),
    [
        ("prefer: {zone: e}", "prod"),
        ("avoid: {zone: [b, e]}", "plain"),
        ("prefer: {zone: [a, b], ssd: }", "fast"),
        ("prefer: {zone: b}, exclude_nodes: [fast, prod]", "plain"),
    ],
)
def test_wishes_choose_among_the_nodes_that_fit(keys, node):
    assert Story(f"{NODES}    jobs: [{{name: a, devices: 1, {keys}}}]").run().nodes_of("a") == [
        node
    ]


def test_named_quantities_are_used_up_and_given_back():
    jobs = ", ".join(f"{{name: {name}, resources: {{fpga: 1}}, runs_for: 1m}}" for name in "abc")
    assert Story(f"{NODES}    jobs: [{jobs}]").run().starts() == {"a": 0, "b": 0, "c": 60}


def test_shares_fill_one_device_and_never_span_two():
    story = Story("""
        nodes: [{name: n, devices: 2}]
        jobs:
          - {name: a, replicas: 3, devices: 0.25}
          - {name: b, devices: 0.6}
          - {name: c, devices: 0.5}
    """).run()
    assert (story.placement("a"), story.placement("b")) == ([("n", [0])] * 3, [("n", [1])])
    assert (story.job("c").state, story.node("n").free_devices) == ("pending", 0.65)


def test_a_fault_strikes_every_job_that_shares_the_device():
    story = Story("""
        nodes: [{name: n, devices: 2}]
        jobs: [{name: a, devices: 0.5}, {name: b, devices: 0.5}]
        events: [{at: 1m, fault: {node: n, device: 0, code: xid-79}}]
    """).run()
    assert story.placement("a") == story.placement("b") == [("n", [1])]


@pytest.mark.parametrize(
    ("cores", "node", "devices"),
    [(2, "small", 1), (5, "twenty", 1), (12, "large", 1), (48, "large", 2), (3, None, 0)],
)
def test_a_virtual_npu_goes_where_that_many_cores_are_legal(cores, node, devices):
    story = Story(f"""
        nodes:
          - {{name: small, model: 310P, devices: 1}}
          - {{name: twenty, model: module-910b-8, npu_cores: 20}}
          - {{name: large, model: module-910b-8}}
        jobs: [{{name: a, npu_cores: {cores}}}]
    """).run()
    assert [(name, len(each)) for name, each in story.placement("a")] == [(node, devices)] * bool(
        node
    )
    assert story.why("a").never == (node is None)


def test_four_slices_of_two_cores_fill_a_device_of_eight():
    story = Story("""
        nodes: [{name: n, model: 310p, devices: 1}]
        jobs: [{name: a, replicas: 5, min_replicas: 1, npu_cores: 2}]
    """).run()
    assert len(story.placement("a")) == 4


@pytest.mark.parametrize("lock", ["ports: [8080]", "exclusive: [db]"])
def test_a_port_or_an_exclusive_name_has_one_holder_on_a_node(lock):
    story = Story(f"""
        nodes: [{{name: n, count: 3}}]
        jobs: [{{name: a, replicas: 2, {lock}, runs_for: 1m}}, {{name: b, replicas: 2, {lock}}}]
    """).run()
    assert (len(set(story.nodes_of("a"))), story.starts()["b"]) == (2, 60)


def test_an_alternative_shape_is_used_only_when_the_first_does_not_fit():
    job = "devices: 4, model: h100, alternatives: [{devices: 8, model: a100}]"
    story = Story(f"{NODES}    jobs: [{', '.join(f'{{name: {n}, {job}}}' for n in 'abc')}]").run()
    assert [(node, len(each)) for n in "abc" for node, each in story.placement(n)] == [
        *[("fast", 4)] * 2,
        ("plain", 8),
    ]


def test_caps_spread_a_role_over_hosts_and_racks_also_when_one_replica_is_replaced():
    story = Story("""
        nodes:
          - {name: a, count: 4, labels: {rack: a}}
          - {name: b, count: 3, labels: {rack: b}}
        jobs:
          - {name: j, replicas: 4, devices: 1, max_per: {host: 1, rack: 2}, restart: replica}
          - {name: five, replicas: 5, devices: 1, max_per: {rack: 2}}
        events: [{at: 1m, drain: {node: b-0}}]
    """)
    assert story.run("1s").nodes_of("j") == ["a-0", "a-1", "b-0", "b-1"]
    assert story.run().nodes_of("j") == ["a-0", "a-1", "b-2", "b-1"]
    assert story.why("five").never


def test_cpu_heavy_work_goes_where_it_leaves_no_device_unfed():
    story = Story("""
        nodes: [{name: lean, devices: 2, cpu: 16}, {name: rich, devices: 4, cpu: 128}]
        jobs:
          - {name: teacher, devices: 1, cpu: 8, runs_for: 1s}
          - {name: heavy, at: 1m, cpu: 14}
    """).run()
    assert story.nodes_of("heavy") == ["rich"]


def test_a_share_avoids_leaving_a_sliver_that_nothing_seen_could_use():
    seen = "".join(f"\n          - {{name: s{n}, devices: 0.3, runs_for: 1s}}" for n in range(20))
    story = Story(f"""
        nodes: [{{name: n, devices: 8}}]
        jobs:{seen}
          - {{name: a, at: 1m, devices: 0.45}}
          - {{name: b, at: 2m, devices: 0.7}}
          - {{name: c, at: 3m, devices: 0.3}}
    """).run()
    assert story.placement("c") == story.placement("b")


def test_a_queue_can_be_kept_to_labelled_nodes():
    story = Story(f"""{NODES}    policy: {{queues: {{team: {{nodes: [zone=b], queues: {{a: }}}}}}}}
    jobs: [{{name: j, queue: a, replicas: 5, min_replicas: 1, devices: 8}}]""").run()
    assert (story.job("j").queue, story.nodes_of("j")) == ("team.a", ["fast"])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("devices: 1.5", "devices: must be a whole number, or a share"),
        ("devices: 1, npu_cores: 2", "npu_cores: cannot go with devices"),
        ("resources: {disk: -1}", "resources: disk: is too small"),
        ("resources: {disk: 1Zi}", "unknown unit"),
        ("ports: [70000]", "ports: must be from 1"),
        ("require: [ssd], forbid: [ssd]", "forbid: rules out"),
        ("replicas: 3, devices: 8, sp_block: 16", "sp_block: must divide"),
        ("replicas: 2, devices: 8, sp_block: 4", "sp_block: must be a multiple"),
        ("alternatives: [{cpu: -1}]", "alternatives[0].cpu"),
    ],
)
def test_a_shape_that_makes_no_sense_is_refused(keys, cause):
    with pytest.raises(Refused, match=re.escape(cause)):
        workload_of(f"jobs: [{{name: a, {keys}}}]")
