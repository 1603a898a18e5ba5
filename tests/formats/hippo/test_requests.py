import json

import pytest

from gangline.formats.jobs import job_document, parse_jobs, read_job_files
from gangline.model.base import Refused
from gangline.model.shapes import Rules
from tests.support.hippo import application, request, resources


def specs_of(*requests, **fields):
    return parse_jobs([application(*requests, command=["run"], **fields)], "file", "")


def role_of(*options, **fields):
    return specs_of(request("w", *options, **fields))[0].roles[0]


def refusal(document):
    with pytest.raises(Refused) as caught:
        parse_jobs([document], "file", "")
    return caught.value.problems


def test_each_tag_is_a_job_that_may_start_with_fewer_slots():
    worker, ps = specs_of(request("worker", count=4), request("ps", queue="b"), queue="a")
    assert (worker.name, worker.roles[0].name, worker.queue) == ("app.worker", "worker", "a")
    assert (worker.replicas, worker.min_replicas, worker.restart) == (4, 1, "replica")
    assert (ps.name, ps.queue) == ("app.ps", "b")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda one: one,
        lambda one: [one],
        lambda one: {"require": [one]},
        lambda one: {"lastAllocateRequest": {"require": [one]}, "lastAllocateResponse": []},
    ],
)
def test_every_form_of_document_is_recognised(wrap):
    (spec,) = parse_jobs([wrap(request("w", resources(cpu=50), command="run it"))], "file", "")
    assert (spec.name, spec.roles[0].cpu_milli) == ("w", 500)
    assert spec.roles[0].program.command == ["run", "it"]


def test_a_job_file_that_requires_labels_is_not_taken_for_hippo():
    assert refusal({"require": ["ssd"], "command": "a"}) == ["file: name: is required"]


def test_quantities_are_in_hippos_units_and_names_match_exactly():
    role = role_of(resources(gpu_mem=3, gpu=2, cpu=250, mem=512, disk_size_1=7, chip_type=1))
    assert (role.devices, role.cpu_milli, role.memory_mib) == (2, 2500, 512)
    assert role.resources == {"gpu-mem": 3 << 20, "disk_size_1": 7 << 20, "chip_type": 1}
    assert role_of(resources(gpu_core=50)).devices == 0


@pytest.mark.parametrize("by_number", [False, True])
def test_every_type_becomes_a_rule(by_number):
    typed = [
        (1, "TEXT", "zone=a/b"),
        (1, "TEXT", "ssd"),
        (2, "EXCLUDE_TEXT", "team=x/y"),
        (2, "EXCLUDE_TEXT", "toleration:spot"),
        (4, "EXCLUSIVE", "db:main"),
        (4, "EXCLUSIVE", "8080"),
        (4, "EXCLUSIVE", "port:tcp:9091"),
        (5, "PREFER_TEXT", "fast"),
        (6, "PROHIBIT_TEXT", "rack=r1"),
        (6, "PROHIBIT_TEXT", "rack=r2"),
        (8, "PREFER_PROHIBIT_TEXT", "old"),
        (3, "QUEUE_NAME", "batch"),
    ]
    option = resources(*((number if by_number else kind, name) for number, kind, name in typed))
    lists = {"specifiedIps": ["10.0.0.1:7007", "fd00::1"], "prohibitedIps": ["10.0.0.2"]}
    (spec,) = specs_of(
        request("w", option, maxInstancePerHost=2, maxInstancePerASW=0, **lists),
        preferenceDesc=[
            {"slaveAddress": "10.0.0.3:7007", "type": "PREF_PROHIBIT"},
            {"slaveAddress": "10.0.0.4:7007", "type": 3, "resourceTag": "w2"},
        ],
    )
    assert spec.queue == "batch"
    assert spec.roles[0].rules == Rules(
        require={"zone": ["a", "b"], "ssd": ["ssd"], "team": ["x"]},
        forbid={"rack": ["r1", "r2"]},
        prefer={"fast": ["fast"]},
        avoid={"old": ["old"]},
        dedicated=["team"],
        tolerate=["spot"],
        exclusive=["db-main"],
        ports=[8080, 9091],
        nodes=["10.0.0.1", "fd00::1"],
        exclude_nodes=["10.0.0.2", "10.0.0.3"],
        max_per={"host": 2},
    )


