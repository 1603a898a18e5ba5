"""Real processes, with no Kafka."""

import asyncio
import json
import shutil
import time

import psutil
import pytest
from msgspec.structs import replace

from gangline.local.parts import is_alive
from gangline.model.commands import Launch, Stop
from gangline.model.jobs import Hang
from tests.agent.host import LAUNCH


def test_a_replica_gets_its_variables_and_nothing_private_of_the_agents(host, monkeypatch):
    monkeypatch.setenv("GANGLINE_SASL_PASSWORD_FILE", "/secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    (host.folder / "HF_TOKEN").write_text("sesame\n")
    own = {"OWN": "a b", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    assert host.run("env", env=own, secrets=["HF_TOKEN"], framework="pytorch").exit_code == 0
    env = dict(line.split("=", 1) for line in host.output.splitlines())
    expected = {
        "GANGLINE_JOB": "a",
        "GANGLINE_ATTEMPT": "2",
        "GANGLINE_RANK": "1",
        "GANGLINE_REPLICAS": "2",
        "GANGLINE_NODE": "n",
        "GANGLINE_DEVICES": "2,5",
        "CUDA_VISIBLE_DEVICES": "2,5",
        "MASTER_ADDR": "head",
        "MASTER_PORT": "20001",
        "OWN": "a b",
        "HF_TOKEN": "sesame",
        "PWD": str(host.folder),
    }
    assert {name: env.get(name) for name in expected} == expected
    assert not {"GANGLINE_SASL_PASSWORD_FILE", "AWS_SECRET_ACCESS_KEY"} & env.keys()
    stored = list((host.folder / "agent").rglob("*.json"))
    assert stored and not any("sesame" in file.read_text() for file in stored)
    assert json.loads((host.folder / env["GANGLINE_GANG_FILE"]).read_text())[0]["ranks"] == [0]


@pytest.mark.parametrize(
    ("program", "code", "message"),
    [
        ({"script": "exit 3"}, 3, ""),
        ({"script": "kill -SEGV $$"}, 139, ""),
        ({"command": ["no-such-program"]}, 127, "command no-such-program: No such file"),
        ({"script": "true", "workdir": "/no/such"}, 127, "workdir /no/such: No such file"),
        ({"script": "true", "secrets": ["ABSENT"]}, 127, "secret ABSENT is not set"),
    ],
)
def test_an_exit_is_reported_with_its_cause(host, program, code, message):
    status = host.run(**program)
    assert (status.state, status.exit_code) == ("exited", code)
    assert status.message.startswith(message)


def test_arguments_reach_the_program_as_text(host):
    host.run(command=["echo", "$HOME; `id` > x"])
    assert host.output == "$HOME; `id` > x\n"


def test_a_stop_is_graceful_first(host):
    async def act():
        await host.begin("trap 'sleep 0.2; echo saved; exit 0' TERM; echo up; sleep 60 & wait")
        host.order(stop=[Stop(LAUNCH, 10_000)])
        return await host.ended()

    assert host.with_agent(act).exit_code == 0
    assert "saved" in host.output


def test_then_by_force_with_children_that_left_the_group(host):
    async def act():
        processes = await host.begin(
            "trap '' TERM; (setsid sleep 60 & echo $!); echo $$ up; sleep 60"
        )
        began = time.monotonic()
        host.order(stop=[Stop(LAUNCH, 300)])
        return await host.ended(), time.monotonic() - began, processes

    status, took, processes = host.with_agent(act)
    assert (status.exit_code, took >= 0.3) == (137, True)
    assert [is_alive(process) for process in processes] == [False, False]


def test_children_do_not_outlive_a_replica_that_ends_by_itself(host):
    host.run("sleep 60 & echo $!")
    assert not psutil.pid_exists(int(host.output))


def test_a_start_that_the_backlog_also_stops_never_runs(host):
    async def act():
        host.order(start=host.starts("touch ran"), stop=[Stop(LAUNCH, 0)])
        return await host.ended()

    assert host.with_agent(act).state == "aborted"
    assert not (host.folder / "ran").exists()


@pytest.mark.parametrize("ledger_lost", [False, True])
def test_a_running_replica_is_adopted_and_its_exit_code_learnt(host, ledger_lost):
    host.with_agent(lambda: host.begin("echo up; until [ -e go ]; do sleep 0.02; done; exit 42"))
    if ledger_lost:
        (host.folder / "agent" / "ledger.json").write_text("{")

    async def act():
        host.node.reconcile()
        assert host.node.ledger.held[LAUNCH].status.state == "running"
        (host.folder / "go").touch()
        return await host.ended()

    assert host.with_agent(act).exit_code == 42
    assert host.output == "up\n"


@pytest.mark.parametrize("ledger_lost", [False, True])
def test_an_exit_while_no_agent_ran_is_not_lost(host, ledger_lost):
    (shell,) = host.with_agent(lambda: host.begin("echo $$ up; sleep 0.2; exit 9"))
    shell.parent().wait(20)
    if ledger_lost:
        (host.folder / "agent" / "ledger.json").unlink()
    assert host.with_agent(host.ended).exit_code == 9


def test_a_replica_whose_keeper_is_killed_does_not_keep_its_devices(host):
    (shell,) = host.with_agent(lambda: host.begin("echo $$ up; sleep 60"))
    keeper = shell.parent()
    keeper.kill()
    keeper.wait(20)
    assert host.with_agent(host.ended).state == "aborted"
    asyncio.run(host.until(lambda: not is_alive(shell)))


def test_a_replica_that_no_agent_could_find_again_stops_itself(host):
    (shell,) = host.with_agent(lambda: host.begin("echo $$ up; sleep 60"))
    shutil.rmtree(host.folder / "agent")
    asyncio.run(host.until(lambda: not is_alive(shell)))


def test_a_lease_runs_out_though_no_agent_is_there_to_see_it(host):
    async def act():
        (start,) = host.starts("echo up; sleep 60")
        host.order(start=[replace(start, cut_off_ms=600)])
        for _ in range(10):
            await asyncio.sleep(0.1)
            host.node.renew_leases()
        return host.node.ledger.held[LAUNCH].status.state

    assert host.with_agent(act) == "running"
    status = host.with_agent(host.ended)
    assert (status.state, status.message) == ("aborted", "stopped itself when its node was cut off")


def test_a_reboot_forgets_what_was_held(host):
    host.run("true")
    host.boot = "another"
    host.with_agent(lambda: asyncio.sleep(0))
    assert (host.node.ledger.held, host.node.offset) == ({}, None)


def test_a_warning_reaches_only_those_who_listen_and_the_stop_follows(host):
    async def act():
        inner = "trap 'echo saved' USR2; trap 'echo term; exit' TERM; "
        inner += "echo up; while :; do sleep 0.05; done"
        await host.begin(f'sh -c "{inner}"; true', checkpoint_signal="USR2")
        began = time.monotonic()
        host.order(stop=[Stop(LAUNCH, 5000, warn_ms=700)])
        await host.ended()
        return time.monotonic() - began

    assert 0.7 <= host.with_agent(act) < 5
    assert [line for line in host.output.split() if line != "Terminated"] == ["up", "saved", "term"]


def test_a_replica_that_exits_on_its_warning_is_not_waited_for(host):
    async def act():
        await host.begin("trap 'exit 0' USR1; echo up; sleep 60 & wait")
        host.order(stop=[Stop(LAUNCH, 60_000, warn_ms=60_000)])
        return await host.ended()

    assert host.with_agent(act).exit_code == 0


def test_a_warning_is_not_repeated_by_the_next_agent_and_a_harder_stop_cuts_it_short(host):
    async def warn():
        await host.begin("trap 'echo saved' USR1; echo up; while :; do sleep 0.05; done")
        host.order(stop=[Stop(LAUNCH, 60_000, warn_ms=60_000)])
        await host.until(lambda: "saved" in host.output)

    async def kill():
        host.node.reconcile()
        await asyncio.sleep(0.3)
        host.order(stop=[Stop(LAUNCH, 0)])
        return await host.ended()

    host.with_agent(warn)
    assert host.with_agent(kill).exit_code == 137
    assert host.output.count("saved") == 1


def repeatedly(step):
    return f"echo up; for n in 1 2 3 4 5 6 7 8 9 10 11 12; do {step}; sleep 0.1; done"


SILENT, SPINNING = (
    "trap 'exit 0' TERM; echo up; sleep 1.5",
    "echo up; timeout 1.5 sh -c 'while :; do :; done'; true",
)


@pytest.mark.parametrize(
    ("script", "by_progress", "devices", "hung"),
    [
        (repeatedly("touch $GANGLINE_PROGRESS_FILE"), True, "emulated", ""),
        (repeatedly("echo chatter"), True, [True, True], "no progress"),
        (repeatedly("echo chatter"), False, [False, False], ""),
        (SPINNING, False, "emulated", "no output"),
        (SILENT, False, [False, False], "no output and idle devices"),
        (SILENT, False, [False, True], ""),
        (SPINNING, False, [False, None], ""),
        (SILENT, False, [None, None], "no output and no use of the CPU"),
    ],
)
def test_a_hang_is_judged_by_what_can_be_seen(host, script, by_progress, devices, hung):
    host.inventory.emulated = devices == "emulated"

    async def act():
        await host.begin(script, hang=Hang(600, by_progress))
        while host.node.live():
            if not host.inventory.emulated:
                host.node.report_use([True, True, devices[0], True, True, devices[1]])
            await asyncio.sleep(0.05)
        return await host.ended()

    status = host.with_agent(act)
    expected = (124, f"hung: {hung} for 0.6s") if hung else (0, "")
    assert (status.state, status.exit_code, status.message) == ("exited", *expected)


def test_the_status_file_follows_a_pause_and_survives_a_restart(host):
    file = host.folder / "agent" / "status.json"

    def listed():
        return [(each["CtrId"], each["Status"]) for each in json.loads(file.read_text()) or []]

    async def pause():
        assert file.read_text() == "null"
        await host.begin("echo up; sleep 60")
        assert listed() == [(LAUNCH, "running")]
        host.order(stop=[Stop(LAUNCH, 500, pause=True)])
        assert listed() == [(LAUNCH, "pausing")]
        await host.ended()
        host.order(forget=[LAUNCH])

    async def resume():
        assert json.loads(file.read_text()) == [entry]
        host.node.gates.append(lambda _: False)
        (start,) = host.starts("true")
        host.order(
            start=[replace(start, launches=[Launch("7.3.1", 1, [2, 5])])], resume=[start.job]
        )
        assert listed() == [("7.3.1", "resuming")]
        host.node.gates.clear()
        host.node.act()
        assert listed() == [("7.3.1", "running")]
        await host.until(lambda: listed() == [])

    host.with_agent(pause)
    assert listed() == [(LAUNCH, "paused")]
    entry = {"CtrId": LAUNCH, "Status": "paused", "StatusStartTime": 1234, "Description": ""}
    file.write_text(json.dumps([entry]))
    host.with_agent(resume)
