"""One thing at a time. Our samples and the floor's take turns, so both meet the same noise."""

import random
import statistics
import time

from tools.bench import floor
from tools.bench.bursts import job, place
from tools.bench.fleet import DEVICES
from tools.bench.rig import percentiles_ms

GAP_S = 0.03
GANG_NODES = 4


def submissions(rig, samples):
    ours, bare = [], []
    with floor.bare_kafka(rig.settings) as one_pass:
        for number in range(floor.WARM_UPS + samples):
            rig.fleet.begin("read_starts", 1)
            time.sleep(GAP_S)
            began = rig.submit_each([job(f"probe-{number}", 1)])
            ours.append(rig.fleet.result()[0] - began)
            time.sleep(GAP_S)
            bare.append(one_pass(floor.INPUTS))
    return {"ours": percentiles_ms(ours[-samples:]), "floor": percentiles_ms(bare[-samples:])}


def fill(rig, nodes):
    """Nine tenths of the pool, with gangs of whole nodes that report themselves running."""
    place(
        rig, [job(f"gang-{n}", GANG_NODES, DEVICES) for n in range(int(0.9 * nodes) // GANG_NODES)]
    )
    rig.fleet.call("obey_until_quiet", 2)


def restarts(rig, samples):
    ours, bare = [], []
    with floor.bare_kafka(rig.settings) as one_pass:
        for _ in range(floor.WARM_UPS + samples):
            ours.append(rig.fleet.call("time_restart"))
            bare.append(one_pass(floor.EVENTS) + one_pass(floor.EVENTS))
            time.sleep(GAP_S)
    return {"ours": percentiles_ms(ours[-samples:]), "floor": percentiles_ms(bare[-samples:])}


def storms(rig, nodes, rounds):
    """A tenth of the nodes, others each time, which recover before the next."""
    results = []
    for seed in range(rounds):
        names = [f"node-{n}" for n in random.Random(seed).sample(range(nodes), nodes // 10)]
        rig.fleet.call("obey_until_quiet", 2)
        results.append(rig.fleet.call("time_storm", names))
    seconds, jobs = statistics.median_low(results)
    each = [round(result[0], 3) for result in results]
    return {"seconds": round(seconds, 3), "jobs": jobs, "rounds_s": each}
