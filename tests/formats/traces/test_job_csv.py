import itertools

import pytest

from gangline.model.validation import spec_problems

HEADER = "job_id,arrival_s,duration_s,gpus\n"


def times(workload):
    return [(job.spec.name, job.at_ms, job.runs_for_ms) for job in workload.jobs]


def test_jobs_are_sorted_and_named_so_that_the_core_accepts_them(read):
    workload = read(HEADER + "b,5,1.5,1\n77#2,5,60,2\n12,2.25,10,1\n训练,9,1,1\n")
    assert times(workload)[:3] == [
        ("job-12", 2250, 10_000),
        ("b", 5000, 1500),
        ("job-77-2", 5000, 60_000),
    ]
    assert not [problem for job in workload.jobs for problem in spec_problems(job.spec)]


def test_namesakes_are_numbered_whatever_the_order_of_rows(read):
    rows = ["a,0,2,1\n", "a,0,1,1\n", "a-1,0,3,1\n", "a,0,1,2\n"]
    first, *others = [read(HEADER + "".join(order)) for order in itertools.permutations(rows)]
    assert times(first) == [("a-1", 0, 3000), ("a-2", 0, 1000), ("a-3", 0, 1000), ("a-4", 0, 2000)]
    assert all(other == first for other in others)


@pytest.mark.parametrize(
    ("gpus", "node_devices", "expected"),
    [
        (3, 8, [(1, 3)]),
        (32, 8, [(4, 8)]),
        (12, 8, [(2, 6)]),
        (12, 4, [(3, 4)]),
        (17, 8, [(2, 6), (1, 5)]),
    ],
)
def test_a_total_is_split_without_loss(read, shapes, gpus, node_devices, expected):
    workload = read(f"{HEADER}a,0,1,{gpus}\n", node_devices=node_devices)
    assert [shape[:2] for shape in shapes(workload.jobs[0])] == expected
    assert bool(workload.notes) == (len(expected) == 2)


def test_a_traced_shape_is_kept_unless_it_fits_no_node(read, shapes):
    text = "arrival_s,duration_s,nodes,gpus_per_node\n0,1,4,2\n"
    assert shapes(read(text).jobs[0]) == [(4, 2, 0, 0)]
    smaller = read(text, node_devices=1)
    assert shapes(smaller.jobs[0]) == [(8, 1, 0, 0)]
    assert smaller.notes == ["jobs spread over more nodes than traced, to fit the largest node: 1"]


def test_the_original_helios_columns(read, shapes):
    workload = read(
        "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,"
        "duration,queue\n"
        "1,uA,vcX,16,64,2,FAILED,2020-03-01 08:00:00,2020-03-01 08:00:30,2020-03-01 08:01:30,"
        "60,30\n"
        "2,uB,vcY,0,4,1,COMPLETED,2020-03-01 09:00:00,2020-03-01 09:00:00,2020-03-01 09:00:05,5,0\n"
    )
    assert times(workload) == [("job-1", 0, 60_000), ("job-2", 3_600_000, 5000)]
    assert [shapes(job) for job in workload.jobs] == [[(2, 8, 32_000, 0)], [(1, 0, 4000, 0)]]
    assert [(job.user, job.spec.queue) for job in workload.jobs] == [("uA", "vcX"), ("uB", "vcY")]


def test_the_original_acme_columns_hold_waits_in_queue_and_duration(read):
    workload = read(
        "job_id,node_num,gpu_num,submit_time,start_time,end_time,duration,queue\n"
        "a,1,8,2023-04-02 10:00:00+08:00,2023-04-02 10:00:20+08:00,2023-04-02 10:01:00+08:00,"
        "60,20.0\n"
        "b,1,8,2023-04-02 02:00:07+00:00,2023-04-02 02:00:08+00:00,2023-04-02 02:00:10+00:00,2,1\n"
    )
    assert times(workload) == [("a", 0, 40_000), ("b", 7000, 2000)]
    assert {job.spec.queue for job in workload.jobs} == {"default"}
    assert "durations that included the wait, now end less start: 1" in workload.notes


def test_columns_and_units_can_be_named(read, shapes):
    columns = {
        "name": "Label",
        "arrival": "when:ms",
        "duration": "took (min)",
        "devices": "nodes",
        "memory": "ram:Gi",
        "priority": "rank",
        "time_limit": "cap:h",
        "user": "",
    }
    text = "label,when,Took (min),nodes,ram,rank,cap,user\nx,1500,2,4,3,-2,1,ann\n"
    (job,) = read(text, columns=columns).jobs
    assert (job.spec.name, job.at_ms, job.runs_for_ms, job.user) == ("x", 1500, 120_000, "default")
    assert (job.spec.priority, job.spec.time_limit_ms) == (-2, 3_600_000)
    assert shapes(job) == [(1, 4, 0, 3072)]


def test_start_and_end_stand_in_for_arrival_and_duration(read):
    workload = read("name,start,end,gpus\na,1700000100,1700000160,1\nb,1700000000,1700000001,1\n")
    assert times(workload) == [("b", 0, 1000), ("a", 100_000, 60_000)]


def test_rows_that_cannot_be_played_are_counted(read):
    workload = read(HEADER + "a,0,1,1\nb,,1,1\nc,0,0,1\nd,0,n/a,1\ne,0,1,\n")
    assert times(workload) == [("a", 0, 1000)]
    assert workload.notes == [
        "jobs skipped because their run time is zero or unknown: 2",
        "jobs skipped for want of a size: 1",
        "jobs skipped for want of an arrival time: 1",
    ]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (HEADER + "a,0,1,1\nb,0,1,1.5\n", {}, "trace:3: gpus: '1.5' is not a whole number"),
        (HEADER + "a,0,-1,1\n", {}, "trace:2: duration_s: '-1' must not be negative"),
        (HEADER + "a,0,1,1000000\n", {}, "trace:2: replicas: must be from 1 to 20,000"),
        (HEADER + "a,0,1e12,1\n", {}, "trace:2: run time: is longer than the limit of 3650d"),
        (HEADER + "a,0,1,1\nb,1e9,1,1\n", {}, "trace:3: arrival: is more than the limit"),
        (HEADER, {}, "trace: holds no job"),
        ("arrival,duration\n0,1\n", {}, "trace:1: no column gives the size of a job"),
        (HEADER, {"devices": "cards"}, "trace:1: no column is named 'cards', as given for devices"),
        (HEADER, {"colour": "gpus"}, "trace: 'colour' is not a field; use one of: arrival"),
    ],
)
def test_refusals(refusal, text, columns, message):
    assert refusal(text, columns=columns).startswith(message)
