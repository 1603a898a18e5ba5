"""The two cases in which a borrower may still be there, untold, when a reservation begins."""

from gangline.model.reservation_events import ReservationBegan
from tests.support.story import Story

BORROWED = """
nodes: [{name: n, count: 1, devices: 8}]
jobs: [{name: a, devices: 8, runs_for: 3h}]
events:
"""


def test_turning_preemption_off_protects_a_job_that_is_borrowing():
    story = Story(f"""{BORROWED}
  - {{at: 1m, reserve: {{name: r, maintenance: n-0, from: 1h, for: 30m}}}}
  - {{at: 2m, policy: {{preemption: false}}}}
""").run()
    assert any(isinstance(event, ReservationBegan) for event in story.events)
    assert story.causes("a") == ["finished"]


def test_a_decider_that_was_away_until_idle_capacity_is_lent_again_stops_nobody():
    story = Story(f"""{BORROWED}
  - {{at: 1m, reserve: {{name: r, devices: 8, from: 1h, for: 30m}}}}
""").run("10m")
    story.world.stage.agenda.now = 3_700_000
    story.run()
    assert any(isinstance(event, ReservationBegan) for event in story.events)
    assert story.causes("a") == ["finished"]
