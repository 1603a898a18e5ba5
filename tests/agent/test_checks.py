import asyncio
import os
import threading

import psutil
import pytest

from gangline.agent.health import checks
from gangline.agent.health.checks import When, parse_check
from gangline.local.parts import is_alive


def problems(host, *commands, **options):
    return host.with_health(lambda: host.checker.run(When.PERIODIC), *commands, **options)


def test_a_failure_is_sent_at_each_run_and_a_pass_recovers_it_across_restarts(host):
    check = f"nhc=sh -c 'echo no fan; test -e {host.folder}/fan'"
    for _ in range(2):
        assert problems(host, check) == ["check nhc: ended with status 1: no fan"]
    (host.folder / "fan").touch()
    for _ in range(2):
        assert problems(host, check) == []
    assert host.faults == [(kind, "check-nhc", None) for kind in ("occur", "occur", "recover")]


def test_the_fault_of_a_check_that_was_removed_is_cleared(host):
    assert "cannot be run" in problems(host, "old=no-such-program")[0]
    problems(host)
    assert host.faults[-1] == ("recover", "check-old", None)


def test_a_slow_check_is_killed_with_its_children(host):
    check = f"slow=sh -c 'sleep 60 & echo $! > {host.folder}/pid; wait'"
    assert problems(host, check, timeout_s=0.5) == ["check slow: timed out after 0.5s"]
    pid = int((host.folder / "pid").read_text())
    asyncio.run(host.until(lambda: not psutil.pid_exists(pid) or not is_alive(psutil.Process(pid))))


def test_checks_run_around_a_job(host):
    file = host.folder / "order"

    async def act():
        host.order(start=host.starts(f"echo job >> {file}"))
        await host.until(lambda: file.exists() and "after" in file.read_text())

    host.with_health(act, f"own=sh -c 'echo $GANGLINE_CHECK $GANGLINE_DEVICES >> {file}'")
    assert file.read_text() == "before 2,5\njob\nafter 2,5\n"


def test_a_launch_whose_check_fails_is_aborted_and_the_check_is_tried_again_later(host):
    async def act():
        host.order(start=host.starts("touch ran"))
        status = await host.ended()
        (host.folder / "fit").touch()
        await host.checker.run(When.PERIODIC)
        return status

    status = host.with_health(act, f"diag:before=test -e {host.folder}/fit")
    assert status.state == "aborted" and "check diag" in status.message
    assert not (host.folder / "ran").exists()
    assert [kind for kind, *_ in host.faults] == ["occur", "recover"]


def test_only_ports_that_were_active_or_are_named_count(host):
    def set_port(device, state):
        (folder := checks.INFINIBAND / device / "ports" / "1").mkdir(parents=True, exist_ok=True)
        (folder / "state").write_text(f"{state}\n")

    set_port("mlx5_0", "4: ACTIVE")
    set_port("mlx5_1", "1: DOWN")
    assert problems(host) == []
    set_port("mlx5_0", "2: INIT")
    assert problems(host) == ["check infiniband: ports: mlx5_0:1 is INIT"]
    assert problems(host, ports=["mlx5_1", "mlx5_2:1"]) == [
        "check infiniband: ports: mlx5_1:1 is DOWN, mlx5_2:1 is missing"
    ]


def test_disks_need_room_and_mounts_must_be_mounted(host):
    assert (
        problems(host, disks=[host.folder], min_free_mib=1, mounts=[host.folder.parents[-1]]) == []
    )
    disk, mount = problems(host, disks=[host.folder], min_free_mib=2**40, mounts=[host.folder])
    assert disk.endswith("MiB are free") and mount.endswith("nothing is mounted there")


def test_a_hung_mount_fails_its_check_and_costs_one_thread(host, monkeypatch):
    server, calls = threading.Event(), []
    monkeypatch.setattr(checks, "BUILT_IN_TIMEOUT_S", 0.2)
    monkeypatch.setattr(os, "statvfs", lambda path: (calls.append(path), server.wait()))

    async def act():
        return [await host.checker.run(When.PERIODIC) for _ in range(3)]

    found = host.with_health(act, mounts=[host.folder])
    server.set()
    assert found == [[f"check mount: {host.folder}: no answer in 0.2s"]] * 3
    assert len(calls) == 1


@pytest.mark.parametrize("setting", ["true", "a=", "disk=true", "a:never=true", "A b=true", "a='x"])
def test_a_bad_check_is_refused(setting):
    with pytest.raises(ValueError):
        parse_check(setting)
