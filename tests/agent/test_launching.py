"""What a replica is given, and where its output goes. Real processes, with no Kafka."""

import asyncio
import json
import os
import socket
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from gangline.agent.devices.driver import Chip as DeviceChip
from gangline.agent.environment import planned_variables
from gangline.agent.launching import cgroups
from gangline.agent.launching.order import Engine
from gangline.agent.runner import Replica
from gangline.agent.sessions.ports import forward_port
from gangline.local.parts import is_alive
from gangline.model.base import Refused
from gangline.model.commands import Launch, Stop
from gangline.model.jobs import Hang
from gangline.model.nodes import ReplicaState
from gangline.model.programs import Container
from gangline.model.rendezvous import Ascend, Chip, Member, Rendezvous, RoleSize
from gangline.wire.sessions import Forward
from tests.agent.host import LAUNCH


def test_a_replica_knows_its_place_in_its_role_and_its_array(host):
    roles = Rendezvous(None, [RoleSize("Master", 1, 2), RoleSize("Worker", 1, 2)])
    script = "echo $GANGLINE_REPLICA_NAME $GANGLINE_NODES $GANGLINE_ARRAY $GANGLINE_INDEX $POD_IP"
    aliases = {"POD_IP": "GANGLINE_ADDRESS"}
    began = time.time() * 1000
    status = host.run(script, role="Worker", rendezvous=roles, array="5", index=0, aliases=aliases)
    assert host.output == "a-worker-0 head,here 5 0 here\n"
    assert began <= status.ended_at <= time.time() * 1000


def test_a_plan_shows_what_the_launch_then_gets(host):
    job = {"framework": "pytorch", "env": {"RANK": "9", "AT": "$(HOSTS)"}, "expand": True}
    job["aliases"] = {"HOSTS": "GANGLINE_HOSTS_MAIN"}
    (start,) = host.starts("env", **job)
    ((rank, planned),) = planned_variables([("n", start)], start.members)
    host.run("env", **job)
    assert (rank, planned["RANK"], planned["AT"]) == (1, "9", "head,here")
    assert {f"{name}={value}" for name, value in planned.items()} < set(host.output.splitlines())


def test_mindclusters_variables_replace_the_jobs_own(host):
    gang = Rendezvous("pytorch", [RoleSize("main", 2, 2)], Ascend())
    host.run("echo $MASTER_ADDR $LOCAL_WORLD_SIZE", rendezvous=gang, env={"MASTER_ADDR": "own"})
    assert host.output == "head 2\n"


def test_a_start_that_makes_no_sense_fails_the_replica_and_not_the_agent(host):
    assert host.run("true", framework="pytorch", launches=[Launch(LAUNCH, 9, [])]).exit_code == 127


def test_docker_gets_the_devices_and_a_container_is_removed_once_its_daemon_is_back(host):
    calls, down, docker = (host.folder / name for name in ("calls", "down", "docker"))
    docker.write_text(f'#!/bin/sh\n[ $1 = run ] || [ ! -e {down} ] && echo "$@" >> {calls}\n')
    docker.chmod(0o755)
    down.touch()
    host.options.engine = Engine([str(docker)])
    for index in (2, 5):
        host.inventory.chips[index] = DeviceChip(handle=f"GPU-{index}", file=f"/dev/nvidia{index}")
    (host.folder / "KEY").write_text("sesame")
    host.run(command=["--word"], secrets=["KEY"], container=Container("ubuntu:24.04"))
    (run,) = calls.read_text().splitlines()
    assert {'--gpus="device=GPU-2,GPU-5"', "--ulimit=memlock=-1:-1"} < set(run.split())
    assert run.endswith(" -- ubuntu:24.04 --word") and "sesame" not in run
    down.unlink()
    host.order(forget=[LAUNCH])
    host.node.prune_logs()
    host.node.prune_logs()
    assert calls.read_text().count(f"rm --force --volumes {host.traces.container}") == 1