def test_later_options_inherit_nothing_from_the_first_and_survive_submission():
    first = resources(("TEXT", "a"), ("EXCLUSIVE", "x"), gpu=1, mem=8, fpga=1)
    (spec,) = specs_of(request("w", first, resources(cpu=100), strictly=True, spreadLevel="RACK"))
    (other,) = spec.roles[0].alternatives
    assert (other.devices, other.cpu_milli, other.memory_mib, other.resources) == (0, 1000, 0, {})
    assert other.rules == Rules(max_per={"rack": 1})
    assert parse_jobs([json.loads(json.dumps(job_document(spec)))], "", "") == [spec]


@pytest.mark.parametrize(
    ("major", "priority"),
    [(None, 0), (-1, 0), (0, 32), (32, 0), (33, -1), ("NONPROD_WORKER", -96), (256, -224)],
)
def test_priority_is_turned_round(major, priority):
    assert specs_of(request("w", priority={"majorPriority": major}))[0].priority == priority


def test_minor_priority_orders_submission():
    specs = specs_of(request("late", priority={"minorPriority": 3}), request("early"))
    assert [spec.name for spec in specs] == ["app.early", "app.late"]


def test_a_launch_template_gives_the_command():
    process = {
        "cmd": "serve --fast",
        "args": [{"key": "-p", "value": "80"}],
        "envs": [{"key": "A", "value": "1"}],
        "stopTimeout": 5,
    }
    (spec,) = specs_of(request("w", launchTemplate={"processes": [process]}), env={"B": 2})
    program = spec.roles[0].program
    assert (program.command, spec.grace_ms) == (["serve", "--fast", "-p", "80"], 5000)
    assert program.env == {"A": "1", "B": "2"}


def test_a_command_is_needed_only_to_run(tmp_path, caplog):
    (path := tmp_path / "app.json").write_text(json.dumps(document := application(request("w"))))
    assert [spec.name for spec in read_job_files([path])] == ["app.w"]
    assert "app.w: command: is needed to submit it" in caplog.text
    assert "app.w: command: is needed to submit it" in refusal(document)[0]


def test_what_is_not_honoured_is_named(caplog):
    option = resources(("SCALAR_CMP", "kernel", 4), ("EXCLUSIVE", "80"), ip=1)
    fields = {
        "declarations": resources(("TEXT", "cached")),
        "allocateMode": 0,
        "cpusetMode": "RESERVED",
        "spreadLevel": "RACK",
        "groupId": "g",
        "requestNs": "a/b",
    }
    (spec,) = specs_of(request("w", option, **fields), request("idle", count=0), release=[{}])
    for name in [*fields, "SCALAR_CMP 'kernel'", "EXCLUSIVE '80'", "release"]:
        assert f"file: app.w: {name}: " in caplog.text
        assert name in spec.roles[0].program.env["HIPPO_NOT_HONOURED"]
    assert "app.idle: count: is 0" in caplog.text


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ({"count": 1}, "require[0].tag: is required"),
        ({"tag": "w"}, "require[0].count: is required"),
        (request("w", resources(("TXT", "a"))), "options[0].resources[0].type: must be one of"),
        (request("w", resources(cpu=-1)), "resources[0].amount: is too small"),
        (request("w", resources(CPU=1)), "'CPU' would be a resource of its own; write cpu"),
        (request("w", resources(gpu=1, npu=1)), "asks for both gpu and npu"),
        (request("w", resources((1, "a=b"), (1, "a=c"))), "requires two values of 'a'"),
        (request("w", maxInstancesPerHost=1), "did you mean maxInstancePerHost?"),
        (request("w", resources((4, "70000")), command="a"), "app.w: ports: must be from 1"),
        (request("w", count=0), "asks for no slot"),
    ],
)
def test_bad_requests_are_refused_by_field(bad, problem):
    (found,) = refusal(application(bad))
    assert found.startswith("file: ") and problem in found


def test_a_tag_may_not_come_twice():
    assert "2 requests have the tag of app.w" in refusal(application(*[request("w")] * 2))[0]


def test_what_every_tag_shares_may_not_expand_without_bound():
    tags = [request(f"t{n}") for n in range(50)]
    (problem,) = refusal(application(*tags, command=["word"] * 100_000))
    assert "its tags expand past the limit of 4,000,000 values" in problem
