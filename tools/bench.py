"""Run the burst on Gangline and on its peers, back to back, and print the ratios.

The peers' runners are looked for in ../shared/peers, or where --peers says. The last line of
output is JSON.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tools import burst

DEFAULT_PEERS = Path(__file__).resolve().parents[2] / "shared" / "peers"
# Each peer's runner, the flags that favour it, and the ratio that Gangline aims at.
PEERS = {
    "Nomad": ("nomad.py", ["--only=end_to_end"], 10),
    "YARN": ("yarn.py", ["--heartbeat-ms=1000"], 2),
}


def run_peer(runner, flags):
    done = subprocess.run([sys.executable, "-B", runner, *flags], capture_output=True, text=True)
    if done.returncode:
        print(f"{runner.name} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])["end_to_end"]["per_s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--replicas", type=int, default=10_000)
    parser.add_argument("--job-size", type=int, default=1000)
    parser.add_argument("--warm-ups", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peers", type=Path, default=DEFAULT_PEERS)
    args = parser.parse_args()
    size = [f"--nodes={args.nodes}", f"--replicas={args.replicas}", f"--job-size={args.job_size}"]

    print(
        f"Burst: {args.replicas:,} replicas in gangs of {args.job_size:,} on {args.nodes:,} nodes"
    )
    ours = burst.measure(args.nodes, args.replicas, args.job_size, args.warm_ups, args.rounds)
    print(f"Gangline: {ours['per_s']:,} a second, the median of {ours['rounds_per_s']}")
    print(
        f"  first burst {ours['first_per_s']:,} a second; CPU seconds {ours['cpu_s']}", flush=True
    )
    results = []
    for name, (runner, flags, target) in PEERS.items():
        theirs = (
            run_peer(args.peers / runner, size + flags) if (args.peers / runner).exists() else None
        )
        ratio = round(ours["per_s"] / theirs, 2) if theirs else None
        print(
            f"{name}: " + (f"{theirs:,.0f} a second; ratio {ratio}" if theirs else "not measured"),
            flush=True,
        )
        met = ratio is not None and ratio >= target
        rates = {"ours_per_s": ours["per_s"], "peer_per_s": theirs}
        results.append(
            {"name": f"burst vs {name}", "ratio": ratio, "target": target, "met": met} | rates
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
