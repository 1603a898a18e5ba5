"""From the figures to the ratios. Each is turned so that more is better."""

from tools.bench.scaling import SMALL


def ratios(found):
    """A ratio whose figures are missing is null, and not met."""

    def one(name, target, work_out):
        try:
            ratio = round(work_out(), 3)
        except (KeyError, TypeError):
            ratio = None
        return {
            "name": name,
            "ratio": ratio,
            "target": target,
            "met": ratio is not None and ratio >= target,
        }

    def rate(ours, theirs):
        return lambda: found[ours]["per_s"] / found[theirs]["per_s"]

    def over_floor(work, percentile):
        return lambda: found[work]["floor"][percentile] / found[work]["ours"][percentile]

    def memory(*left_out):
        ours = sum(mib for part, mib in found["memory"].items() if part not in left_out)
        return min(found[peer]["mib"] for peer in ("Kubernetes, stock", "Nomad")) / ours

    def growth(kind, measure):
        return lambda: 10 * found["tenfold"][kind][0][measure] / found["tenfold"][kind][1][measure]

    def held():
        return float(found["hold"]["doubted"] == 0 and found["hold"]["behind_s"] < 5)

    return [
        one("burst vs YARN", 2, rate("burst", "YARN")),
        *(
            one(f"burst vs {peer}", 50, rate("burst", peer))
            for peer in ("Kubernetes", "Nomad", "Slurm")
        ),
        one("separate jobs vs Kubernetes", 4, rate("separate", "Kubernetes")),
        one("mixed burst vs plain burst", 0.25, rate("mixed", "burst")),
        one("submit to command, floor / p50", 0.667, over_floor("submit", "p50")),
        one("submit to command, floor / p99", 0.667, over_floor("submit", "p99")),
        one("fault to restart, floor / p99", 0.667, over_floor("restart", "p99")),
        one(
            "heartbeats per CPU second vs Kubernetes",
            5,
            lambda: found["heartbeats"]["per_cpu_s"] / found["Kubernetes"]["renewals_per_cpu_s"],
        ),
        one("one monitor holds ten times the nodes with no false loss", 1, held),
        one(
            "one burst / a storm of faults",
            1,
            lambda: (
                found["burst"]["replicas"] / found["burst"]["per_s"] / found["storm"]["seconds"]
            ),
        ),
        one("smaller peer's memory / ours", 2, lambda: memory("broker")),
        one("smaller peer's memory / ours with the broker", 1, memory),
        *(
            one(f"ten times the {kind}: 10 / growth in {measure}", 0.833, growth(kind, place))
            for kind in SMALL
            for place, measure in enumerate(["time", "memory"])
        ),
        one(
            "audit verify vs the decider at full load",
            0.8,
            lambda: found["verify"]["decider_cpu_s"] / found["verify"]["seconds"],
        ),
    ]