def test_references_are_expanded_but_no_secret_becomes_an_argument(host):
    (host.folder / "KEY").write_bytes(b"\xef\xbb\xbfsesame \r\n\r\n")
    words = ["$(AT)", "$$(AT)", "$(NONE)", "$(KEY)", "$(URL)"]
    env = {"AT": "$(GANGLINE_ADDRESS):80", "URL": "x:$(KEY)"}
    command = ["sh", "-c", 'echo "$@" "$URL"', "sh", *words]
    host.run(command=command, env=env, secrets=["KEY"], expand=True)
    assert host.output == "here:80 $(AT) $(NONE) $(KEY) $(URL) x:sesame\n"


def test_references_that_multiply_are_refused(host):
    env = {"V0": "x" * 100} | {f"V{n + 1}": f"$(V{n})" * 10 for n in range(20)}
    assert "variables expand past" in host.run("true", env=env, expand=True).message


def test_output_is_appended_to_a_file_of_the_jobs_choice(host):
    (file := host.folder / "logs" / "a" / "2-1.{x}").parent.parent.mkdir()
    pattern = f"{host.folder}/logs/{{job}}/{{attempt}}-{{rank}}.{{x}}"
    host.run("echo one", output=pattern)
    host.again()
    status = host.run("echo two >&2; sleep 9", output=pattern, hang=Hang(400, False))
    assert file.read_text() == f"one\ntwo\ngangline: stopping: it {status.message}\n"
    assert (status.exit_code, host.output) == (124, "")


def test_output_that_could_block_for_ever_is_refused(host):
    os.mkfifo(pipe := host.folder / "pipe")
    status = host.run("true", output=str(pipe))
    assert status.exit_code == 127 and status.message.startswith(f"output {pipe}: ")


def test_a_name_with_no_account_does_not_run_as_the_agent(host):
    status = host.run("touch ran", user="no-such-user")
    assert status.message == "user no-such-user has no account on this node"
    assert not (host.folder / "ran").exists()


def test_root_is_refused_unless_it_owns_the_cluster(host):
    assert "do not run as root" in host.run("true", user="root").message


def test_a_vault_supplies_secrets_and_a_slow_one_delays_no_stop(host):
    vault = 'case $0 in SLOW) echo up > {0}; sleep 60;; BAD) echo hush >&2; exit 3;; *) echo "$0 of $GANGLINE_JOB";; esac'  # noqa: E501
    host.options.secret_command = ["sh", "-c", vault.format(asked := host.folder / "asked")]
    host.run("echo $KEY", secrets=["KEY"])
    assert host.output == "KEY of a\n"
    host.again()
    assert host.run("true", secrets=["BAD"]).message.endswith("ended with status 3")
    assert "hush" not in host.output
    host.again()

    async def act():
        host.order(start=host.starts("true", secrets=["SLOW"]))
        await host.until(asked.exists)
        host.order(stop=[Stop(LAUNCH, 30_000)])
        return await host.ended()

    assert host.with_agent(act).exit_code == 143


def test_survivors_are_told_their_new_peers_and_share_one_copy(host):
    def members(first):
        chips = [Chip(rank, rank, f"10.0.0.{rank}", "") for rank in range(3)]
        return [Member(first, first, [0], chips[:1]), Member("n", "here", [1, 2], chips[1:])]

    def told(name):
        return sorted((host.folder / "agent" / "replicas").glob(f"*/info/{name}"))

    gang = Rendezvous(None, [RoleSize("main", 3, 1)], Ascend(False, "1.0"))
    both = [Launch(LAUNCH, 1, [1]), Launch("7.2.2", 2, [2])]
    facts = {"replicas": 3, "rendezvous": gang, "launches": both, "members": members("old")}
    script = "grep -q old $RANK_TABLE_FILE && echo up; "
    script += "until grep -q new $RANK_TABLE_FILE; do sleep 0.02; done"

    async def regroup():
        (start,) = host.starts(script, **facts)
        host.order(start=[replace(start, attempt=3, launches=[], members=[], gang_offset=9)])
        assert host.node.wanted_gangs() == {9}
        host.node.gangs[9] = members("new")
        host.node.act()
        await host.until(lambda: not host.node.live())
        return await host.ended()

    host.with_agent(lambda: host.launch(script, **facts))
    assert host.with_agent(regroup).exit_code == 0
    assert [json.loads(file.read_text())[0]["node"] for file in told("gang.json")] == ["new"] * 2
    assert len({file.stat().st_ino for file in told("hccl.json")}) == 1


