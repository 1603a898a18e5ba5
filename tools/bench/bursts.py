"""Bursts. The clock runs from the first request until the last committed start has been decoded."""

import random
import statistics
import time

from tools.bench.fleet import DEVICES

SETTLE_S = 0.5
QUEUES = [f"team-{n}" for n in range(8)]


def job(name, replicas, devices=1, **more):
    size = {"devices": devices, "cpu": 8 * devices, "memory": f"{64 * devices}Gi"}
    return {"name": name, "replicas": replicas, "command": ["train"]} | size | more


def gangs(replicas, size):
    return [job(f"burst-{n}", min(size, replicas - n)) for n in range(0, replicas, size)]


def place(rig, jobs):
    replicas = sum(each["replicas"] for each in jobs)
    time.sleep(SETTLE_S)
    rig.fleet.begin("read_starts", replicas)
    before = rig.cpu_seconds()
    began = rig.submit_each(jobs)
    finished, fullest = rig.fleet.result()
    used = {name: round(spent - before[name], 2) for name, spent in rig.cpu_seconds().items()}
    if fullest > 1000:
        raise RuntimeError("a device was given out twice")
    return {"per_s": round(replicas / (finished - began)), "replicas": replicas, "cpu_s": used}


def median_of(rig, make_jobs, warm_ups, rounds):
    results = []
    for number in range(warm_ups + rounds):
        results.append(place(rig, make_jobs(number)))
        rig.cancel(rig.active(search="burst-"))
    rates = [each["per_s"] for each in results[warm_ups:]]
    median = results[warm_ups + rates.index(statistics.median_low(rates))]
    return median | {"first_per_s": results[0]["per_s"], "rounds_per_s": rates}


def mixed_jobs(rng, prefix, devices):
    """Gangs of 8 to 1,000, evenly on a log scale, that together ask for about so many devices."""
    jobs = []
    while devices >= 8 * DEVICES:
        each = rng.choice([0.5, 1, 1, 1, 2, 4, 8])
        replicas = min(round(8 * 125 ** rng.random()), int(devices / each))
        wish = rng.choice([{}, {"topology": {"preferred": "rack"}}])
        jobs.append(job(f"{prefix}-{len(jobs)}", replicas, each, queue=rng.choice(QUEUES), **wish))
        devices -= replicas * each
    return jobs


def mixed(rig, nodes, warm_ups, rounds):
    """The pool is filled to 98%, and random jobs are cancelled until it is 90% full."""
    rng, devices = random.Random(1), nodes * DEVICES
    rig.client.apply_policy({"queues": {name: {"guarantee": "12.5%"} for name in QUEUES}})
    place(rig, mixed_jobs(rng, "filler", 0.98 * devices))
    rows = rig.client.jobs(state="active")
    rows.sort(key=lambda row: row["name"])
    rng.shuffle(rows)
    held, leaving = sum(row["total_devices"] for row in rows), []
    for row in rows:
        if held - row["total_devices"] >= 0.9 * devices:
            held -= row["total_devices"]
            leaving.append(row["id"])
    rig.cancel(leaving)
    result = median_of(
        rig, lambda n: mixed_jobs(random.Random(n), "burst", 0.075 * devices), warm_ups, rounds
    )
    return result | {"full": round(held / devices, 3)}
