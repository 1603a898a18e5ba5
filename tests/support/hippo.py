"""Hippo documents, and a story played from them."""

import json

from gangline.sim.inputs import Sources, assemble
from tests.support.story import Story


def resources(*typed, **scalars):
    """Each of `typed` is a type and a name, and perhaps an amount."""
    return [{"name": name.replace("gpu_", "gpu-"), "amount": n} for name, n in scalars.items()] + [
        dict(zip(("type", "name", "amount"), each, strict=False)) for each in typed
    ]


def request(tag, *options, count=1, **fields):
    return {"tag": tag, "count": count, "options": [{"resources": r} for r in options], **fields}


def application(*requests, **fields):
    return {"applicationId": "app", "require": list(requests), **fields}


def slave(number, *typed, reserved=(), fields=None, **scalars):
    offer = resources(*typed, **{"cpu": 3200, "mem": 65536} | scalars)
    return {
        "address": f"10.0.0.{number}:7007",
        "slaveResource": {"resources": offer, "reservedResources": list(reserved)},
        **(fields or {}),
    }


def workload(folder, slaves, requests=None, **sources):
    (nodes := folder / "slaves.json").write_text(json.dumps(slaves))
    (jobs := folder / "requests.json").write_text(json.dumps(requests))
    return assemble(Sources(cluster=str(nodes), jobs=jobs if requests else None, **sources))


def play(folder, slaves, *requests, **fields):
    document = application(*requests, **fields) if requests else None
    return Story(workload(folder, slaves, document)).run("1m")
