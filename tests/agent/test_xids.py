import asyncio

import pytest

from gangline.agent.devices.driver import Finding
from gangline.agent.devices.inventory import discover
from gangline.agent.health import outbox
from gangline.agent.health.kernel_log import KernelLog
from gangline.agent.health.outbox import Outbox
from gangline.agent.health.xids import XidParser

BUS = "0000:9b:00"
XID, SXID = f"NVRM: Xid (PCI:{BUS}):", "nvidia-nvswitch3: SXid (PCI:0000:c4:00.0):"
ADVICE = f"{XID} 154, GPU recovery action changed from"


def parse(*lines):
    return [xid[:3] for xid in map(XidParser().feed, lines) if xid]


@pytest.mark.parametrize(
    "prefix", ["", "[ 812.004] ", "[Mon Mar  3 10:15:00 2025] ", "Mar  3 10:15:00 n1 kernel: "]
)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{XID} 31, pid=41, name=python, MMU Fault", ("xid-31", BUS, None)),
        (
            f"{XID} 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
            ("xid-79", BUS, None),
        ),
        (f"{XID} 48, pid=41, a double-bit error", ("xid-48", BUS, None)),
        (f"{XID} 119, Timeout", ("xid-119", BUS, None)),
        ("NVRM: Xid (000A:9B:00): 8, Channel 0000001e", ("xid-8", "000a:9b:00", None)),
        (f"NVRM:  Xid  (PCI:{BUS}):  62,no space", ("xid-62", BUS, None)),
        (f"{XID} 45, pid=4, name=a, Ch 0000000a caused by previous Xid 79", ("xid-45", BUS, None)),
        (
            f"{XID} 94, pid=4, name=a, Contained: SM (0x1). RST: No, D-RST: No",
            ("xid-94", BUS, None),
        ),
        (f"{XID} 149, NETIR  Fatal   XC0 i0 Link 07 (0x1 0x2)", ("xid-149", BUS, 3)),
        (f"{XID} 149, NETIR_LINK_EVT  Nonfatal  XC0 i0 Link -1 (0x1 0x2)", ("xid-149", BUS, 1)),
        (f"{XID} 145, pid=4, name=a, RLW Nonfatal XC1 i0 Link 01 (0x1)", ("xid-145", BUS, 1)),
        (f"{XID} 149, pid=4, name=Nonfatal job, NETIR Fatal XC0 i0 Link 01", ("xid-149", BUS, 3)),
        (f"{ADVICE} 0x0 (None) to 0x4 (Drain and Reset)", ("xid-154-drain", BUS, None)),
        (f"{ADVICE} 0x0 (None) to 0x3 (Drain P2P)", ("xid-154-drain", BUS, None)),
        (
            f"{ADVICE} 0x4 (Drain and Reset) to 0x1 (GPU Reset Required)",
            ("xid-154-reset", BUS, None),
        ),
        (f"{ADVICE} 0x0 (None) to 0x2 (Node Reboot Required)", ("xid-154-reboot", BUS, None)),
        (f"{ADVICE} 0x1 (GPU Reset Required) to 0x0 (None)", ("xid-154", BUS, None)),
        (f"NVRM: GPU {BUS}.0: GPU has fallen off the bus.", ("xid-79", BUS, None)),
        (f"{SXID} 20034, Fatal, Link 30 LTSSM Fault Up", ("sxid-20034", None, 3)),
        (f"{SXID} 12028, Non-fatal, Link 32 egress error", ("sxid-12028", None, 1)),
        (f"{SXID} 20034, Severity 1 Engine instance 30 Sub-engine instance 00", None),
        (f"{SXID} 20034, Data {{0x10000000, 0x0}}", None),
        (f"NVRM: GPU at PCI:{BUS}: GPU-0a1b2c3d", None),
        ("r8169 0000:02:00.0 eth0: RTL8168h, XID 541, IRQ 130", None),
    ],
)
def test_each_line_shape(prefix, line, expected):
    assert parse(prefix + line) == ([expected] if expected else [])


def test_a_loss_that_is_split_over_lines_names_its_gpu_only_if_that_was_just_before():
    first, last = f"NVRM: The NVIDIA GPU {BUS}.0", "NVRM: fallen off the bus and is not responding"
    assert parse(first, "NVRM: (PCI ID: 10de:2330) is here but has", last) == [
        ("xid-79", BUS, None)
    ]
    assert parse(first, *["other"] * 9, last) == []


def log(file, sequence, text):
    with file.open("a") as kmsg:
        kmsg.write(f"4,{sequence},5140900,-;{text}\n SUBSYSTEM=pci\n")


def test_a_restart_neither_replays_nor_loses_lines(tmp_path):
    def life(boot):
        found = []
        kernel = KernelLog(tmp_path / "kmsg", tmp_path / "position", boot)
        kernel.read(lambda identity, xid: found.append((identity, xid.code)))
        kernel.close()
        return found

    log(tmp_path / "kmsg", 7, f"{XID} 48, from before any agent")
    assert life("a") == []
    log(tmp_path / "kmsg", 8, rf"NVRM: The NVIDIA GPU {BUS}.0\x0aNVRM: fallen off the bus")
    assert life("a") == [("a.8.1", "xid-79")]
    assert life("a") == []
    (tmp_path / "kmsg").unlink()
    log(tmp_path / "kmsg", 2, f"{XID} 62, early in the next boot")
    assert life("b") == [("b.2.0", "xid-62")]


@pytest.mark.parametrize("log_readable", [True, False])
def test_a_fault_that_both_sources_see_counts_once(host, nvml, log_readable):
    host.inventory = asyncio.run(discover(None))
    if log_readable:
        (host.folder / "kmsg").touch()

    async def act():
        await asyncio.sleep(0.3)
        nvml.events.append((2, 79))
        log(host.folder / "kmsg", 1, "NVRM: Xid (PCI:0000:77:00): 48, another container's GPU")
        log(host.folder / "kmsg", 2, f"{XID} 79, GPU has fallen off the bus.")
        log(host.folder / "kmsg", 3, f"NVRM: GPU {BUS}.0: GPU has fallen off the bus.")
        await host.until(lambda: host.faults)
        await asyncio.sleep(0.6)

    host.with_health(act)
    assert host.faults == [("once", "xid-79", 2)]


@pytest.mark.parametrize(("gap_s", "kept"), [(60, 1), (0, outbox.MOST_ALIKE)])
def test_a_flood_is_bounded_and_hides_nothing_else(tmp_path, monkeypatch, gap_s, kept):
    monkeypatch.setattr(outbox, "FLOOD_GAP_S", gap_s)
    box = Outbox("n", tmp_path / "faults")
    box.happened(Finding("xid-48", "", None, 0))
    for _ in range(50):
        box.happened(Finding("xid-149", "", 1, 0))
    box.happened(Finding("xid-149", "", 3, 0))
    assert [each.severity for each in box.unsent] == [None, *[1] * kept, 3]


def test_a_fault_keeps_its_id_until_it_has_been_sent(tmp_path):
    tried = []

    async def send(event):
        tried.append(event)
        if len(tried) == 1:
            raise TimeoutError

    Outbox("n", tmp_path / "faults").happened(Finding("xid-48", "", None, 0))
    with pytest.raises(TimeoutError):
        asyncio.run(Outbox("n", tmp_path / "faults").flush(send))
    for _ in range(2):
        asyncio.run(Outbox("n", tmp_path / "faults").flush(send))
    assert tried == [tried[0]] * 2