def test_a_checkpoint_outlasts_a_wrapper_that_leaves_on_the_warning(host):
    async def act():
        inner = "trap 'sleep 0.4; echo saved; exit' USR1; echo up; while :; do sleep 0.02; done"
        await host.launch(f"trap 'exit 0' USR1; sh -c \"{inner}\" & wait")
        host.order(stop=[Stop(LAUNCH, 50, warn_ms=60_000)])
        return await host.ended()

    status = host.with_agent(act)
    assert (status.exit_code, status.ended_at, host.output) == (0, 0, "up\nsaved\n")


@pytest.mark.parametrize(("grace_ms", "told"), [(30_000, True), (90_000, False)])
def test_torchrun_is_not_told_of_a_stop_that_it_would_cut_short(host, grace_ms, told):
    async def act():
        worker = "trap 'sleep 0.2; exit' TERM; echo up; while :; do sleep 0.02; done"
        await host.launch(f"trap 'echo told' TERM; TORCHELASTIC_RUN_ID=1 sh -c \"{worker}\"; true")
        host.order(stop=[Stop(LAUNCH, grace_ms)])
        await host.ended()

    host.with_agent(act)
    assert ("told" in host.output) == told


def test_a_replica_is_entered_after_an_agent_restart_and_takes_its_guests_with_it(host):
    async def visit():
        assert await host.enter("echo $OWN $PWD; exit 5") == (5, f"x {host.folder}\n")
        staying = asyncio.create_task(host.enter("trap '' TERM; touch in; exec sleep 60"))
        await host.until((host.folder / "in").exists)
        host.order(stop=[Stop(LAUNCH, 60_000)])
        assert (await staying)[0] == 129
        await host.ended()
        with pytest.raises(Refused, match="not running"):
            await host.enter("true")

    host.with_agent(lambda: host.launch("echo up; exec sleep 60", env={"OWN": "x"}))
    host.with_agent(visit)


def test_a_guest_whose_caller_leaves_is_hung_up_on(host):
    async def act():
        (replica,) = await host.begin("echo $$ up; exec sleep 60")
        guest = asyncio.create_task(host.enter("touch in; exec sleep 60"))
        await host.until((host.folder / "in").exists)
        guest.cancel()
        await host.until(lambda: replica.parent().children() == [replica])
        assert is_alive(replica)
        await host.node.abort_all("is done", 0)

    host.with_agent(act)


@pytest.mark.parametrize(("keep_ms", "kept"), [(None, True), (0, False)])
def test_a_forgotten_replicas_folders_are_kept_as_long_as_it_asked(host, keep_ms, kept):
    host.run("true", keep_ms=keep_ms)
    folders = [Path(host.traces.home), host.node.launches / LAUNCH]
    host.node.prune_logs()
    assert all(map(Path.exists, folders))
    host.order(forget=[LAUNCH])
    host.node.prune_logs()
    assert [folder.exists() for folder in folders] == [kept, kept]


def test_a_keeper_that_cannot_set_up_blames_the_node(host, monkeypatch):
    def prepare_and_block_the_door(replica, prepare=Replica.prepare):
        prepare(replica)
        (replica.folder / "door").touch()

    monkeypatch.setattr(Replica, "prepare", prepare_and_block_the_door)
    status = host.run("true")
    assert status.state is ReplicaState.ABORTED
    assert status.message.startswith("could not be started by its node")


