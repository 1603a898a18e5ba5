"""Measure reservations. Each prints its figures, and then one JSON line.

    python -m tools.reservations admission
    python -m tools.reservations promises [--seeds 3] [--cluster 80x8]

The public traces are looked for in ../shared/data, or where --data says.
"""

import argparse
import json
import random
import statistics
import time
from pathlib import Path

from msgspec.structs import replace

from gangline.core.evolve import evolve
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.core.step import step
from gangline.model import workload as w
from gangline.model.events import NodeRegistered
from gangline.model.nodes import Device, Registration
from gangline.model.requests import AddReservation, DeleteReservation
from gangline.model.reservation_events import ReservationBooked
from gangline.model.reservations import Planner, ReservationSpec, Stage
from gangline.model.units import DAY, HOUR, SECOND
from gangline.sim.inputs import Sources, assemble
from gangline.sim.simulation import Simulation, spare_the_collector
from gangline.sim.stage import Costs
from tools.scheduling import DEFAULT_DATA

NODES, USERS, ASKED = 128, 20, 205


def exact(name, nodes, start, length):
    stages = [Stage(length, nodes, devices=8)]
    return ReservationSpec(name, stages, start, start + length, planner=Planner.GREEDY)


def one_more(rng, name, days=365, nodes=None):
    """Of 1 to 8 nodes for 1 to 12 hours, at any second."""
    start, length = rng.randrange(1, days * DAY // SECOND), rng.randint(3600, 12 * 3600)
    return exact(name, nodes or rng.randint(1, 8), start * SECOND, length * SECOND)


def full_year(count, days=365, users=USERS):
    """A pool under the default policy that has accepted so many reservations."""
    rng, state = random.Random(count), State(Pool(0))
    offer = Registration("host", 96_000, 2**20, [Device(index) for index in range(8)])
    for number in range(NODES):
        evolve(state, NodeRegistered(f"node-{number}", "boot", offer))
    while len(state.reservations) < count:
        name = f"r{len(state.answers)}"
        step(
            state, 0, [AddReservation(name, f"u{rng.randrange(users)}", one_more(rng, name, days))]
        )
    return state


def admission(args):
    for users in (USERS, 1):
        small, large = admission_costs(full_year(1000, users=users), full_year(10_000, users=users))
        yield {
            "users": users,
            "1000_us": small,
            "10000_us": large,
            "ratio": round(large / small, 2),
        }


def admission_costs(*states):
    """The mean processor time of the whole step that admits one more, which is then deleted."""
    spent, tries = [0.0] * len(states), 500
    for number in range(tries):
        spec = one_more(random.Random(-number), f"new{number}")
        for place, state in enumerate(states):
            began = time.process_time()
            events = step(state, 0, [AddReservation(spec.name, "u0", spec)])
            spent[place] += time.process_time() - began
            for booked in (each for each in events if isinstance(each, ReservationBooked)):
                step(state, 0, [DeleteReservation(f"d{number}", "u0", booked.reservation)])
    return [round(1e6 * each / tries) for each in spent]


def with_teams(workload, seed, count=ASKED):
    """The same load twice: with each team's job in its reservation, and simply submitted then.

    Each books 2 to 32 nodes for 2 to 12 hours, 1 to 7 days ahead, and runs one job throughout.
    """
    rng, last = random.Random(seed), max(job.at_ms for job in workload.jobs)
    bookings, jobs = [], []
    for number in range(count):
        name, nodes = f"team-{number}", rng.choice([2, 4, 8, 16, 32])
        start, length = HOUR * rng.randrange(7 * 24, last // HOUR), HOUR * rng.randint(2, 12)
        asked = start - HOUR * rng.randint(24, 7 * 24)
        bookings.append(w.Reserve(asked, exact(name, nodes, start, length), name))
        jobs.append(w.SimJob(w.gang_spec(name, nodes, 8), start, length - HOUR // 10, user=name))
    joined = [replace(job, spec=replace(job.spec, reservation=job.user)) for job in jobs]
    plain = replace(workload, jobs=workload.jobs + jobs, until_ms=last)
    happenings = workload.happenings + bookings
    return replace(plain, jobs=workload.jobs + joined, happenings=happenings), plain


def promises(args):
    jobs = args.data / "helios-venus" / "venus_gpu_jobs.csv"
    faults = args.data / "infinitehbd-faults" / "fault_trace.json"
    background = assemble(Sources(None, args.cluster, jobs, faults))
    for seed in range(args.seeds):
        booked, plain = (Simulation(each, Costs()).run() for each in with_teams(background, seed))
        if violations := booked.violations + plain.violations:
            raise RuntimeError(violations[0])
        counts = booked.summary["reservations"]
        yield {
            "seed": seed,
            "accepted": ASKED - counts.get("rejected", 0),
            "whole_at_start": counts["whole at their start"],
            "team_wait_s": [_mean_team_wait(booked), _mean_team_wait(plain)],
            **{
                key: [round(100 * each.summary[key], 2) for each in (booked, plain)]
                for key in ("allocation", "goodput")
            },
        }


def _mean_team_wait(outcome):
    teams = [job for job in outcome.jobs if job.name.startswith("team-") and job.attempts]
    return round(statistics.mean(job.attempts[0].start - job.submitted for job in teams), 1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["admission", "promises"])
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cluster", default="80x8")
    args, results = parser.parse_args(), []
    spare_the_collector()
    for result in {"admission": admission, "promises": promises}[args.what](args):
        print(*(f"{key}={value}" for key, value in result.items()), flush=True)
        results.append(result)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
