"""Which lines a pass looks at. Whatever it leaves out, a thorough pass soon takes up."""

from gangline.core.sharing.waiting import Line
from gangline.core.turn import Turn

LINES_PER_QUEUE = 64


def next_lines(turn: Turn, seen: set[bytes], *, thorough: bool) -> list[Line]:
    """It adds them to `seen`. Jobs that wait for a reservation are served by that."""
    state, waiting = turn.state, turn.state.waiting
    if thorough or len(waiting.lines) <= LINES_PER_QUEUE:
        lines = list(waiting.lines.values())
    else:
        fresh = filter(None, map(waiting.line_of.get, turn.jobs))
        lines = [*waiting.foremost(LINES_PER_QUEUE), *(line for line in fresh if line.key)]
    unseen = {line.key: line for line in lines if line.key not in seen}
    seen.update(unseen)
    is_stopped, joined = state.queues.is_stopped, state.calendar.joined
    return [
        line
        for line in unseen.values()
        if not (
            is_stopped(line.queue) or (line.reservation and joined(line.reservation, line.user))
        )
    ]


def only_arrivals(turn: Turn) -> set[Line] | None:
    """The lines of the step's new jobs, if there are many others and it has changed none's lot.

    Time alone can move a hold, so a thorough pass must follow.
    """
    state = turn.state
    if turn.reordered or len(state.waiting.lines) <= LINES_PER_QUEUE:
        return None
    jobs = map(state.jobs.get, turn.jobs)
    if not all(job and job.submitted == turn.now and not job.attempts for job in jobs):
        return None
    return set(filter(None, map(state.waiting.line_of.get, turn.jobs)))
