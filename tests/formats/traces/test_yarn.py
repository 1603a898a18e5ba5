import json
import os
import statistics
import subprocess
import sys

import pytest

from gangline.model.workload import Application, SimNode, Task


def sls_job(more=(), task=()):
    tasks = [{"container.duration.ms": 1000, **dict(task)}]
    return {"job.id": "a", "job.start.ms": 0, "job.tasks": tasks, **dict(more)}


def test_an_sls_job_maps_and_then_reduces(read):
    tasks = [
        {"container.type": "reduce", "duration.ms": 9, "container.priority": 10},
        {"count": 2, "container.start.ms": 5, "container.end.ms": 12, "container.host": "/r1/h"},
        {"container.duration.ms": 3, "container.vcores": 4, "container.yarn.io/gpu": 1},
    ]
    more = {"job.start.ms": 4, "job.end.ms": 50, "job.queue.name": "q", "am.memory-mb": 2048}
    workload = read([sls_job(more | {"job.tasks": tasks, "job.user": "ann"})])
    maps = [Task(7, 1000, 1024, priority=-20)] * 2 + [Task(3, 4000, 1024, 1, -20)]
    stages = [maps, [Task(9, 1000, 1024, priority=-10)]]
    assert workload.applications == [Application("a", 4, stages, 1000, 2048, "q", "ann", None, 50)]
    assert workload.nodes == [SimNode("h", 0, "", 10_000, 10_240, {"rack": "r1"})]


def test_stream_and_dag_jobs(read):
    delayed = {"container.request.delay": 70}
    dag, plain, stream = read(
        [
            sls_job({"am.type": "stream", "job.start.ms": 10, "job.end.ms": 510}),
            sls_job({"yarn.sls.am.type": "dag"}, delayed),
            sls_job({"job.start.ms": 5}, delayed),
        ]
    ).applications
    assert (stream.stream_for_ms, dag.stream_for_ms) == (500, None)
    assert (dag.stages[0][0].delay_ms, plain.stages[0][0].delay_ms) == (70, 0)


def test_copies_and_generated_nodes(read):
    records = [
        {"num.nodes": 3, "num.racks": 2},
        sls_job({"job.count": 2}),
        sls_job({"job.tasks": []}),
    ]
    workload = read(records)
    assert [job.name for job in workload.applications] == ["a-1", "a-2"]
    assert [node.labels["rack"] for node in workload.nodes] == ["rack0", "rack1", "rack0"]
    assert workload.notes == ["jobs skipped because they have no tasks: 1"]
    assert read(json.dumps(records, indent=2)) == workload


def test_namesakes_get_the_same_numbers_in_any_order_and_any_run(read, write):
    records = [sls_job(task={"container.duration.ms": ms}) for ms in range(1, 9)]
    expected = read(records[::-1])
    script = (
        "import sys, pathlib; from gangline.formats.traces import *;"
        "print(read_trace(pathlib.Path(sys.argv[1]), TraceOptions()))"
    )
    for seed in "12":
        command = [sys.executable, "-c", script, write(records)]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        assert printed.decode().strip() == str(expected)


def test_a_nodes_file(read):
    large = {"node": "b", "memory-mb": 2048, "vcores": 6, "labels": "fast(exclusive=true),new"}
    workload = read(
        [
            {"rack": "r1", "nodes": [{"node": "a"}, large, {}]},
            {"rack": "r2", "nodes": [{"node": "a"}]},
        ]
    )
    assert [node.name for node in workload.nodes] == ["b", "r1-a", "r2-a"]
    labels = {"rack": "r1", "fast": "true", "new": "true"}
    assert workload.nodes[0] == SimNode("b", 0, "", 6000, 2048, labels)
    assert workload.notes == ["entries with no node name skipped: 1"]


def test_rumen_takes_last_attempts_and_counts_from_the_earliest_job(read):
    def task(*spans):
        attempts = [{"hostName": f"/r/h{a}", "startTime": a, "finishTime": b} for a, b in spans]
        return {"attempts": attempts}

    late = {"jobID": "late", "submitTime": 1500, "mapTasks": [task((1, 2)), task()]}
    early = {"jobID": "early", "submitTime": 1000, "finishTime": 1900, "user": None}
    early |= {"mapTasks": [task((2, 3), (4, 44))], "reduceTasks": [task((1, 6))]}
    workload = read([late, early])
    stages = [[Task(40, 1000, 1024, priority=-20)], [Task(5, 1000, 1024, priority=-10)]]
    assert workload.applications[0] == Application("early", 0, stages, traced_end_ms=900)
    assert workload.applications[1].at_ms == 500
    assert [node.name for node in workload.nodes] == ["h1", "h4"]
    assert "tasks skipped because their run time is zero or unknown: 1" in workload.notes


