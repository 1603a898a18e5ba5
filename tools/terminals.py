"""Keystroke echo and bulk throughput of a local cluster, through the `gangline` command.

    python -m tools.terminals [--mib 256]

The cluster's CPU time leaves out the broker.
"""

import argparse
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

from tests.support.cluster import GANGLINE, Cluster, eventually, free_port

KEYS, CONNECTIONS = 2000, 100
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("listening")
while True:
    with server.accept()[0] as peer:
        for _ in range(int(peer.recv(20))):
            peer.sendall(bytes(1 << 20))
"""


def cpu_s(cluster):
    parts = [each["pid"] for each in cluster.json("status")["parts"] if each["name"] != "broker"]
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in parts)


def measure(cluster, name, work):
    def children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, own, start = cpu_s(cluster), children(), time.perf_counter()
    figures = work() or {}
    wall, own = time.perf_counter() - start, children() - own
    figures |= {"wall_s": wall, "client_cpu_s": own, "cluster_cpu_s": cpu_s(cluster) - before}
    print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}))


def echo(cluster, job):
    ours, theirs = os.openpty()
    command = ("exec", job, "-it", "--", "sh", "-c", "stty raw -echo; printf .; cat")
    with cluster.background(*command, stdin=theirs, stdout=theirs):
        os.read(ours, 1)
        times = []
        for _ in range(KEYS):
            start = time.perf_counter()
            os.write(ours, b"k")
            os.read(ours, 1)
            times.append(1000 * (time.perf_counter() - start))
    return {"median_ms": statistics.median(times), "p99_ms": statistics.quantiles(times, n=100)[98]}


def forward(cluster, job, port, connections, mib):
    with cluster.background(
        "forward", job, f"0:{port}", "--json", stdout=subprocess.PIPE
    ) as client:
        local = json.loads(client.stdout.readline())["local"]
        for _ in range(connections):
            with socket.create_connection(("127.0.0.1", local)) as peer:
                peer.sendall(b"%d" % mib)
                assert sum(map(len, iter(lambda: peer.recv(1 << 20), b""))) == mib << 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=256)
    mib, port = parser.parse_args().mib, free_port()
    zeros = f"head -c {mib}M /dev/zero"
    with tempfile.TemporaryDirectory() as home, Cluster(home).up("--nodes=1") as cluster:

        def shell(line):
            subprocess.run(line, shell=True, env=cluster.env, check=True, stdout=subprocess.DEVNULL)

        job = cluster.json("run", "-d", "--", sys.executable, "-c", SERVER, port)["id"]
        talker = cluster.reach(cluster.start("talker", zeros)["id"], "succeeded")["id"]
        eventually(lambda: cluster.call("logs", job).stdout)
        works = {
            "exec true": lambda: shell(f"{GANGLINE} exec {job} -- true </dev/null"),
            f"{KEYS} keys": lambda: echo(cluster, job),
            "exec out": lambda: shell(f"{GANGLINE} exec {job} -- {zeros} </dev/null"),
            "exec in": lambda: shell(f"{zeros} | {GANGLINE} exec {job} -- wc -c"),
            "terminal out": lambda: shell(f"{GANGLINE} exec {job} -t -- {zeros} </dev/null"),
            "logs": lambda: shell(f"{GANGLINE} logs {talker}"),
            "forward": lambda: forward(cluster, job, port, 1, mib),
            f"{CONNECTIONS} connections": lambda: forward(cluster, job, port, CONNECTIONS, 0),
        }
        for name, work in works.items():
            measure(cluster, name, work)


if __name__ == "__main__":
    main()
