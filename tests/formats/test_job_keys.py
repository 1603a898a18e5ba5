import json

import msgspec
import pytest
import yaml

from gangline.formats.documents import parse_documents
from gangline.formats.jobs import job_document, parse_jobs, read_job_files
from gangline.model.base import Refused
from gangline.model.jobs import After, When
from gangline.model.programs import Container, Mount

EVERYTHING = """
name: all
framework: mindspore
image: registry.example/train:1
mounts: [/data:/in:ro, ./out:/out,
  {source: /a, target: /b, optional: yes}, /same, {target: /scratch}]
shm: 2Gi
files: {/etc/a.conf: text}
expand: true
aliases: {POD_IP: GANGLINE_ADDRESS}
output: logs/{job}/{attempt}-{rank}.log
keep: 0s
retry_on: [137, 128-255, 3]
roles:
  Scheduler: {args: [--port, 1], retry_on: []}
  Server: {keep_running: true, workdir: /inside}
  Worker: {command: [python], args: [train.py], replicas: 4}
min_replicas: 3
time_limit: 1h
warning: 2m
on_time_limit: requeue
deadline: 1d
fault_grace: 0s
max_restarts: 0
succeeds_with: Worker
priority_class: high
ascend: {rank_table: 1.0, recover: [retry, dump], host_network: [Worker], sp_block: 8,
  device_name: npu, inference: {task: t, app: a}}
scaling: {family: f, group: p, stages: [{p: 1}, {p: 2, d: 1}]}
after: [prepare, {job: 12, when: any}]
array: 1,3,5-9:2%4
held: true
exclude_nodes: gpu[08-10]
project: llm
reservation: night
"""
OLDER_KEYS = """
queue: q
priority: 1
restart: replica
preemptible: false
retries: 1
grace: 1s
stop_if_cut_off: 1m
checkpoint_interval: 1m
restart_cost: 1m
topology: {preferred: rack}
on_warning: graceExit
checkpoint_signal: HUP
hung_after: 1m
spares: 1
env: {A: b}
secrets: [S]
"""


def read(text):
    (spec,) = parse_jobs(parse_documents(text.encode(), "job"), "job", "/here")
    return spec


def problems(text):
    with pytest.raises(Refused) as caught:
        read("name: a\ncommand: [x]\n" + text)
    return caught.value.problems


def test_every_key_is_read_and_survives_the_way_to_the_api():
    spec = read(EVERYTHING)
    scheduler, server, worker = (role.program for role in spec.roles)
    mounts = [
        Mount("/data", "/in", True),
        Mount("/here/out", "/out"),
        Mount("/a", "/b", optional=True),
        Mount("/same", "/same"),
        Mount("", "/scratch"),
    ]
    assert scheduler.container == Container(
        "registry.example/train:1", mounts, True, 2048, {"/etc/a.conf": "text"}
    )
    assert (scheduler.command, scheduler.workdir) == (["--port", "1"], "")
    assert (server.command, server.workdir) == ([], "/inside")
    assert server.output == "/here/logs/{job}/{attempt}-{rank}.log"
    assert (worker.command, worker.container.keep_entrypoint) == (["python", "train.py"], False)
    assert (worker.workdir, worker.container.mounts[-1]) == ("/here", Mount("/here", "/here"))
    assert spec.roles[0].retry_on == []
    assert sorted(spec.roles[2].retry_on) == [3, *range(128, 256)]
    assert spec.after == [After("prepare"), After("12", When.ANY)]
    assert [n for each in spec.array.indexes for n in each.numbers] == [1, 3, 5, 7, 9]
    assert spec.roles[1].rules.exclude_nodes == ["gpu08", "gpu09", "gpu10"]
    assert spec.array.max_running == 4
    assert parse_jobs([json.loads(json.dumps(job_document(spec)))], "", "") == [spec]
    assert read(yaml.safe_dump(job_document(spec), sort_keys=False)) == spec


def test_no_field_of_the_model_lacks_a_key():
    """Whatever the model gains must be given above, or here, so that the round trip covers it."""
    spec = read(EVERYTHING + OLDER_KEYS)
    assert parse_jobs([job_document(spec)], "", "") == [spec]
    programs = [role.program for role in spec.roles]
    containers = [program.container for program in programs]
    for values in ([spec], programs, containers):
        for field in msgspec.structs.fields(values[0]):
            default = [] if field.default_factory is not msgspec.NODEFAULT else field.default
            given = [getattr(value, field.name) for value in values]
            assert any(each not in (default, {}) for each in given), field.name


