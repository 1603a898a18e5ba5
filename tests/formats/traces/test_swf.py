LOG = """; Version: 2.2
; MaxProcs: 128

 2  90.5  0   30  -1  -1  -1  33   -1    -1  0  -1  1  -1  -1  -1   1  0
 1  10    5  100  64  -1  -1  60  200  2048  1   3  1  -1   2  -1  -1 -1
 1  10    5   40  64  -1  -1  60  200  2048  2   3  1  -1   2  -1  -1 -1
 3  95   -1   -1  -1  -1  -1   4  200    -1  5   3  1  -1   2  -1  -1 -1
"""


def test_fields(read, shapes):
    workload = read(LOG)
    assert [
        (job.spec.name, job.at_ms, job.runs_for_ms, job.spec.time_limit_ms, job.user, shapes(job))
        for job in workload.jobs
    ] == [
        ("job-1", 10_000, 100_000, 200_000, "user-3", [(1, 0, 64_000, 128)]),
        ("job-2", 90_500, 30_000, None, "default", [(1, 0, 33_000, 0)]),
    ]
    assert [job.spec.queue for job in workload.jobs] == ["queue-2", "default"]
    assert workload.notes == [
        "jobs skipped because their run time is zero or unknown: 1",
        "lines for a piece of a job skipped: 1",
        "waits for a preceding job ignored: 1",
    ]


def test_cores_are_split_whole_over_nodes(read, shapes):
    assert [shapes(job) for job in read(LOG, node_cpu_milli=32_000).jobs] == [
        [(2, 0, 32_000, 64)],
        [(1, 0, 17_000, 0), (1, 0, 16_000, 0)],
    ]


def test_refusals(refusal):
    assert refusal(LOG + "4 100 0\n").startswith("trace:8: a job has 18 fields and this line 3")
    assert refusal(LOG.replace("90.5", "soon")) == "trace:4: submit time: 'soon' is not a number"
