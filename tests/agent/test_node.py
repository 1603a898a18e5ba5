"""Real processes, with no Kafka."""

import asyncio
import json
import shutil
import time

import psutil
import pytest
from msgspec.structs import replace

from gangline.agent.host import find_devices
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.local.parts import is_alive
from gangline.model.commands import Command, Launch, Member, Start, Stop
from gangline.model.jobs import Program

LAUNCH = "7.2.1"


class Host:
    """Each `with_agent` is one life of an agent."""

    def __init__(self, folder):
        self.folder, self.boot = folder, "boot"

    def with_agent(self, act):
        async def live():
            fresh = Ledger("n", self.boot, 0, wants_resync=False)
            self.node = Node(self.folder / "agent", self.folder, fresh)
            return await act()

        return asyncio.run(live())

    def order(self, **parts):
        ledger = self.node.ledger
        ledger.apply(Command("n", self.boot, 0, ledger.last_command + 1, 1, **parts))
        self.node.save()
        self.node.reconcile()

    def starts(self, script, framework=None, command=None, **program):
        program = Program(
            command or ["sh", "-c", script], **{"workdir": str(self.folder)} | program
        )
        members = [Member("m", "head", [0]), Member("n", "here", [1])]
        launches = [Launch(LAUNCH, 1, [2, 5])]
        return [
            Start("7", "a", 2, "main", 2, launches, program, 20_001, 500, members, None, framework)
        ]

    async def ended(self):
        await self.until(lambda: self.node.ledger.held[LAUNCH].status.ended)
        return self.node.ledger.held[LAUNCH].status

    async def until(self, holds):
        async with asyncio.timeout(20):
            while not holds():
                await asyncio.sleep(0.01)

    async def begin(self, script):
        """Returns the processes whose ids the script prints before `up`."""
        self.order(start=self.starts(script))
        await self.until(lambda: "up" in self.output)
        return [psutil.Process(int(word)) for word in self.output.split() if word.isdigit()]

    def run(self, script="", **more):
        async def act():
            self.order(start=self.starts(script, **more))
            return await self.ended()

        return self.with_agent(act)

    @property
    def output(self):
        return (self.folder / "agent" / "launches" / LAUNCH / "output.log").read_text()


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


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
        ({"script": "true", "secrets": ["ABSENT"]}, 1, "secret ABSENT cannot be read"),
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


def test_an_exit_while_no_agent_ran_is_not_lost(host):
    (shell,) = host.with_agent(lambda: host.begin("echo $$ up; sleep 0.2; exit 9"))
    shell.parent().wait(20)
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


def test_only_device_files_count_as_devices(tmp_path):
    for name in ("nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    assert [device.index for device in find_devices(tmp_path)] == [0, 1]
