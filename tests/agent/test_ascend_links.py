import asyncio

import pytest

from gangline.agent.devices import ascend_links
from gangline.agent.devices.inventory import discover, emulate
from tests.agent.test_devices import table


@pytest.fixture
def hccn_conf(tmp_path, monkeypatch, npu_smi):
    """On an A3 host with two cards, where the tool knows chip 2's address alone."""
    npu_smi.write_text(table("Ascend910", 2, 2))
    pod = r'printf "\tSDID         : 419430$5$7\n\tSuper Pod ID : 6\n\tServer Index : 1\n"'
    for name, script in {
        "npu-smi": f'if [ "$3" = spod-info ]; then {pod}; else cat {npu_smi}; fi',
        "hccn_tool": '[ "$2" = 2 ] && echo ipaddr:10.1.0.3 || echo "no ip was preset"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(ascend_links, "CONFIGURATION", tmp_path / "hccn.conf")
    return tmp_path / "hccn.conf"


def test_addresses_come_from_the_file_or_the_tool_and_ids_from_npu_smi(hccn_conf):
    hccn_conf.write_bytes(b"address_0=10.1.0.1\r\naddress_1 = 10.1.0.2\naddress_3=0.0.0.0\n")
    found = asyncio.run(discover(None))
    assert [chip.address for chip in found.chips] == ["10.1.0.1", "10.1.0.2", "10.1.0.3", ""]
    assert [chip.super_id[-2:] for chip in found.chips] == ["00", "01", "10", "11"]
    assert found.labels() == {
        "accelerator": "huawei-Ascend910",
        "accelerator-type": "module-a3-16",
        "super-pod": "6",
    }


def test_an_address_set_later_needs_no_reboot(hccn_conf, tmp_path):
    assert asyncio.run(discover(tmp_path / "roster")).chips[3].address == ""
    hccn_conf.write_text("address_3=10.1.0.4\n")
    assert asyncio.run(discover(tmp_path / "roster")).chips[3].address == "10.1.0.4"


def test_emulated_devices_differ_from_node_to_node():
    chips = [chip for n in range(256) for chip in emulate(8, f"node-{n}").chips]
    assert len({chip.address for chip in chips}) == len({chip.super_id for chip in chips}) == 2048
