"""Jobs in every form, policies, fault tables, scenarios and reservations."""

import json
from datetime import UTC

from gangline.formats.documents import read_documents
from gangline.formats.fields import Fields, refuse_any
from gangline.formats.jobs import read_jobs
from gangline.formats.policy import read_policy
from gangline.formats.reservations.definition import take_reservation
from gangline.formats.reservations.moments import Clock
from gangline.formats.sbatch import read_sbatch
from gangline.formats.scenario import read_scenario
from tools.readers.case import Case, amounts, as_yaml


def job(rng, n):
    return {
        "name": f"run-{n}",
        "queue": f"team{rng.randrange(40)}",
        "replicas": rng.randint(1, 64),
        "devices": rng.choice([0.5, 1, 2, 8]),
        "memory": f"{rng.randint(1, 900)}Gi",
        "command": ["python", "train.py", f"--lr={rng.random():.6f}"],
        "env": {"SEED": n},
        "time_limit": f"{rng.randint(1, 4000)}m",
        "preemptible": rng.random() < 0.5,
    } | rng.choice([{}, {"require": {"zone": f"z{n % 7}"}}, {"exclude_nodes": f"n[{n}-{n + 3}]"}])


def jobs_yaml(rng, count):
    return as_yaml(*(job(rng, n) for n in range(count)))


def jobs_json(rng, count):
    return json.dumps([job(rng, n) for n in range(count)])


def script(rng, count):
    commands = [
        "srun -N1 --gpus=2 ./part {n} &",
        'X{n}="$(date)" # note',
        "cat <<END{n}\n{n}\nEND{n}",
        "echo $((1 << {n}))",
    ]
    body = (rng.choice(commands).format(n=n) for n in range(count))
    return "\n".join(["#!/bin/bash", "#SBATCH -N4 --gres=gpu:8 --time=2-0 --array=0-99%4", *body])


def template(rng, name, resource, count):
    container = {
        "name": name,
        "image": f"registry.example/train:{rng.randrange(999)}",
        "command": ["bash", "-c", f"train --seed {rng.random()}"],
        "env": [{"name": "HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
        "envFrom": [{"configMapRef": {"name": "common"}}],
        "resources": {"limits": {resource: count, "cpu": f"{rng.randint(1, 9000)}m"}},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": "data", "hostPath": {"path": f"/mnt/{rng.randrange(99)}"}}],
        "nodeSelector": {"zone": f"z{rng.randrange(7)}"},
    }
    return {"metadata": {"labels": {"app": name, "owner": "someone"}}, "spec": spec}


def manifests(api, kind, specs, labels=None):
    common = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "common"}}
    objects = (
        {"apiVersion": api, "kind": kind, "metadata": {"name": f"run-{n}", "labels": labels}}
        | {"spec": spec}
        for n, spec in enumerate(specs)
    )
    return as_yaml(common | {"data": {f"OPTION_{n}": str(n) for n in range(10)}}, *objects)


def kubernetes(rng, count):
    specs = (
        {"parallelism": rng.randint(1, 9), "template": template(rng, "main", "nvidia.com/gpu", 4)}
        for _ in range(count)
    )
    return manifests("batch/v1", "Job", specs)


def volcano(rng, count):
    def spec():
        tasks = [
            {"name": name, "replicas": size, "template": template(rng, name, "nvidia.com/gpu", 8)}
            for name, size in [("master", 1), ("worker", rng.randint(1, 99))]
        ]
        policies = [{"event": "PodFailed", "action": "RestartJob"}]
        return {"plugins": {"env": [], "svc": []}, "policies": policies, "tasks": tasks}

    return manifests("batch.volcano.sh/v1alpha1", "Job", (spec() for _ in range(count)))


def mindcluster(rng, count):
    def role(replicas):
        return {
            "replicas": replicas,
            "template": template(rng, "ascend", "huawei.com/Ascend910", 8),
        }

    specs = (
        {"replicaSpecs": {"Master": role(1), "Worker": role(rng.randint(1, 99))}}
        for _ in range(count)
    )
    labels = {"framework": "pytorch", "fault-scheduling": "force", "fault-retry-times": "3"}
    return manifests("mindxdl.gitee.com/v1", "AscendJob", specs, labels)


