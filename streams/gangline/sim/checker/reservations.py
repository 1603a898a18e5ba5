"""The checker's rules for the events of reservations."""

from gangline.model.reservation_events import ReservationBegan, ReservationEvent
from gangline.model.reservations import Terms
from gangline.sim.checker.node_book import Use
from gangline.sim.checker.plan_book import Booked
from gangline.sim.checker.rules import RULES, Books, rule


def _note_booking(books: Books, event: ReservationEvent) -> None:
    for problem in books.plan.observe(books.time, event):
        books.fail(problem)


RULES.update(dict.fromkeys(ReservationEvent.__subclasses__(), _note_booking))


@rule
def _on_began(books: Books, event: ReservationBegan) -> None:
    def owner_of(use: Use) -> Booked | None:
        job = books.jobs.get(use.job)
        return books.plan.joined(job.spec, job.user) if job else None

    def is_excused(use: Use, booked: Booked) -> bool:
        if not use.job or use.rank in (job := books.jobs[use.job]).stopped:
            return True
        if not job.spec.preemptible:
            return False
        if not books.policy.preemption:  # it may have been lent its place before that held
            return max(job.started, booked.since) <= books.preempted_until
        # A decider that was away may find the time come at which idle capacity is lent again.
        queue = books.policy.queues.get(booked.spec.queue)
        terms = (queue and queue.reservations) or Terms()
        late = books.time - event.start
        return late >= max(terms.lend_after_ms, 1) and not booked.spec.maintenance

    for problem in books.plan.began(event, books.time, owner_of, is_excused):
        books.fail(problem)


def judge_lost_nodes(books: Books) -> None:
    """After each step."""
    if not (books.gone and books.plan.live) or books.outage:
        return
    window = books.policy.enforcement_window_ms
    for node in books.plan.booked_among(books.gone):
        if not books.nodes[node].bad:  # else a repair may be bringing it back
            for problem in books.plan.on_lost_node(node, books.time, window):
                books.fail(problem)