def test_ranges_of_nodes_cannot_expand_without_bound():
    job = {"name": "a", "command": "x", "nodes": "n[1-20000]"}
    job["roles"] = {f"r{n}": {} for n in range(32)}
    with pytest.raises(Refused, match="more than the limit of 4,000,000 nodes"):
        parse_jobs([job] * 1000, "", "")


def test_the_frameworks_leader_has_rank_0_wherever_it_is_listed():
    spec = read("name: a\ncommand: x\nframework: pytorch\nroles: {worker: {}, Master: {}}")
    assert [role.name for role in spec.roles] == ["Master", "worker"]


def test_an_sbatch_script_is_read_beside_job_files_and_in_their_order(tmp_path):
    (tmp_path / "a.yaml").write_text("name: a\ncommand: x")
    (tmp_path / "b").write_bytes(b"\xef\xbb\xbf#!/bin/sh\n#SBATCH -J b --time=5\necho\n")
    first, second = read_job_files(sorted(tmp_path.iterdir()))
    assert (first.name, second.name, second.time_limit_ms) == ("a", "b", 300_000)


def test_output_of_a_process_is_relative_to_its_workdir():
    (role,) = read("name: a\ncommand: x\nworkdir: sub\noutput: '{id}.log'").roles
    assert role.program.output == "/here/sub/{id}.log"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("mounts: [/a:/b]", "mounts: needs image"),
        ("image: --privileged", "image: '--privileged' is not a reference"),
        ("image: i\nmounts: ['/a:b']", "mounts[0].target: must be an absolute path"),
        ("image: i\nmounts: ['/a:/b:z']", "is not a mount"),
        ("image: i\nmounts: ['/a:/b', '/c:/b/']", "/b is mounted twice"),
        ("output: '{nope}.log'", "output: may have braces only in {job}"),
        ("retry_on: 1-999999999999", "retry_on: exit codes are from 0 to 255"),
        ("warning: 2h", "warning: must be at most 1h"),
        ("warning: 5m\ntime_limit: 5m", "warning: must be shorter than time_limit"),
        ("succeeds_with: chief", "succeeds_with: must be one of the roles: main"),
        ("array: 0-100000", "limit of 100,000 members"),
        ("array: 0-9,4", "array: has the index 4 twice"),
        ("array: 9-0", "must count upwards"),
        ("array: 0-9%0", "max_running: must be from 1"),
        ("max_running: 2", "max_running: needs array"),
        ("after: {job: a, outcome: succeeded}", "after[0].outcome: is not a known key"),
        ("roles: {a: {}, b: {replicas: 3}}\nmin_replicas: 1", "only the last role shrinks"),
        ("scaling: {family: f, group: x, stages: [{p: 1}]}", "scaling.group: is in none"),
        ("ascend: {rank_table: 2.0}", "ascend.rank_table: must be one of: 1.0, 1.2"),
    ],
)
def test_a_bad_key_is_refused_with_its_cause(text, problem):
    (found,) = problems(text)
    assert problem in found


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_TOKEN", "abcDEF123456"),
        ("WANDB_API_KEY", "0123456789abcdef" * 2),
        ("PGPASSWORD", "123456"),
        ("AWS_SECRET_ACCESS_KEY", "/" + "aB3" * 13),
        ("ANYTHING", "hf_" + "a" * 34),
        ("DATABASE_URL", "postgres://me:hunter2@db/x"),
    ],
)
def test_a_credential_is_refused_and_not_repeated(name, value):
    (found,) = problems(f"env: {{{name}: '{value}'}}")
    assert f"gangline secret set {name}" in found
    assert f"secrets: [{name}]" in found
    assert value not in found


def test_variables_that_only_sound_like_credentials_pass():
    env = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "512",
        "MAX_TOKEN": "100000000",
        "EOS_TOKEN": "<|endoftext|>",
        "HF_TOKEN": "",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/keys/robot.json",
        "PASSWORD_FILE": "password.txt",
        "PROXY": "http://proxy:3128/a@b",
    }
    assert read(json.dumps({"name": "a", "command": "x", "env": env})).roles[0].program.env == env
