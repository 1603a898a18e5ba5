"""Real containers under an agent's parts, with no Kafka."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from gangline.agent.launching.mounts import PINS
from gangline.agent.runner import enter
from gangline.model.commands import Stop
from gangline.model.programs import Container, Mount
from gangline.model.rendezvous import Ascend, Chip, Member, Rendezvous, RoleSize
from tests.agent.host import LAUNCH

pytestmark = pytest.mark.system

WAIT = "echo up; while :; do sleep 0.1; done"


def inside(image, user, *mounts, **container):
    return {
        "container": Container(image, [*mounts], **container),
        "workdir": "",
        "user": user.pw_name,
    }


def is_left(host):
    name = host.traces.container
    known = subprocess.run(["podman", "container", "exists", name]).returncode == 0
    return known or (PINS / name).exists()


def test_it_runs_as_its_user_and_its_text_stays_text(host, image, users, team):
    ann = users[0]
    (odd := host.folder / 'a,ro=true:b "c"').mkdir()
    (odd / "file").write_text("mounted\n")
    mounts = Mount(str(odd), "/x,y", True), Mount("", "/scratch")
    text = "$(id) `id` 'a' \"b\" \\n, x=y"
    script = 'id -u; id -G; cat ~/project/diary /x,y/file; /etc/hello; echo "$TEXT"; echo "$0"; '
    script += 'echo "$LINES_"; echo x > /scratch/x && touch $GANGLINE_PROGRESS_FILE; exit 7'
    status = host.run(
        command=["sh", "-c", script, text],
        env={"TEXT": text, "LINES_": "1\n2", "CONTAINERS_CONF": "/nowhere"},
        **inside(image, ann, *mounts, files={"/etc/hello": "#!/bin/sh\necho hello"}),
    )
    uid, groups, *rest = [
        line for line in host.output.splitlines() if not line.startswith(("INFO", "WARNING"))
    ]
    assert rest == [f"diary of {ann.pw_name}", "mounted", "hello", text, text, "1", "2"]
    assert (status.exit_code, uid) == (7, str(ann.pw_uid))
    # In a user namespace the other groups hold, but have no numbers.
    assert str(team.gr_gid) in groups.split() or host.options.engine.is_apptainer
    assert Path(host.traces.home, "progress").stat().st_uid == ann.pw_uid


@pytest.mark.parametrize("name", ["--privileged", "oci-archive:/etc/hostname", "dir:etc"])
def test_an_image_is_never_an_option_or_a_file_for_the_engine(host, image, users, name):
    assert host.run("true", **inside(name, users[0])).message.startswith(f"image {name!r}")


def test_a_warning_arrives_once_and_a_clean_exit_is_one(host, image, users):
    async def act():
        inner = f"trap 'sleep 1; echo saved; exit 0' TERM; {WAIT}"
        script = f'sh -c "{inner}"; cat $GANGLINE_STOP_FILE'
        await host.launch(script, checkpoint_signal="TERM", **inside(image, users[0]))
        host.order(stop=[Stop(LAUNCH, 100, "time is up", warn_ms=60_000)])
        return await host.ended()

    assert host.with_agent(act).exit_code == 0
    assert host.output.endswith("stopping: time is up\nsaved\ntime is up\n")


def test_it_is_adopted_entered_told_of_new_peers_and_killed(host, image, users):
    def members(first):
        chips = [Chip(rank, rank, f"10.0.0.{rank}", "") for rank in range(2)]
        return [Member(first, first, [0], chips[:1]), Member("n", "here", [1], chips[1:])]

    gang = Rendezvous(None, [RoleSize("main", 2, 1)], Ascend(False, "1.0", "/user/config"))
    job = inside(image, users[0]) | {"rendezvous": gang, "members": members("old")}

    async def act():
        (start,) = host.starts("", **job)
        host.order(start=[replace(start, attempt=3, launches=[], members=members("new"))])
        code, said = await host.enter(
            "grep -c new /user/config/hccl.json $GANGLINE_GANG_FILE; id -u"
        )
        assert (code, said.count(":1\n"), said.split()[-1]) == (0, 2, str(users[0].pw_uid))
        host.order(stop=[Stop(LAUNCH, 500)])
        return await host.ended()

    host.with_agent(lambda: host.launch(f"trap '' TERM; {WAIT}", **job))
    assert host.with_agent(act).exit_code == 137
    assert not [each for each in psutil.process_iter() if each.uids().real == users[0].pw_uid]


def test_a_terminal_opens_in_it_and_is_hung_up(host, image, users):
    def guests():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == nap]

    async def act():
        await host.launch(WAIT, **inside(image, users[0]))
        words = ["sh", "-c", f"[ -t 0 ] && echo > /dev/tty && exec {' '.join(nap)}"]
        folder = host.node.launches / LAUNCH
        session = asyncio.create_task(enter(folder, words, *[terminal] * 3, terminal=True))
        await host.until(lambda: guests() or session.done())
        assert [each.uids().real for each in guests()] == [users[0].pw_uid]
        session.cancel()
        await host.until(lambda: not guests())
        assert host.node.live()

    nap, (screen, terminal) = ["sleep", "4321"], os.openpty()
    with os.fdopen(screen), os.fdopen(terminal):
        host.with_agent(act)


def test_running_out_of_memory_is_named(host, image, users):
    status = host.run("tail /dev/zero", memory_mib=96, **inside(image, users[0]))
    assert (status.exit_code, status.message) == (137, "ran out of memory (its limit is 96 MiB)")


def test_podman_is_given_limits_and_may_keep_the_entry_point(host, podman, users):
    host.options.engine, image = podman
    script = "df -m /dev/shm; cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us"
    host.run(script, cpu_milli=500, **inside(image, users[0], shm_mib=777))
    assert {"777", "50000"} <= set(host.output.split())
    host.again()
    host.run(command=["--word"], **inside(image, users[0], keep_entrypoint=True))
    assert host.output == "entered --word\n"


@pytest.mark.parametrize("victim", ["keeper", "client", "keeper and agent"])
def test_no_container_is_left_behind(host, podman, users, victim):
    host.options.engine, image = podman

    async def act():
        await host.launch(WAIT, **inside(image, users[0]))
        assert is_left(host)
        record = host.folder / "agent" / "launches" / LAUNCH / "process.json"
        keeper = psutil.Process(json.loads(record.read_text())["session"])
        client = next(each for each in keeper.children() if each.name() == "podman")
        (client if victim == "client" else keeper).kill()
        if "agent" in victim:
            keeper.wait(20)
        else:
            await host.ended()

    host.with_agent(act)
    assert host.with_agent(host.ended).ended
    assert not is_left(host)
    assert Path(users[0].pw_dir, "project", "diary").exists()


@pytest.mark.parametrize("after_s", [0.1, 0.2, 0.3, 0.45, 0.6])
def test_nor_is_one_that_was_killed_while_it_started(host, podman, users, after_s):
    host.options.engine, image = podman

    async def act():
        host.order(start=host.starts(WAIT, **inside(image, users[0])))
        await asyncio.sleep(after_s)
        host.order(stop=[Stop(LAUNCH, 0)])
        await host.ended()

    host.with_agent(act)
    assert not is_left(host)
