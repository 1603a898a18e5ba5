"""Small Kubernetes manifests, to be changed in the one field that a test is about."""

import json

import pytest

from gangline.formats.jobs import job_document, parse_jobs, read_jobs
from gangline.model.base import Refused

NPU = "huawei.com/Ascend910"


def template(chips=0, name="ascend", resource=NPU, container=None, metadata=None, **spec):
    resources = {"resources": {"limits": {resource: chips}}} if chips else {}
    main = {"name": name, "image": "train:1", "command": ["train"], **resources}
    return {"metadata": metadata, "spec": {"containers": [main | (container or {})], **spec}}


def role(replicas=1, chips=8, policy=None, **more):
    return {"replicas": replicas, "restartPolicy": policy, "template": template(chips, **more)}


def manifest(api, kind, name="job", labels=None, annotations=None, **rest):
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **rest}


def ascend_job(roles=None, labels=None, annotations=None, name="job", **spec):
    roles = {"Worker": role(2), "Master": role()} if roles is None else roles
    labels = {"framework": "pytorch"} | (labels or {})
    spec = {"replicaSpecs": roles, **spec}
    return manifest("mindxdl.gitee.com/v1", "AscendJob", name, labels, annotations, spec=spec)


def task(name="worker", replicas=2, chips=8, policies=None, **more):
    pod = template(chips, **more)
    return {"name": name, "replicas": replicas, "policies": policies, "template": pod}


def volcano_job(*tasks, labels=None, **spec):
    spec = {"tasks": list(tasks or [task()]), **spec}
    return manifest("batch.volcano.sh/v1alpha1", "Job", labels=labels, spec=spec)


def batch_job(pod=None, **spec):
    return manifest("batch/v1", "Job", spec={"template": pod or template(), **spec})


def config_map(name, **data):
    return manifest("v1", "ConfigMap", name, data=data)


def read(*documents):
    """The one job and the notes. Every job must also survive the way to the API."""
    (spec,), notes = read_jobs(list(documents), "f", "/here")
    assert parse_jobs([json.loads(json.dumps(job_document(spec)))], "", "") == [spec]
    return spec, "\n".join(notes)


def problems(*documents):
    with pytest.raises(Refused) as caught:
        read_jobs(list(documents), "f", "/here")
    return caught.value.problems
