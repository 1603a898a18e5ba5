import pytest

from gangline.model.programs import Mount
from tests.support.manifests import (
    ascend_job,
    batch_job,
    config_map,
    manifest,
    problems,
    read,
    role,
    template,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pod(*beside, **more):
    spec, notes = read(batch_job(template(**more)), *beside)
    return spec.roles[0], notes


def refusal(*beside, **more):
    (problem,) = problems(batch_job(template(**more)), *beside)
    return problem


def field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def mounted(**volumes):
    mounts = [{"name": name, "mountPath": f"/{name}/"} for name in volumes]
    listed = [{"name": name, **source} for name, source in volumes.items()]
    return {"container": {"volumeMounts": mounts}, "volumes": listed}


def test_arguments_alone_keep_the_entry_point():
    found, _ = pod(container={"command": None, "args": ["--n", 3], "workingDir": "/w"})
    program = found.program
    assert (program.command, program.workdir) == (["--n", "3"], "/w")
    assert (program.container.keep_entrypoint, program.expand) == (True, False)
    assert pod(container={"args": ["--rank=$(RANK)"]})[0].program.expand


@pytest.mark.parametrize(
    ("amounts", "cpu", "memory"),
    [
        ({"requests": {"cpu": "500m", "memory": "1Gi"}}, 500, 1024),
        ({"limits": {"cpu": 2, "memory": "1e9"}}, 2000, 954),
        ({"limits": {"memory": 2**31}}, 0, 2048),
        (
            {"requests": {"cpu": 1, "memory": "1G"}, "limits": {"cpu": 8, "memory": "8Gi"}},
            8000,
            8192,
        ),
    ],
)
def test_a_replica_is_never_held_below_its_limit(amounts, cpu, memory):
    found, _ = pod(container={"resources": amounts})
    assert (found.cpu_milli, found.memory_mib) == (cpu, memory)


@pytest.mark.parametrize(
    ("amounts", "cause"),
    [
        ({"limits": {"memory": "512m"}}, "is only 0.512 bytes"),
        ({"limits": {"memory": "8GB"}}, "is not a quantity"),
        ({"limits": {"cpu": "1e99"}}, "cpu must be from 0"),
        ({"limits": {"nvidia.com/gpu": 999}}, "devices must be from 0 to 128"),
        ({"requests": {"nvidia.com/gpu": 1}, "limits": {"nvidia.com/gpu": 2}}, "the same in"),
        ({"limits": {"nvidia.com/gpu": 1, "huawei.com/Ascend910": 1}}, "cannot go with"),
    ],
)
def test_impossible_resources_are_refused(amounts, cause):
    problem = refusal(container={"resources": amounts})
    assert "containers[0].resources" in problem
    assert "InvalidResourceRequest: " in problem
    assert cause in problem


def test_variables_from_every_source():
    env = [
        {"name": "A", "value": 1},
        {"name": "EMPTY"},
        {"name": "not-a-name", "value": "x"},
        field("IP", "status.podIP"),
        field("INDEX", "metadata.labels['training.kubeflow.org/replica-index']"),
        field("TEAM", "metadata.labels['team']"),
        field("ACCOUNT", "spec.serviceAccountName"),
        {"name": "LR", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "B"}}},
        {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hf", "key": "token"}}},
    ]
    sources = [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}, "prefix": "S_"}]
    found, notes = pod(
        config_map("c", A="0", B="0.10"),
        manifest("v1", "Secret", "s", stringData={"KEY": "hunter2"}),
        container={"env": env, "envFrom": sources},
        metadata={"labels": {"team": "llm"}},
    )
    assert found.program.env == {"A": "1", "B": "0.10", "EMPTY": "", "TEAM": "llm", "LR": "0.10"}
    assert found.program.aliases == {"IP": "GANGLINE_ADDRESS", "INDEX": "GANGLINE_ROLE_RANK"}
    assert found.program.secrets == ["S_KEY", "HF_TOKEN"]
    for named in ("not-a-name", "serviceAccountName", "secret set HF_TOKEN", "Secret s"):
        assert named in notes
    assert "hunter2" not in notes + repr(found)


