"""The peers, each by its own runner and with the flags that favour it."""

import json
import subprocess
import sys

RUNNERS = {
    "YARN": ("yarn.py", "--heartbeat-ms=1000"),
    "Kubernetes": ("kube_scheduler.py", "--only=end_to_end"),
    # Its tuning doubles its memory.
    "Kubernetes, stock": ("kube_scheduler.py", "--only=end_to_end", "--stock"),
    "Nomad": ("nomad.py", "--only=end_to_end"),
    "Slurm": ("slurm.py", "--only=end_to_end", "--partitions=50"),
}


def run_peer(folder, name, nodes, replicas):
    """Its figures, or None if it could not be run."""
    runner, *flags = RUNNERS[name]
    command = [sys.executable, "-B", folder / runner, f"--nodes={nodes}", f"--replicas={replicas}"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    if done.returncode:
        print(f"{name} was not measured:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None
    result = json.loads(done.stdout.splitlines()[-1])
    peak, leases = result["peak_rss_mib"], result.get("lease_renewals")
    return {
        "per_s": result["end_to_end"]["per_s"],
        "mib": peak["total"],
        "renewals_per_cpu_s": leases and round(1000 / leases["peer_cpu_s_per_1000"]),
    }
