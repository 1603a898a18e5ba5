"""Whatever passes validation fits each topic that it then goes to."""

import pytest
from msgspec.structs import replace

from gangline.model import limits
from gangline.model import reservations as r
from gangline.model.jobs import JobSpec, Role
from gangline.model.journal import JournalInput
from gangline.model.nodes import Heartbeat
from gangline.model.policy import Policy
from gangline.model.programs import Program
from gangline.model.rendezvous import Ascend
from gangline.model.requests import AddReservation, ApplyPolicy, SubmitJob
from gangline.model.validation import size_problems, spec_problems
from gangline.model.validation.reservations import reservation_problems
from gangline.processors.watch import Watch
from gangline.wire.codec import Decoder, encode
from gangline.wire.commands import encode_commands
from gangline.wire.journal import Cursor, encode_step
from gangline.wire.topics import Layout, Topic, shapes
from tests.support import largest
from tests.support.largest import NAME
from tests.support.rig import OFFER, Rig, beat

# For a key, and for what Kafka puts around a record.
ENVELOPE = 1024
WHO = "💥" * limits.NAME_LENGTH


def fits(topic, records):
    """Returns the size of the largest."""
    size = max(map(len, records))
    assert size + ENVELOPE <= int(shapes(Layout())[topic].config["max.message.bytes"])
    return size


def decide(rig, *inputs):
    """Returns the commands, once all that the step wrote is known to fit."""
    commands = encode_commands(rig.step(*inputs).values())
    given = [JournalInput("", 0, each) for each in inputs]
    step = encode_step(rig.state, Cursor(), given, rig.events, commands)
    fits(Topic.JOURNAL, [data for _, data in step])
    fits(Topic.GANGS, [b"", *(encode(each) for gang in rig.gangs.values() for each in gang)])
    fits(Topic.COMMANDS, [b"", *commands])
    return commands


def largest_policy():
    def policy(count):
        return Policy(priority_classes={f"{n}".ljust(128, "p"): n for n in range(count)})

    return largest.greatest(policy, lambda each: list(size_problems(each, "it")), 10_000)


def largest_reservation():
    def booking(count):
        nodes, users = [WHO] * count, [WHO] * r.MOST_USERS
        times = {"arrival": 1000, "deadline": 2000, "stages": [r.Stage(1000)]}
        return r.ReservationSpec(name=NAME, users=users, maintenance=nodes, **times)

    return largest.greatest(booking, reservation_problems, 2000)


@pytest.mark.parametrize(
    ("topic", "kind", "make"),
    [
        (Topic.JOBS, SubmitJob, largest.largest_job),
        (Topic.JOBS, AddReservation, largest_reservation),
        (Topic.ADMIN, ApplyPolicy, largest_policy),
    ],
)
def test_the_largest_request(topic, kind, make):
    request = kind(WHO, WHO, make())
    assert fits(topic, [encode(request)]) > 0.8 * limits.SPEC_BYTES
    decide(Rig(1), request)


def test_a_node_filled_with_the_longest_programs_at_once():
    rig, job = Rig(1), largest.longest_program()
    (command,) = decide(rig, *(rig.submit(job) for _ in range(limits.REPLICAS_PER_NODE)))
    assert len(command) > limits.REPLICAS_PER_NODE * limits.PROGRAM_BYTES


def test_rank_tables_do_not_multiply_a_command():
    rig, offer = Rig(), largest.wordiest_offer(limits.DEVICES_PER_NODE)
    decide(rig, rig.report(beat("n", offer=offer)))
    roles = [Role(f"r{n}", Program(["true"]), 4, devices=1) for n in range(limits.ROLES_PER_JOB)]
    (command,) = decide(rig, rig.submit(JobSpec("a", roles, ascend=Ascend(rank_table="1.0"))))
    assert len(command) < limits.MESSAGE_BYTES < len(encode(rig.gangs["1"][0]))


def test_the_most_replicas_with_the_longest_program_that_they_may_have():
    job = largest.longest_program(limits.REPLICAS_PER_JOB)
    assert len(" ".join(job.roles[0].program.command)) > 6000
    rig = Rig(limits.REPLICAS_PER_JOB // limits.REPLICAS_PER_NODE + 1)
    assert len(decide(rig, rig.submit(job))) == len(rig.state.nodes)
    more = replace(largest.longest_program().roles[0], replicas=limits.REPLICAS_PER_JOB)
    assert "limit of 128 MiB" in str(*spec_problems(JobSpec("a", [more])))


def test_the_wordiest_node():
    watch, rig = Watch([]), Rig()
    watch.take_over(1, 0)
    said = beat(NAME, offer=replace(largest.wordiest_offer(125), heartbeat_ms=OFFER.heartbeat_ms))
    assert fits(Topic.HEARTBEATS, [encode(said)]) > 0.98 * limits.MESSAGE_BYTES
    watch.heartbeat(Decoder().decode(encode(said), Heartbeat), 0, 0)
    for offset, fault in enumerate(largest.wordiest_faults(NAME)):
        watch.fault(fault, offset, 0)
    _, report = watch.outbox[-1]
    assert fits(Topic.NODE_CHANGES, [encode(report)]) > 5 * limits.MESSAGE_BYTES
    decide(rig, report)