def test_a_credential_or_a_missing_config_map_is_refused():
    problem = refusal(container={"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]})
    assert "env[0]: InvalidContainer: DB_PASSWORD looks like a credential" in problem
    assert "hunter2" not in problem
    problem = refusal(container={"envFrom": [{"configMapRef": {"name": "c"}}]})
    assert "ConfigMap c is not among the files" in problem


def test_the_first_pods_host_name_becomes_its_address():
    arguments = ["--at=job-master-0.job:29500", "tcp://job-master-0", "/logs/job-master-0", "job-0"]
    spec, notes = read(ascend_job({"Master": role(container={"args": arguments})}))
    address = "$(GANGLINE_MASTER_ADDR)"
    program = spec.roles[0].program
    assert program.command[1:] == [f"--at={address}:29500", f"tcp://{address}", *arguments[2:]]
    assert program.expand
    assert "job-master-0.job is no host here" in notes


def test_volumes():
    claim = manifest("v1", "PersistentVolumeClaim", "bound", spec={"volumeName": "v"})
    volume = manifest("v1", "PersistentVolume", "v", spec={"hostPath": {"path": "/pv"}})
    volumes = mounted(
        host={"hostPath": {"path": "/data/"}},
        share={"nfs": {"server": "10.0.0.1", "path": "/export", "readOnly": True}},
        driver={"hostPath": {"path": "/usr/local/Ascend/add-ons"}},
        scratch={"emptyDir": {}},
        bound={"persistentVolumeClaim": {"claimName": "bound"}},
        loose={"persistentVolumeClaim": {"claimName": "loose"}},
        scripts={"configMap": {"name": "c"}},
        keys={"secret": {"secretName": "s"}},
        **{"dev/shm": {"emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}},
    )
    found, notes = pod(claim, volume, config_map("c", **{"run.sh": "echo"}), **volumes)
    container = found.program.container
    assert container.mounts == [
        Mount("/data", "/host"),
        Mount("/export", "/share", True),
        Mount("/usr/local/Ascend/add-ons", "/driver", optional=True),
        Mount("", "/scratch"),
        Mount("/pv", "/bound"),
        Mount("/mnt/volumes/loose", "/loose"),
    ]
    assert (container.files, container.shm_mib) == ({"/scripts/run.sh": "echo"}, 2048)
    assert [line.split(": ")[2].rpartition("volumes")[2] for line in notes.splitlines()] == [
        *("[1].nfs.server", "[5].persistentVolumeClaim.claimName", "[7].secret")
    ]
    assert "cannot be mounted" in refusal(**mounted(data={"cephfs": {"monitors": ["m"]}}))
    assert "absolute" in refusal(**mounted(data={"hostPath": {"path": "~/.kube"}}))


@pytest.mark.parametrize(
    "volume",
    [
        {"ranktable": {"hostPath": {"path": "/x"}}},
        {"t": {"configMap": {"name": "rings-config-job"}}},
    ],
)
def test_the_rank_table_appears_where_its_volume_is_mounted(volume):
    job = batch_job(template(8, **mounted(**volume)))
    spec, notes = read(job)
    assert (spec.ascend.rank_table, spec.ascend.rank_table_folder) == ("1.0", f"/{min(volume)}")
    assert (spec.ascend.variables, spec.roles[0].program.container.mounts, notes) == (False, [], "")


def test_selectors_affinity_and_tolerations():
    def term(*conditions):
        keys = ("key", "operator", "values")
        return {"matchExpressions": [dict(zip(keys, each, strict=False)) for each in conditions]}

    terms = [
        term(("zone", "In", ["a", "b"]), ("spot", "DoesNotExist")),
        term(("kubernetes.io/hostname", "NotIn", ["n1"])),
    ]
    liked = [{"weight": 5, "preference": term(("ssd", "Exists"))}]
    affinity = {
        REQUIRED: {"nodeSelectorTerms": terms},
        REQUIRED.replace("required", "preferred"): liked,
    }
    found, _ = pod(
        nodeSelector={"zone": "b", "kubernetes.io/os": "linux"},
        affinity={"nodeAffinity": affinity},
        tolerations=[{"key": "team", "value": "llm", "effect": "NoSchedule"}],
    )
    rules, (other,) = found.rules, found.alternatives
    assert (rules.require, rules.forbid, rules.prefer) == (
        {"zone": ["b"]},
        {"spot": []},
        {"ssd": []},
    )
    assert (other.rules.exclude_nodes, other.rules.tolerate) == (["n1"], ["team", "team=llm"])
    problem = refusal(nodeSelector={"zone": "c"}, affinity={"nodeAffinity": affinity})
    assert "no node could have every zone" in problem


def test_whatever_is_not_read_is_named():
    container = {"securityContext": {"privileged": True}, "arg": ["x"], "resources": {}}
    roles = {name: role(container=container, initContainers=[{}]) for name in ("Master", "Worker")}
    job = ascend_job(roles, {"team": "llm"}, backoffLimit=3) | {"status": {"phase": "Running"}}
    _, notes = read(job, manifest("v1", "Service", "front"))
    both = "spec.replicaSpecs.Master|Worker.template.spec"
    assert sorted(line.split(": ", 2)[2] for line in notes.splitlines()) == [
        "is not created; replicas use their nodes' network, and find each other by address",
        "metadata.labels.team: is not honoured",
        "spec.backoffLimit: is not honoured",
        f"{both}.containers[0].arg: is not honoured; did you mean args?",
        f"{both}.containers[0].securityContext: is not honoured",
        f"{both}.initContainers: are not run; put their work before the command",
    ]
