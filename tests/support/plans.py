"""A pool with nodes and no jobs, to which reservations are put straight through the core."""

from itertools import count, pairwise

from gangline.core.evolve import evolve
from gangline.core.records import Pool
from gangline.core.state import State
from gangline.core.step import step
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model.nodes import Device, Registration
from gangline.model.policy import Policy
from gangline.model.queues import Queue
from gangline.model.reservations import Terms

UNLIMITED = Terms(average_percent=100)


class Plan:
    def __init__(self, nodes, devices=0, containers=1000, terms=UNLIMITED, **policy):
        """A container is 1024 MiB and one core."""
        self.state, self.now, self.events, self._ids = State(Pool(0)), 0, [], count()
        offer = Registration(
            "host", 1000 * containers, 1024 * containers, list(map(Device, range(devices)))
        )
        for number in range(nodes):
            evolve(self.state, e.NodeRegistered(f"n-{number}", "boot", offer))
        queues = {"default": Queue(reservations=terms)}
        evolve(self.state, e.PolicyChanged(Policy(queues=queues, **policy)))

    def ask(self, kind, user, *details):
        """Returns the refusal, if there is one. Then nothing may have changed."""
        before, key = dict(self.state.reservations), str(next(self._ids))
        self.events += step(self.state, self.now, [kind(key, user, *details)])
        if refusal := self.state.answers[key].refusal:
            assert self.state.reservations == before
        return refusal

    def add(self, spec, user="u1", admin=False):
        return self.ask(r.AddReservation, user, spec, admin)

    def update(self, spec, user="u1", admin=False):
        return self.ask(r.UpdateReservation, user, self[spec.name].id, spec, admin)

    def delete(self, name, user="u1", admin=False):
        return self.ask(r.DeleteReservation, user, self[name].id, admin)

    def set_service(self, nodes, service):
        """All in one step."""
        orders = [r.SetService(str(next(self._ids)), "operator", node, service) for node in nodes]
        self.events += step(self.state, self.now, orders)

    def pass_time(self, until):
        while (due := self.state.timers.next()) is not None and due <= until:
            events = step(self.state, due, [])
            assert events
            self.events += events
        self.now = until

    def __getitem__(self, name):
        return self.state.calendar.named(name)

    def live(self):
        return sorted(name for name, each in self.state.calendar.open.items() if each.is_live)

    def containers(self, name, step_ms):
        """As runs of (containers, first step, end)."""
        slots, runs = self[name].slots, []
        for start, end in pairwise(sorted({t for each in slots for t in (each.start, each.end)})):
            held = sum(s.replicas * s.each["memory"] for s in slots if s.start <= start < s.end)
            first = runs.pop()[1] if runs and runs[-1][0] == held // 1024 else start // step_ms
            runs.append((held // 1024, first, end // step_ms))
        return [run for run in runs if run[0]]