def synth(*classes, jobs=1):
    buckets = [{"time": 10, "weight": 1}, {"time": 20, "weight": 0}, {"time": 30, "weight": 0}]
    mix = {"queue_name": "q", "job_classes": classes, "time_distribution": buckets}
    top = {"num_nodes": 6, "nodes_per_rack": 2, "num_jobs": jobs, "rand_seed": 3}
    return [top | {"workloads": [mix]}]


def drawing(time, count=1):
    return {"tasks": [{"count": {"val": count}, "time": time}]}


@pytest.mark.parametrize(
    ("time", "mean", "deviation"),
    [
        ({"val": 500}, 500, 0),
        ({"val": 1000, "std": 500}, 1000, 500),
        ({"val": 600, "std": 0}, 600, 100),
        ({"val": 1000, "std": 50, "dist": "NORM"}, 1000, 50),
        ({"discrete": ["100", 200], "weights": [1, 4]}, 180, 40),
    ],
)
def test_synth_distributions(read, time, mean, deviation):
    (job,) = read(synth(drawing(time, count=20_000))).applications
    times = [task.runs_for_ms for task in job.stages[0]]
    assert statistics.fmean(times) == pytest.approx(mean, rel=0.02)
    assert statistics.pstdev(times) == pytest.approx(deviation, rel=0.05)


def test_synth_draws_classes_and_arrivals_by_weight_and_seed(read):
    rare = drawing({"val": 1}) | {"class_weight": 1, "user_name": "rare"}
    file = synth(rare, drawing({"val": 1}) | {"class_weight": 3}, jobs=2000)
    workload = read(file)
    assert sum(job.user == "rare" for job in workload.applications) == pytest.approx(500, abs=60)
    assert {job.at_ms for job in workload.applications} == set(range(10_000, 20_000, 1000))
    assert len({node.labels["rack"] for node in workload.nodes}) == 3
    assert read(file, seed=3) == workload
    assert read(file, seed=4).applications != workload.applications


def test_synth_old_fields_and_streams(read):
    old = {"mtasks_avg": 2, "mtime_avg": 3, "rtasks_avg": 1, "rtime_avg": 4}
    old |= {"map_max_memory_avg": 10, "reduce_max_vcores_avg": 2}
    assert read(synth(old)).applications[0].stages == [
        [Task(3000, 1000, 1024, priority=-20)] * 2,
        [Task(4000, 2000, 1024, priority=-10)],
    ]
    stream = drawing({"val": 9}) | {"type": "stream", "duration": {"val": 30}}
    assert read(synth(stream)).applications[0].stream_for_ms == 30_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([sls_job(), sls_job(task={"container.vcores": -1})], ":2: job.tasks[0].container.vcores"),
        ([sls_job(task={"container.duration.ms": 0})], ":1: job.tasks[0]: needs a run time"),
        ([sls_job({"am.type": "spark"})], ":1: am.type: 'spark' is not one of"),
        ([sls_job({"am.type": "stream"})], ":1: job.end.ms: a stream job needs an end"),
        ([sls_job({"job.count": 10**12})], "more than the limit of 1,000,000 jobs"),
        ([sls_job({"job.count": 10**4}, {"count": 10**4})], "limit of 5,000,000 tasks"),
        ([sls_job({"am.type": "stream", "job.end.ms": 10**11})], "limit of 5,000,000 tasks"),
        ([{"num.nodes": 10**9}], ":1: num.nodes: expected int <= 100000"),
        (synth(drawing({"val": 1}), jobs=10**9), ":1: num_jobs: expected int <= 1000000"),
        (synth(drawing({"val": 1}, count=10**6), jobs=6), ":1: num_jobs: makes more than the"),
        (synth(drawing({"val": 1, "discrete": [1]})), "job_classes[0].tasks[0].time: must be {"),
        (synth(), ":1: workloads[0]: needs one weight for each choice"),
        ('{"job.start.ms": 0,\n"job.tasks": [],\n}', ":3: not valid JSON at '}'"),
        ('[{"job.start.ms": 0}', "the file may be cut off"),
        pytest.param('{"job.tasks": ' + "[" * 100_000, "nested too deeply", id="nesting"),
    ],
)
def test_refusals(refusal, content, message):
    assert message in refusal(content)
