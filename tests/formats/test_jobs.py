import json
from pathlib import Path

import pytest

from gangline.formats.documents import parse_documents
from gangline.formats.jobs import job_document, parse_jobs, read_job_files
from gangline.formats.policy import parse_policy, policy_document, read_policy
from gangline.model.base import Refused
from gangline.model.policy import Policy
from gangline.model.queues import Queue
from gangline.model.units import parse_cpu, parse_duration, parse_memory

JOB = "name: a\ncommand: [train]\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "job.yaml").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return read_job_files([path])

    return read


def problems(read, text):
    with pytest.raises(Refused) as caught:
        read(text)
    assert all("job.yaml: " in each for each in caught.value.problems)
    return [each.partition("job.yaml: ")[2] for each in caught.value.problems]


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_cpu, "2.5", 2500),
        (parse_cpu, "500m", 500),
        (parse_cpu, "0.0001", 1),
        (parse_memory, "512Gi", 524_288),
        (parse_memory, "1.5 GiB", 1536),
        (parse_memory, "1G", 954),
        (parse_memory, "1ki", 1),
        (parse_duration, "1h30m", 5_400_000),
        (parse_duration, "2 Days", 172_800_000),
        (parse_duration, "1-02:00:30", 93_630_000),
    ],
)
def test_quantities(parse, text, value):
    assert parse(text) == value


def test_roles_take_from_the_job_what_they_leave_out(read):
    (spec,) = read("""
        name: a
        command: python train.py --tag "x y"
        env: {A: 1}
        workdir: sub
        devices: 8
        roles:
          master: {devices: 0, env: {B: 2}}
          worker: {replicas: 3}
    """)
    master, worker = spec.roles
    assert (master.devices, master.program.env) == (0, {"A": "1", "B": "2"})
    assert (worker.replicas, worker.devices, spec.total_devices) == (3, 8, 24)
    assert worker.program.command == ["python", "train.py", "--tag", "x y"]
    assert worker.program.workdir == str(Path.cwd() / "sub")
    assert parse_jobs([json.loads(json.dumps(job_document(spec)))], "", "") == [spec]


def test_yaml_does_not_rewrite_what_people_typed(read):
    (spec,) = read(
        "name: no\ncommand: [x, 010, 1.10, 1e-3, on]\nenv: {A: 007, B: no}\ntime_limit: 1:30:00"
    )
    assert spec.roles[0].program.command == ["x", "010", "1.10", "1e-3", "on"]
    assert (spec.name, spec.time_limit_ms) == ("no", 5_400_000)
    assert spec.roles[0].program.env == {"A": "007", "B": "no"}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname: a\r\ncommand: [train]\r\ntime_limit: 1h\r\n",
        "name: a\ncommand: [train]\ntime_limit: 1h\n".encode("utf-16"),
        "# title\n---\n\nName: a\nCOMMAND: train\ntime-limit: 60 min\n---\n",
        '{\n\t"name": "a",\n\t"command": ["train"],\n\t"timeLimit": "1h"\n}',
        "- &base {name: a, command: [train], time_limit: 1h}",
        "<<: {name: a, command: [other]}\ncommand: [train]\ntime_limit: 1h",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text) == read(JOB + "time_limit: 1h")


def test_every_problem_is_listed_with_its_field(read):
    found = problems(
        read, "name: a b\nreplicas: -1\ndevices: many\nmemory: 4 parsecs\nretrys: 2\ncpu: -1"
    )
    assert sorted(each.partition(":")[0] for each in found) == [
        *("command", "cpu", "devices", "memory", "name", "replicas", "retrys")
    ]
    assert "retrys: is not a known key; did you mean retries?" in found


@pytest.mark.parametrize("field", ["replicas", "devices", "cpu", "memory", "retries", "time_limit"])
@pytest.mark.parametrize(
    "value", ["-1", "lots", "9223372036854775807", "4Zi", ".nan", ".inf", "true", "[1]", "9" * 5000]
)
def test_absurd_quantities_are_refused_with_the_field_named(read, field, value):
    (problem,) = problems(read, f"{JOB}{field}: {value}")
    assert problem.startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no job"),
        ("just words", "must be a mapping"),
        (JOB + "name: b", "line 3: name is given twice"),
        (JOB + "env: {A: [", "not valid YAML"),
        (b"name: \xff\xfe\x00", "is not text"),
        (JOB + "memory: 512", "has no unit"),
        (JOB + "time_limit: 30", "has no unit"),
        (JOB + "replicas: 20001", "20,000"),
        (JOB + "env: {BIG: " + "x" * 70_000 + "}", "limit of 64 KiB"),
        ("name: a\ncommand: train > log", "no shell reads it"),
        ("name: a\ncommand: echo $HOME", "no shell reads it"),
        ("name: '12'\ncommand: x", "looks like a job id"),
        ("[" * 100, "nested deeper"),
        ("[" * 1_000_000, "nest"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "expands past",
        ),
        (JOB + "---\nname: b", "job 2: command: is required"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, cause):
    assert cause in problems(read, text)[0]


def test_a_policy_reads_back_as_it_is_shown(tmp_path):
    (path := tmp_path / "p.yaml").write_text("node_timeout: 1m\nqueues: {batch: {pool: 1}}")
    policy = read_policy(path)
    assert policy == Policy(node_timeout_ms=60_000, queues={"batch": Queue(1)})
    assert parse_policy(policy_document(policy), "") == policy
    assert [policy.pool_of(queue) for queue in ("batch", "default", "typo")] == [1, 0, None]
    with pytest.raises(Refused, match="outage_percent: is too large"):
        parse_policy({"outage_percent": "101"}, "p")


def test_json_with_an_escaped_emoji_reads_as_written():
    job = {"name": "a", "command": ["echo", "\N{ROCKET} \\ud83d"]}
    (document,) = parse_documents(json.dumps(job).encode(), "job.json")
    assert document == job
