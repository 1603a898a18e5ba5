"""The largest input of each kind that passes validation."""

from msgspec.structs import replace

from gangline.model import limits
from gangline.model.faults import FaultEvent
from gangline.model.jobs import JobSpec, Role, Scaling
from gangline.model.nodes import Device, Registration
from gangline.model.policy import SUPER_POD
from gangline.model.programs import Program
from gangline.model.validation import spec_problems

TEXT = "💥" * limits.TEXT_LENGTH
NAME = "n" * limits.NAME_LENGTH


def greatest(make, problems, most):
    """`make(n)` for the largest n that has no problems, which must be less than `most`."""
    least = 1
    assert not problems(make(least)) and problems(make(most))
    while most - least > 1:
        middle = (least + most) // 2
        least, most = (least, middle) if problems(make(middle)) else (middle, most)
    return make(least)


def longest_program(replicas=1, **more):
    """Avro spends most on words of 64 bytes, whose length takes two."""

    def job(count):
        return JobSpec(NAME, [Role(NAME, Program(["w" * 64] * count), replicas)], **more)

    return greatest(job, spec_problems, 2000)


def largest_job():
    base, groups = longest_program(), [f"{n:02}".ljust(128, "g") for n in range(32)]

    def job(count):
        return replace(base, scaling=Scaling("f", groups[0], [dict.fromkeys(groups, 1)] * count))

    return greatest(job, spec_problems, 1000)


def wordiest_offer(devices):
    """Whatever of it goes into a rank table is as long as it can be."""
    chips = [Device(index, address=TEXT, super_id=TEXT) for index in range(devices)]
    return Registration("💥" * limits.NAME_LENGTH, 10**6, 10**6, chips, {SUPER_POD: TEXT})


def wordiest_faults(node):
    return [
        FaultEvent(f"{n}", node, None, f"{n:03}".ljust(128, "💥"), message=TEXT, user=TEXT)
        for n in range(limits.FAULT_KINDS_PER_NODE)
    ]