@pytest.mark.parametrize("broken", ["cgroup", "docker", "apptainer", "vault"])
def test_a_start_that_only_the_node_can_spoil_is_blamed_on_the_node(host, monkeypatch, broken):
    job = {}
    if broken == "cgroup":
        monkeypatch.setattr(cgroups, "ROOT", root := host.folder / "cgroups")
        (root / "memory").mkdir(parents=True)
        monkeypatch.setattr(
            cgroups.Limits,
            "_impose_v1",
            lambda _, __, folder: (folder / "cgroup.procs").mkdir(parents=True),
        )
        job = {"memory_mib": 64}
    elif broken == "vault":
        host.options.secret_command, job = [str(host.folder / broken)], {"secrets": ["KEY"]}
    else:
        host.options.engine = Engine([str(host.folder / broken)])
        job = {"container": Container("ubuntu:24.04")}

    async def act():
        host.order(start=host.starts("touch ran", **job))
        await host.until(lambda: host.output)
        for folder in host.traces.cgroups:  # or its removal would be waited for
            Path(folder, "cgroup.procs").rmdir()
            Path(folder).rmdir()
        return await host.ended()

    status = host.with_agent(act)
    assert status.state is ReplicaState.ABORTED and not (host.folder / "ran").exists()
    assert status.message.startswith("could not be started by its node")
    assert broken.replace("vault", "--secret-command") in status.message


def test_the_death_of_the_process_that_keepers_come_from_harms_no_replica(host):
    async def act():
        (shell,) = await host.begin("echo $$ up; until [ -e next ]; do sleep 0.02; done")
        (nursery := shell.parent().parent()).suspend()
        host.order(start=host.starts("true", launches=[Launch("7.2.2", 1, [])]))
        nursery.kill()
        await host.until(lambda: len(host.node.live()) == 1 and not is_alive(nursery))
        host.order(start=host.starts("touch next", launches=[Launch("7.2.3", 1, [])]))
        await host.until(lambda: not host.node.live())
        return [(held.status.state, held.status.message) for held in host.node.ledger.held.values()]

    lost = ReplicaState.ABORTED, "could not be started by its node: its keeper never began"
    assert host.with_agent(act) == [(ReplicaState.EXITED, ""), lost, (ReplicaState.EXITED, "")]


def test_a_port_is_not_forwarded_to_an_address_that_the_node_lacks(host, monkeypatch):
    listen = (
        "import socket, time; s = socket.socket(); s.setsockopt(0, 15, 1);"  # IP_FREEBIND
        "s.bind(('192.0.2.1', 0)); s.listen(); print(s.getsockname()[1], 'up'); time.sleep(60)"
    )
    dialled = []

    def connect_nowhere(_, address):
        dialled.append(address)
        raise ConnectionRefusedError

    async def act():
        await host.launch("", command=[sys.executable, "-c", listen])
        monkeypatch.setattr(socket.socket, "connect", connect_nowhere)
        with pytest.raises(OSError):
            await forward_port(None, host.node, Forward(LAUNCH, int(host.output.split()[0])))
        await host.node.abort_all("is done", 0)

    host.with_agent(act)
    assert dialled == []


def test_a_launch_that_failed_to_start_is_not_started_by_the_next_agent(host):
    host.with_agent(lambda: asyncio.sleep(0))
    (blocked := host.folder / "agent" / "replicas").touch()
    assert host.run("true").state is ReplicaState.ABORTED
    blocked.unlink()
    host.with_agent(lambda: asyncio.sleep(0))
    assert not host.node.unstarted()


def test_a_node_that_cannot_write_its_ledger_stops_replicas_and_starts_none(host):
    async def act():
        await host.launch("echo up; exec sleep 60")
        (obstacle := host.folder / "agent" / "ledger.json.tmp").mkdir()
        later = host.starts("true", launches=[Launch("7.2.2", 1, [])])
        host.order(stop=[Stop(LAUNCH, 0)], start=later)
        await host.ended()
        assert [held.launch.id for held in host.node.unstarted()] == ["7.2.2"]
        obstacle.rmdir()
        host.node.act()
        await host.until(lambda: not host.node.live())

    host.with_agent(act)
