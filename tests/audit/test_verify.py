import random
from pathlib import Path

import avro.datafile
import avro.io
import pytest
from msgspec.structs import replace

from gangline.audit.history import job_history, node_history
from gangline.audit.source import read_steps
from gangline.audit.timeline import parse_moment, state_at
from gangline.audit.verify import Discrepancy, verify_file
from gangline.formats.scenario import read_scenario
from gangline.model.base import Refused
from gangline.model.events import GangPlaced
from gangline.sim.torture.workloads import random_ailing_workload
from tests.support.journals import records_of, rewrite, simulate

EXAMPLE = Path(__file__).parents[2] / "examples" / "fault.yaml"


@pytest.fixture
def journal(tmp_path):
    simulate(read_scenario(EXAMPLE, []), path := tmp_path / "journal.avro")
    return path


def failure(path):
    with pytest.raises(Discrepancy) as caught:
        verify_file(path)
    return caught.value


def with_first_placement_changed(records, **changes):
    """Returns the number of the step."""
    for record in records:
        for place, event in enumerate(record.events):
            if isinstance(event, GangPlaced):
                first, *rest = event.allotments
                record.events[place] = replace(event, allotments=[replace(first, **changes), *rest])
                return record.step
    raise AssertionError("nothing was placed")


@pytest.mark.parametrize("seed", range(10))
def test_a_simulated_journal_verifies(tmp_path, seed):
    outcome = simulate(random_ailing_workload(seed), tmp_path / "j")
    (tally,) = verify_file(tmp_path / "j")
    assert (tally.steps, tally.other_release_steps) == (outcome.summary["steps"], 0)


def test_apache_avro_opens_an_export(journal):
    with avro.datafile.DataFileReader(journal.open("rb"), avro.io.DatumReader()) as reader:
        steps = [row["record"]["step"] for row in reader]
    assert steps == [record.step for record in records_of(journal)]


def test_a_changed_byte_is_located(journal):
    data = journal.read_bytes()
    step = next(each.step for each in records_of(journal) if "xid-79" in repr(each))
    at = data.index(b"xid-79", data.index(b"llama"))
    journal.write_bytes(data[:at] + b"y" + data[at + 1 :])
    assert failure(journal).step == step


def test_a_changed_byte_anywhere_is_caught(journal):
    data, rng = journal.read_bytes(), random.Random(0)
    body = data.index(b"llama")
    for at in rng.sample(range(body), 30) + rng.sample(range(body, len(data)), 120):
        journal.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with pytest.raises(Refused):
            verify_file(journal)


@pytest.mark.parametrize("mend_chain", [False, True])
@pytest.mark.parametrize("index", [0, 6])
def test_a_dropped_record_is_located(journal, index, mend_chain):
    records = records_of(journal)
    rewrite(journal, records[:index] + records[index + 1 :], mend_chain=mend_chain)
    found = failure(journal)
    assert (found.step, "missing" in found.cause) == (index + 1, True)


def test_a_file_that_lost_its_last_record_is_caught(journal):
    import fastavro

    with journal.open("rb") as file:
        reader = fastavro.reader(file, return_record_name=True)
        rows = list(reader)
    with journal.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, rows[:-1])
    assert failure(journal).step == len(rows)


def test_a_forged_decision_is_located_although_the_chain_was_mended(journal):
    records = records_of(journal)
    step = with_first_placement_changed(records, node="n-3")
    rewrite(journal, records, mend_chain=True)
    found = failure(journal)
    assert (found.step, "where the core decides" in found.cause) == (step, True)


def test_forged_commands_are_located(journal):
    records = records_of(journal)
    records[4] = replace(records[4], commands=bytes(32))
    rewrite(journal, records, mend_chain=True)
    assert failure(journal).step == 5


def test_another_releases_steps_are_counted_apart_but_must_keep_the_invariants(journal):
    records = [
        replace(each, release="9.9") if each.step <= 5 else each for each in records_of(journal)
    ]
    rewrite(journal, records, mend_chain=True)
    assert verify_file(journal)[0].other_release_steps == 5
    step = with_first_placement_changed(records, node="n-1")
    rewrite(journal, records, mend_chain=True)
    found = failure(journal)
    assert (found.step, "also held by" in found.cause) == (step, True)


def test_the_other_commands_refuse_a_damaged_journal(journal):
    records = records_of(journal)
    rewrite(journal, records[:3] + records[4:], mend_chain=False)
    with pytest.raises(Refused, match="chain breaks at step 5"):
        state_at(read_steps(journal), "now")


def test_the_state_at_a_time_is_what_a_run_to_that_time_shows(journal):
    workload = read_scenario(EXAMPLE, [])
    workload.until_ms = 41 * 60_000
    then, state = simulate(workload), state_at(read_steps(journal), "41m")
    assert state["nodes"] == then.nodes
    assert [(job.state, job.attempts) for job in state["jobs"]] == [
        (job.state, job.attempts) for job in then.jobs
    ]


def test_times():
    assert parse_moment("2027-01-02T03:00+01:00", 5) == 1_798_855_200_000
    assert parse_moment("90s", 5) == 90_005
    with pytest.raises(Refused, match="not a time"):
        parse_moment("01/02/2027", 5)


def test_a_history_gives_each_decision_with_its_cause(journal):
    def cause_of(entries, decision):
        entry = next(
            each for each in entries if any(decision in d["text"] for d in each["decisions"])
        )
        return [cause["text"] for cause in entry["causes"]]

    assert cause_of(job_history(read_steps(journal), "llama"), "(fault)") == [
        "n-0 reported xid-79 on device 3"
    ]
    assert cause_of(job_history(read_steps(journal), "sweep"), "retries used: 1") == []
    assert cause_of(node_history(read_steps(journal), "n-1"), "is lost") == [
        "n-1 had been silent for 31.4s"
    ]
