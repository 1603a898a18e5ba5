import asyncio
import json

import pytest
from typer.testing import CliRunner

from gangline.agent.devices import inventory
from gangline.agent.devices.ascend import parse_info, product_of
from gangline.agent.devices.driver import DeviceFiles
from gangline.agent.devices.inventory import discover
from gangline.agent.devices.nvidia import short_model
from gangline.cli.agent import app
from gangline.model.products import BUILT_IN


def table(name, cards, chips=1, health=None, memory="0    / 0     61234/ 65536"):
    lines = ["| NPU   Name | Health | Power(W) Temp(C) |", "| Chip | Bus-Id | AICore(%) |"]
    for card in range(cards):
        for chip in range(chips):
            number = card * chips + chip
            state, power = (health or {}).get(number, "OK"), "-" if chip else 93.5
            physical = number if chips > 1 else ""
            lines += [
                "+=====+=====+",
                f"| {card}   {name}  | {state}  | {power}  41  0 / 0 |",
                f"| {chip}  {physical} | 0000:C{card:X}:00.0 | {number}  {memory} |",
            ]
    processes = [
        "| NPU  Chip | Process id | Process name |",
        f"| 1  {chips - 1} | 4242 | python | 900 |",
    ]
    return "\n".join([*lines, *processes, "| No running processes found in NPU 0 |", ""])


def inspect(*flags):
    result = CliRunner().invoke(app, ["--inspect", *flags], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in flags else result.stdout


def test_inspect_shows_gpus_and_checks_and_writes_nothing(nvml, tmp_path, monkeypatch):
    monkeypatch.setenv("GANGLINE_HOME", str(tmp_path / "home"))
    nvml.gpus[0].rows, nvml.gpus[1].lost, nvml.gpus[2].rows = (0, 1, 1, 0), True, (0, 9, 0, 1)
    nvml.gpus[3].rows = None  # too old to remap rows
    found = inspect("--json", "--check=own=false")
    assert [each["faults"] for each in found["devices"]] == [
        ["row-remap-pending"],
        ["xid-79"],
        ["row-remap-failed"],
        [],
    ]
    expected = {
        "index": 2,
        "uuid": "GPU-9B",
        "bus_id": "0000:9b:00",
        "model": "h100",
        "memory_mib": 81920,
    }
    assert found["devices"][2].items() >= expected.items()
    assert [each["name"] for each in found["checks"] if each["problem"]] == ["own"]
    assert "GPU-DA" in inspect()
    assert list(tmp_path.iterdir()) == []


def test_a_gpu_that_vanishes_in_a_reboot_renumbers_no_other(host, nvml, monkeypatch):
    asyncio.run(discover(host.folder / "roster"))
    del nvml.gpus[1]
    nvml.gpus[2].uuid = "GPU-replaced"
    monkeypatch.setattr(inventory, "boot_id", lambda: "next")
    host.inventory = asyncio.run(discover(host.folder / "roster"))
    host.with_health(lambda: host.watch.poll())
    assert host.faults == [("occur", "xid-79", 1)]
    assert host.inventory.variables([2, 3]) == {"CUDA_VISIBLE_DEVICES": "GPU-9B,GPU-replaced"}
    host.run("echo $CUDA_VISIBLE_DEVICES")
    assert host.output == "GPU-9B\n"


def test_a_gpu_that_was_lost_at_the_start_is_usable_once_it_is_back(nvml):
    nvml.gpus[0].lost = True
    found = asyncio.run(discover(None))
    nvml.gpus[0].lost = False
    assert not any(each.faults for each in asyncio.run(found.read()))
    assert found.variables([0]) == {"CUDA_VISIBLE_DEVICES": "GPU-1B"}


def test_a_driver_that_keeps_failing_is_a_fault_and_clears_none(host, nvml):
    host.inventory = asyncio.run(discover(None))
    nvml.gpus[1].lost = True

    async def act():
        await host.watch.poll()
        nvml.broken = True
        return [[each.code for each in await host.watch.poll(patient=True)] for _ in range(3)]

    assert host.with_health(act) == [["xid-79"], ["xid-79"], ["xid-79", "check-devices"]]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("Tesla V100-SXM2-32GB", "v100"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("NVIDIA L40S", "l40s"),
    ],
)
def test_models_get_short_names(name, model):
    assert short_model(name) == model


@pytest.mark.parametrize(
    ("name", "cards", "chips", "product"),
    [
        ("910B4", 8, 1, "module-910b-8"),
        ("910B2C", 16, 1, "module-910b-16"),
        ("910B", 8, 1, "module"),
        ("910ProB", 4, 1, "half"),
        ("Ascend910", 8, 2, "module-a3-16"),
        ("310P3", 2, 2, "300i-duo"),
        ("310P3", 2, 1, "310p"),
        ("310", 2, 4, "300i"),
    ],
)
def test_each_npu_table_gives_its_chips_and_a_built_in_product(name, cards, chips, product):
    rows = parse_info(table(name, cards, chips))
    assert [row.physical for row in rows] == list(range(cards * chips))
    assert [(row.memory_mib, row.busy) for row in rows[:2]] == [(65536, False), (65536, True)]
    assert {row.physical: row.pids for row in rows if row.pids} == {2 * chips - 1: [4242]}
    assert product_of(rows) == product and product in BUILT_IN


def test_npus_are_labelled_unless_the_operator_did_it(npu_smi):
    npu_smi.write_text(table("310P3", 2, 2, memory="1397 / 44280"))
    found = inspect("--json")
    assert found["labels"]["accelerator-type"] == "300i-duo"
    assert found["labels"]["host-arch"] in ("huawei-x86", "huawei-arm")
    expected = {"model": "310p3", "board": "0x3c", "file": "/dev/davinci3", "memory_mib": 44280}
    assert found["devices"][3].items() >= expected.items()
    assert inspect("--json", "--label=accelerator-type=own")["labels"]["accelerator-type"] == "own"


def test_an_npus_health_is_a_fault_until_it_is_ok_again(host, npu_smi):
    npu_smi.write_text(table("910B4", 4))
    host.inventory = asyncio.run(discover(None))
    for health in ("Warning", "Critical", "OK"):
        npu_smi.write_text(table("910B4", 4, health={2: health}))
        host.with_health(lambda: host.watch.poll())
    assert [(each.kind, each.code, each.device, each.severity) for each in host.outbox.unsent] == [
        ("occur", "npu-warning", 2, 1),
        ("occur", "npu-critical", 2, 3),
        ("recover", "npu-warning", 2, 1),
        ("recover", "npu-critical", 2, 3),
    ]


def test_only_device_files_count_as_devices(tmp_path):
    for name in ("nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    assert [each.chip.handle for each in DeviceFiles(tmp_path).read()] == ["0", "1"]
