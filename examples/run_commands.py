"""A consumer of commands: the smallest node that really runs jobs. Ctrl-C makes it leave.

python examples/run_commands.py

It takes jobs that say `dedicated: [example]`, and runs them as you, whoever submitted them.
"""

import socket
import subprocess
import threading

from gangline.client import Registration, RepairDevices, StartReplica, StopReplica, connect

offer = Registration(socket.gethostname(), cpu_milli=2000, memory_mib=2048, dedicated=["example"])
running: dict[str, subprocess.Popen[bytes]] = {}

with connect() as cluster, cluster.join("example-runner", offer) as node:

    def report_exit(launch: str) -> None:
        code = running[launch].wait()
        del running[launch]
        node.exited(launch, code if code >= 0 else 128 - code)

    try:
        for order in node.orders():
            match order:
                case StartReplica(launch, start):
                    print(f"starting rank {launch.rank} of {start.name}", flush=True)
                    try:
                        running[launch.id] = subprocess.Popen(start.program.command)
                    except OSError as error:
                        node.exited(launch.id, 127, str(error))
                        continue
                    node.started(launch.id)
                    threading.Thread(target=report_exit, args=[launch.id]).start()
                case StopReplica(launch) if process := running.get(launch.id):
                    process.kill()  # a kinder node sends SIGTERM, and waits for `grace_ms`
                case RepairDevices(repair):
                    node.repaired(repair, "this node has nothing to repair")
    except KeyboardInterrupt:
        pass
    finally:
        node.leave()  # first, so that the jobs are not blamed for what follows
        for process in list(running.values()):
            process.kill()
