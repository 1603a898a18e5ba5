import json

from gangline.agent.rendezvous import all_variables, rank_table
from gangline.model import limits
from gangline.model.nodes import Device, Registration
from gangline.model.rendezvous import Ascend
from gangline.model.validation import spec_problems
from gangline.wire.codec import encode
from tests.support.rig import Rig, beat, spec

CHIPS = 16


def job(replicas):
    return spec("a", replicas, 1, framework="pytorch", ascend=Ascend(rank_table="1.2"))


def place(replicas):
    """The start commands, the members, and the size of each record that carries them."""
    rig, reports = Rig(), []
    for node in range(replicas // CHIPS):
        host = f"{node // 250 + 100}.{node % 250}"
        devices = [Device(n, address=f"10.{host}.{n}", super_id=f"41943{n}") for n in range(CHIPS)]
        offer = Registration(f"172.16.{host}", 96_000, 1 << 20, devices)
        reports.append(rig.report(beat(f"npu-{node:05}", offer=offer)))
    rig.step(*reports)
    commands = list(rig.step(rig.submit(job(replicas))).values())
    [chunks] = rig.gangs.values()
    starts = [start for command in commands for start in command.start]
    members = [member for chunk in chunks for member in chunk.members]
    return starts, members, [len(encode(each)) for each in [*commands, *chunks]]


def test_the_largest_job_is_placed_and_gets_its_table_in_bytes_linear_in_its_size():
    starts, members, sizes = place(20_000)
    assert max(sizes) < 1_000_000
    assert sum(sizes) < 10 * 1.1 * sum(place(2000)[2])
    table = json.loads(rank_table(starts[-1], members))
    devices = [device for server in table["server_list"] for device in server["device"]]
    assert [int(each["rank_id"]) for each in devices] == list(range(20_000))
    assert len({each["device_ip"] for each in devices}) == int(table["server_count"]) == 20_000
    ranks = [int(values["RANK"]) for _, values in all_variables(starts, members)]
    assert sorted(ranks) == list(range(20_000))


def test_one_more_replica_is_refused_with_the_limit_named():
    rig, too_large = Rig(), job(limits.REPLICAS_PER_JOB + 1)
    assert "20,000" in str(spec_problems(too_large)[0])
    rig.step(rig.submit(too_large))
    assert "20,000" in str(rig.events)
    assert not rig.state.jobs
