"""Real cgroups. The devices are stand-ins: /dev/zero and /dev/full."""

import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from gangline.agent.launching import cgroups, device_filter

pytestmark = pytest.mark.system


def test_running_out_of_memory_is_named(host):
    status = host.run("tail /dev/zero", memory_mib=64)
    assert (status.exit_code, status.message) == (137, "ran out of memory (its limit is 64 MiB)")
    assert host.traces.cgroups and not any(Path(each).exists() for each in host.traces.cgroups)
    host.again()
    assert host.run("kill -KILL $$", memory_mib=64).message == ""


def test_the_cpu_is_rationed(host):
    host.run("timeout 2 sh -c 'while :; do :; done'; times", cpu_milli=100)
    assert float(host.output.splitlines()[1].split("m")[1].split("s")[0]) < 0.4


def test_only_its_own_devices_can_be_opened(host):
    chips = host.inventory.chips
    chips[2], chips[3] = replace(chips[2], file="/dev/zero"), replace(chips[3], file="/dev/full")
    host.run("head -c1 /dev/zero | wc -c; head -c1 /dev/full")
    assert host.output.startswith("1\n") and "Operation not permitted" in host.output


def test_version_2_denies_them_too(public):
    roots = [cgroups.ROOT, cgroups.ROOT / "unified"]
    if not (root := next((each for each in roots if (each / "cgroup.controllers").exists()), None)):
        pytest.skip("needs cgroups of version 2")
    (group := root / public.name).mkdir()
    try:
        device_filter.forbid(group, [(1, 7), (195, 0)])
        script = f"echo $$ > {group}/cgroup.procs; head -c1 /dev/zero; head -c1 /dev/full"
        done = subprocess.run(["sh", "-c", script], capture_output=True)
    finally:
        cgroups.remove([str(group)])
    assert done.stdout == b"\0" and b"Operation not permitted" in done.stderr
