"""The repair commands here are scripts that only touch files."""

import asyncio
import subprocess

import pytest
from msgspec.structs import replace

from gangline.agent.devices.inventory import discover
from gangline.model.commands import Repair, Stop
from tests.agent.host import LAUNCH

RESET, REBOOT = Repair("r1", False, [1, 0, 2, 3]), Repair("r1", True, [])
NOTE = "echo $1 $GANGLINE_DEVICES >> ran"
UNTIL_GO = f"{NOTE}; until [ -e go ]; do sleep 0.02; done"


async def answer(host):
    await host.until(lambda: host.node.ledger.repaired)
    return host.node.ledger.repaired.error


def repair(host, order, *checks, **options):
    async def act():
        host.order(repair=order)
        return await answer(host)

    return host.with_health(act, *checks, **options)


def runs(host):
    file = host.folder / "ran"
    return file.read_text().splitlines() if file.exists() else []


def test_a_reset_runs_once_for_its_ring_even_if_the_ledger_is_lost(host):
    assert repair(host, RESET, reset=NOTE) is None
    (host.folder / "agent" / "ledger.json").unlink()
    assert repair(host, RESET, reset=NOTE) is None
    assert runs(host) == ["1 1,0,2,3"]


@pytest.mark.parametrize(
    ("order", "options", "error"),
    [
        (RESET, {}, None),
        (REBOOT, {}, "the agent has no --reboot-command"),
        (Repair("r1", False, [9]), {"reset": "true"}, "the node has no such devices"),
        (RESET, {"reset": "echo busy; exit 3"}, "the reset command ended with status 3: busy"),
        (RESET, {"reset": "sleep 60", "timeout_s": 1}, "the reset command timed out after 1s"),
        (REBOOT, {"reboot": "exit 1"}, "the reboot command ended with status 1"),
        (
            REBOOT,
            {"reboot": "true", "timeout_s": 1},
            "the node is still up 1s after the reboot command",
        ),
    ],
)
def test_every_repair_is_answered(host, order, options, error):
    assert repair(host, order, **options) == error


def test_a_reset_succeeds_only_if_the_checks_then_pass(host):
    error = repair(host, RESET, "diag:return=false", reset="true")
    assert error == "after the reset, check diag: ended with status 1"


@pytest.mark.parametrize("order", [RESET, REBOOT])
def test_nothing_is_repaired_under_a_replica(host, order):
    async def act():
        await host.begin("echo up; sleep 60")
        host.order(repair=order)
        error = await answer(host)
        host.order(stop=[Stop(LAUNCH, 0)])
        await host.ended()
        return error

    assert host.with_health(act, reset=NOTE, reboot=NOTE) == f"replica {LAUNCH} is still there"
    assert runs(host) == []


@pytest.mark.parametrize(
    ("order", "held", "ignored", "refused"),
    [
        (RESET, 3, [], True),
        (RESET, 4, [], False),
        (RESET, 3, ["sleep"], False),
        (REBOOT, 4, [], True),
    ],
)
def test_nor_under_a_stranger_that_has_a_device_open(host, order, held, ignored, refused):
    chips, file = host.inventory.chips, host.folder / "device"
    chips[held] = replace(chips[held], file=str(file))
    with file.open("w") as device, subprocess.Popen(["sleep", "60"], stdout=device) as stranger:
        error = repair(host, order, reset=NOTE, reboot=NOTE, ignored=ignored)
        stranger.kill()
    assert error == (f"a device is held by sleep ({stranger.pid})" if refused else None)
    assert len(runs(host)) == (not refused)


def test_nor_under_one_that_only_the_driver_knows(host, nvml):
    host.inventory = asyncio.run(discover(None))
    nvml.gpus[2].pids = [2**30]
    assert repair(host, RESET, reset=NOTE) == f"a device is held by a process ({2**30})"
    assert runs(host) == []


def test_a_gpu_is_reset_by_uuid_with_nvml_closed_and_must_then_be_fit(host, nvml):
    host.inventory = asyncio.run(discover(None))
    nvml.gpus[1].rows = (0, 1, 1, 0)

    async def act():
        await host.until(lambda: nvml.users)
        host.order(repair=RESET)
        await host.until(lambda: runs(host))
        await asyncio.sleep(0.4)
        users = nvml.users
        (host.folder / "go").touch()
        return users, await answer(host)

    assert host.with_health(act, reset=UNTIL_GO) == (
        0,
        "after the reset, device 1 has row-remap-pending",
    )
    assert runs(host) == ["GPU-3C 1,0,2,3"]


def test_the_next_agent_answers_for_a_reset_that_was_under_way(host):
    async def begin():
        host.order(repair=RESET)
        await host.until(lambda: runs(host))

    async def finish():
        await asyncio.sleep(0.2)
        assert host.node.ledger.repaired is None
        (host.folder / "go").touch()
        return await answer(host)

    host.with_health(begin, reset=f"{UNTIL_GO}; exit 7")
    assert host.with_health(finish, reset=NOTE) == "the reset command ended with status 7"
    assert len(runs(host)) == 1


@pytest.mark.parametrize(("ring", "state"), [([6, 7], "running"), ([4, 5], "starting")])
def test_a_reset_holds_up_only_starts_on_its_own_ring(host, ring, state):
    async def act():
        host.order(repair=Repair("r1", False, ring))
        await host.until(lambda: runs(host))
        host.order(start=host.starts("true"))
        during = host.node.ledger.held[LAUNCH].status.state
        (host.folder / "go").touch()
        return during, await answer(host), (await host.ended()).state

    assert host.with_health(act, reset=UNTIL_GO) == (state, None, "exited")


def test_a_full_disk_does_not_fail_a_reset(host):
    assert repair(host, RESET, reset="true", disks=[host.folder], min_free_mib=2**40) is None
