"""Simulated journals, and ways to tamper with them."""

import copy

from msgspec.structs import replace

from gangline.sim.journal import record_journal
from gangline.sim.simulation import Simulation
from gangline.sim.stage import Costs
from gangline.wire.codec import encode
from gangline.wire.export import read_journal, write_journal
from gangline.wire.journal import digest


def simulate(workload, journal=None):
    simulation = Simulation(copy.copy(workload), Costs())
    if journal is None:
        return simulation.run()
    with record_journal(simulation.world, journal):
        return simulation.run()


def records_of(path):
    return [entry.record for entry in read_journal(path, check_digests=False)]


def rewrite(path, records, *, mend_chain):
    previous = b""
    with write_journal(path) as journal:
        for record in records:
            record = replace(record, previous=previous) if mend_chain else record
            journal.add(record, data := encode(record))
            previous = digest(data)
