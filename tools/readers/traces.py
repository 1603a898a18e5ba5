"""Each format of trace. Hardly any two rows are alike, so that remembering one helps little."""

import json
from datetime import UTC, datetime

from gangline.formats.traces import TraceOptions, bounds, read_trace
from gangline.sim.simulation import spare_the_collector
from tools.readers.case import Case, amounts, as_lines

YEAR_S = 365 * 86_400


def table(header, rows, delimiter=","):
    return "\n".join([header, *(delimiter.join(map(str, row)) for row in rows)])


def date(rng, form):
    return datetime.fromtimestamp(1_700_000_000 + rng.randrange(YEAR_S), UTC).strftime(form)


def job_csv(rng, count):
    def row(n):
        size, at = (rng.randint(1, 64), rng.randint(1, 256)), date(rng, "%Y-%m-%d %H:%M:%S")
        return f"j{n}", f"u{n % 500}", f"vc{n % 30}", *size, at, rng.randint(1, 10**6)

    return table("job_id,user,vc,gpu_num,cpu_num,submit_time,duration", map(row, range(count)))


def spreadsheet(rng, count):
    """As saved in Germany, with names that repeat."""

    def row(n):
        minutes = f"{rng.randrange(9999)},{rng.randint(10, 99)}"
        return f"Prüfung {n % 999}", rng.randint(1, 64), date(rng, "%d.%m.%Y %H:%M"), minutes

    return table("Name;GPUs;Submitted;Run time (min)", map(row, range(count)), ";")


def sacct(rng, count):
    def row(n):
        elapsed = f"{rng.randrange(3)}-{rng.randrange(24):02}:{rng.randrange(60):02}:{n % 60:02}"
        size = f"cpu={rng.randint(1, 64)},gres/gpu={rng.randint(1, 8)},mem={rng.randint(1, 99)}G"
        job = f"{n}.batch" if n % 4 == 3 else n
        return job, f"u{n % 500}", "gpu", date(rng, "%Y-%m-%dT%H:%M:%S"), elapsed, size

    return table("JobID|User|Partition|Submit|Elapsed|AllocTRES", map(row, range(count)), "|")


def swf(rng, count):
    def row(n):
        at, length, cores = rng.randrange(YEAR_S), rng.randint(1, 10**5), rng.randint(1, 4096)
        return f"{n} {at} 0 {length} {cores} -1 -1 -1 100000 -1 1 {n % 500} 1 1 {n % 9} 1 -1 -1"

    return "\n".join(["; Version: 2.2", *map(row, range(count))])


def openb_nodes(rng, count):
    rows = (
        (f"node-{n}", 1000 * rng.randint(8, 128), rng.randint(10**4, 10**6), n % 9, f"G{n % 5}")
        for n in range(count)
    )
    return table("sn,cpu_milli,memory_mib,gpu,model", rows)


def openb_pods(rng, count):
    """Every pod is of a size of its own."""

    def row(n):
        size = rng.randint(1, 64_000), rng.randint(1, 10**5), 1, rng.randint(1, 1000)
        at = rng.randrange(YEAR_S)
        return f"pod-{n}", *size, rng.choice(["", "G1|G2"]), at, at + rng.randint(1, 10**5)

    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time"
    return table(header, map(row, range(count)))


def sls(rng, count):
    def task():
        return {
            "container.host": f"/rack{rng.randrange(20)}/host{rng.randrange(50)}",
            "container.duration.ms": rng.randint(1, 10**6),
            "container.type": rng.choice(["map", "reduce"]),
        }

    return as_lines(
        {"job.id": f"j{n}", "job.start.ms": rng.randrange(10**9)}
        | {"job.tasks": [task() for _ in range(rng.randint(1, 9))]}
        for n in range(count)
    )


