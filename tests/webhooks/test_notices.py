from gangline.core.state import Changes
from gangline.model.journal import JournalRecord
from gangline.webhooks.notices import Knowledge, notices_of
from tests.support.story import Story


def told(scenario):
    """Worked out at the end, as by a notifier that has fallen far behind."""
    story, records, known = Story(scenario), [], set()
    story.state.changes = Changes()

    def keep(inputs, events, commands):
        place = str(len(records)).encode()
        records.append(
            JournalRecord(1, 0, 0, True, story.world.now, "", place, {}, b"", events, [])
        )

    def is_news(news):
        return news not in known and not known.add(news)

    story.world.observers.append(keep)
    jobs = story.run().state.changes.jobs
    knowledge = Knowledge(story.state, jobs.get, is_news)
    notices = [each for record in records for each in notices_of(record, knowledge)]
    assert len({each.id("c") for each in notices}) == len(notices)
    return notices


def test_an_owner_hears_of_each_interruption_and_of_the_end():
    notices = told("""
        nodes: [{name: n, count: 2, devices: 8}]
        jobs:
          - {name: a, devices: 8, runs_for: 3h}
          - {name: b, at: 1h, devices: 8, runs_for: 1h, priority: 9}
        events:
          - {at: 5m, outage: {node: n-0}}
          - {at: 70m, crash: {job: b}}
    """)
    assert [(each.kind, each.facts.get("name"), each.owner is None) for each in notices] == [
        ("job.restarted", "a", False),
        ("node.lost", None, True),
        ("job.preempted", "a", False),
        ("job.failed", "b", False),
        ("job.succeeded", "a", False),
    ]
    assert "n-0 stopped sending heartbeats" in notices[0].text


def test_an_array_is_told_once():
    notices = told("""
        nodes: [{name: n, count: 2, devices: 8}]
        jobs: [{name: sweep, array: 0-19, devices: 1, runs_for: 10m}]
        events: [{at: 5m, outage: {node: n-0}}]
    """)
    owners = [(each.kind, each.facts["name"]) for each in notices if each.owner]
    assert owners == [("job.restarted", "sweep"), ("job.succeeded", "sweep")]


def test_the_operator_hears_of_an_outage_and_not_of_each_node():
    notices = told(
        """
        nodes: [{name: n, count: 12, devices: 8}]
        events:
    """
        + "".join(
            f"      - {{at: 1m, outage: {{node: n-{n}, lasts: 5m}}}}\n    " for n in range(12)
        )
    )
    assert [each.kind for each in notices] == ["outage.suspected", "outage.over"]


def test_the_owner_of_a_reservation_hears_why_it_was_dropped():
    notices = told("""
        nodes: [{name: n, count: 2, devices: 8}]
        events:
          - {at: 1m, reserve: {name: r, replicas: 2, devices: 8, from: 1h, for: 30m}}
          - {at: 2m, outage: {node: n-0}}
        until: 65m
    """)
    (dropped,) = [each for each in notices if each.owner]
    assert (dropped.kind, dropped.facts["name"]) == ("reservation.dropped", "r")
    assert dropped.text.endswith(f"was dropped: {dropped.facts['reason']}")


def test_a_drained_node_that_goes_away_wakes_nobody():
    assert not told("""
        nodes: [{name: n, count: 2, devices: 8}]
        events: [{at: 1m, drain: {node: n-0}}, {at: 2m, outage: {node: n-0}}]
    """)


def test_a_device_that_needs_a_person_is_told_once_however_often_it_is_seen():
    notices = told("""
        policy:
          faults: {frequency: [{codes: [burnt], times: 1, window: 1h, level: ManuallySeparateNPU}]}
        nodes: [{name: n, count: 2, devices: 8}]
        events:
          - {at: 1m, fault: {node: n-0, device: 1, code: burnt}}
          - {at: 1m, fault: {node: n-1, device: 1, code: burnt}}
          - {at: 2m, fault: {node: n-0, device: 1, code: burnt}}
    """)
    ((kind, text),) = [(each.kind, each.text) for each in notices]
    assert kind == "node.isolated" and text.startswith("n-[0-1]: burnt on device 1 is isolated")