def hippo_application(rng, count):
    """One application of many tags, each of which is kept off a host."""

    def request(n):
        sizes = amounts(cpu=rng.randint(1, 6400), mem=rng.randint(1, 99_999), gpu=rng.randrange(9))
        resources = [*sizes, {"type": "TEXT", "name": f"zone=z{n % 7}"}]
        return {"tag": f"t{n}", "count": rng.randint(1, 99), "options": [{"resources": resources}]}

    kept_off = [
        {"slaveAddress": f"host{n}:7007", "resourceTag": f"t{n}", "type": "PREF_PROHIBIT"}
        for n in range(count)
    ]
    application = {"applicationId": "app", "command": ["serve"], "preferenceDesc": kept_off}
    return json.dumps(application | {"require": list(map(request, range(count)))})


def queues(rng, count):
    def queue(n):
        return {"guarantee": rng.randint(1, 8), "limit": f"{rng.randint(5, 99)}%", "users": f"u{n}"}

    return as_yaml({"queues": {f"d{n % 97}.q{n}": queue(n) for n in range(count)}})


def fault_codes(rng, count):
    levels = ["NotHandleFault", "RestartNPU", "SeparateNPU"]
    return as_yaml({"faults": {"devices": {f"e-{n}": rng.choice(levels) for n in range(count)}}})


def mindcluster_codes(rng, count):
    lists = ["NotHandleFaultCodes", "RestartRequestCodes", "RestartNPUCodes", "SeparateNPUCodes"]
    codes = [f"{n:X}" for n in rng.sample(range(2**31, 2**32), count)]
    return json.dumps({name: codes[place::4] for place, name in enumerate(lists)})


def scenario(rng, count):
    """As many nodes and events as jobs."""
    nodes = [{"name": f"n{n}", "labels": {"rack": f"r{n // 9}"}} for n in range(count)]
    jobs = [job(rng, n) | {"at": f"{n}s", "runs_for": f"{n + 1}m"} for n in range(count)]

    def event(n):
        return {"at": f"{rng.randrange(10**6)}s"} | rng.choice(
            [
                {"fault": {"node": f"n{n}", "device": n % 8, "code": "xid-79"}},
                {"outage": {"node": f"n{n}", "lasts": "5m"}},
                {"cancel": {"job": f"run-{n}"}},
                {"reserve": {"name": f"r{n}", "devices": 16, "for": "1h"}},
            ]
        )

    return as_yaml({"nodes": nodes, "jobs": jobs, "events": list(map(event, range(count)))})


def reservations(rng, count):
    def reservation(n):
        stages = [
            {"for": f"{rng.randint(1, 99)}m", "replicas": rng.randint(1, 64), "devices": 8}
            for _ in range(rng.randint(1, 5))
        ]
        start = f"{rng.choice(['monday', 'friday', 'tomorrow'])} {rng.randint(1, 12)}pm"
        return {"name": f"r{n}", "from": start, "time_zone": "Asia/Tokyo", "stages": stages}

    return as_yaml(*map(reservation, range(count)))


def job_file(path):
    return read_jobs(read_documents(path), path.name, "/work")


def script_file(path):
    return read_sbatch(path.read_text(), path.name, "/work")


def scenario_file(path):
    return read_scenario(path, [])


def reservation_file(path):
    problems, clock = [], Clock(1_800_000_000_000, UTC)
    specs = [take_reservation(Fields(each, problems), clock) for each in read_documents(path)]
    refuse_any(map(str, problems))
    return specs


CASES = [
    Case("Jobs, YAML", "jobs", 20_000, 60_000, ".yaml", jobs_yaml, job_file),
    Case("Jobs, JSON", "jobs", 20_000, 60_000, ".json", jobs_json, job_file),
    Case("sbatch script", "commands", 1400, 1400, ".sbatch", script, script_file),
    Case("Kubernetes Jobs", "jobs", 3000, 20_000, ".yaml", kubernetes, job_file),
    Case("Volcano Jobs", "jobs", 1500, 9000, ".yaml", volcano, job_file),
    Case("MindCluster AscendJobs", "jobs", 1500, 8000, ".yaml", mindcluster, job_file),
    Case("Hippo application", "tags", 5000, 40_000, ".json", hippo_application, job_file),
    Case("Policy", "queues", 2000, 2000, ".yaml", queues, read_policy),
    Case("Fault table", "codes", 30_000, 30_000, ".yaml", fault_codes, read_policy),
    Case(
        "Fault table, MindCluster", "codes", 30_000, 30_000, ".json", mindcluster_codes, read_policy
    ),
    Case("Scenario", "jobs, nodes and events", 10_000, 35_000, ".yaml", scenario, scenario_file),
    Case("Reservations", "reservations", 5000, 50_000, ".yaml", reservations, reservation_file),
]