def sls_nodes(rng, count):
    def node(n):
        return {"node": f"host{n}", "memory-mb": rng.randint(1, 10**6), "labels": f"a{n % 7},b"}

    racks = range(0, count, 10)
    return as_lines({"rack": f"r{n}", "nodes": list(map(node, range(n, n + 10)))} for n in racks)


def rumen(rng, count):
    def tasks(at):
        attempts = (
            {"hostName": f"/r/h{rng.randrange(999)}", "startTime": at}
            | {"finishTime": at + rng.randint(1, 10**6), "result": "SUCCESS"}
            for _ in range(rng.randint(1, 4))
        )
        return [{"attempts": [attempt]} for attempt in attempts]

    return as_lines(
        {"jobID": f"j{n}", "submitTime": at, "mapTasks": tasks(at), "reduceTasks": tasks(at)}
        for n, at in enumerate(rng.sample(range(10**12, 10**12 + 10**9), count))
    )


def synth(rng, count):
    tasks = [
        {"type": kind, "count": {"val": 3, "std": 1}, "time": {"val": 60_000, "std": 20_000}}
        for kind in ("map", "reduce")
    ]
    times = [{"time": 0, "weight": 1}, {"time": YEAR_S, "weight": 0}]
    workload = {"job_classes": [{"tasks": tasks}], "time_distribution": times}
    return json.dumps({"num_jobs": count, "num_nodes": count // 10, "workloads": [workload]})


def hippo_slaves(rng, count):
    def slave(n):
        sizes = amounts(cpu=rng.randint(1, 9600), mem=rng.randint(1, 10**6), gpu=n % 9)
        resources = [*sizes, {"type": "TEXT", "name": f"zone=z{n % 7}"}]
        return {"address": f"host{n}:7007", "slaveResource": {"resources": resources}}

    return as_lines(map(slave, range(count)))


def hippo_requests(rng, count):
    def request(n):
        option = {"resources": amounts(cpu=rng.randint(1, 6400), mem=rng.randint(1, 99_999))}
        return {"tag": f"t{n}", "count": rng.randint(1, 99), "options": [option], "runs_for": "1h"}

    return as_lines(map(request, range(count)))


def infinitehbd(rng, count):
    def fault():
        kind = {"Level": "Hardware", "Class": "GPU", "Desc": f"Error {rng.randrange(30)} (fatal)"}
        shared, day = {"node_id": f"n{rng.randrange(300)}", "fault_type": kind}, 365 * rng.random()
        yield shared | {"event_type": "fault_start", "event_time": day}
        yield shared | {"event_type": "fault_end", "event_time": day + rng.random()}

    return json.dumps([event for _ in range(count) for event in fault()])


def trace_file(path):
    spare_the_collector()  # as `simulate` does
    return read_trace(path, TraceOptions())


CASES = [
    Case(name, unit, large, most, ".txt", make, trace_file)
    for name, unit, large, most, make in [
        ("Job CSV", "rows", 200_000, bounds.ROWS, job_csv),
        ("Job CSV, from a spreadsheet", "rows", 100_000, bounds.ROWS, spreadsheet),
        ("sacct", "rows", 100_000, bounds.ROWS, sacct),
        ("SWF", "rows", 100_000, bounds.ROWS, swf),
        ("openb nodes", "nodes", 100_000, bounds.NODES, openb_nodes),
        ("openb pods", "rows", 50_000, bounds.ROWS, openb_pods),
        ("SLS", "jobs", 20_000, 450_000, sls),
        ("SLS nodes", "nodes", 100_000, bounds.NODES, sls_nodes),
        ("Rumen", "jobs", 20_000, 350_000, rumen),
        ("SYNTH", "jobs", 20_000, 800_000, synth),
        ("Hippo slaves", "nodes", 10_000, bounds.NODES, hippo_slaves),
        ("Hippo requests", "jobs", 5000, 1_000_000, hippo_requests),
        ("InfiniteHBD", "faults", 50_000, 750_000, infinitehbd),
    ]
]
