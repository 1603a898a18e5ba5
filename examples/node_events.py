"""A producer of node events: join as a node, publish a fault, and see it take effect.

python examples/node_events.py
"""

import socket
import time

from gangline.client import Device, Registration, connect

NAME = "example-sensor"
offer = Registration(
    address=socket.gethostname(),
    cpu_milli=8000,
    memory_mib=16384,
    devices=[Device(index, model="example") for index in range(4)],
    dedicated=["example"],  # so that nobody's real job is placed here
)

with connect() as cluster, cluster.join(NAME, offer):  # heartbeats now go out by themselves

    def wait_until(state: str) -> None:
        while True:
            time.sleep(0.2)
            for node in cluster.nodes():
                if (node.name, node.state) == (NAME, state):
                    return print(f"{node.name} is {node.state}: {node.free_devices} free devices")

    wait_until("ready")
    cluster.publish_fault(NAME, "xid-79", device=2, message="fell off the bus")
    wait_until("degraded")
    cluster.api.request("POST", "nodes", NAME, "release", body={})  # as an operator would
    wait_until("ready")
