"""What befell a pool's nodes, and what its operators did, as the journal shows it."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from gangline.audit.source import Step
from gangline.core.health.verdicts import base_level
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.commands import Repair
from gangline.model.levels import EVICTS, FaultTables
from gangline.model.nodes import Device, NodeReport
from gangline.sim.machine import SIMULATED_LABEL

# A fault that shows again so soon after a reboot was never cured.
_RELAPSE_MS = 5000


@dataclass(slots=True)
class _Course:
    """One code on one device, so far."""

    count: int = 0
    cleared: int = 0
    dismissed: int = 0
    # The places in `found` of its occurrences since it last ended.
    open: list[int] = field(default_factory=list)
    # When a reboot seemed to cure it, and which occurrences that was.
    rebooted: tuple[int, list[int]] | None = None


class Happenings:
    def __init__(self, origin: int) -> None:
        self._origin = origin
        self.found: list[w.Happening] = []
        # By node: the places in `found` of its outages.
        self.outages: dict[str, list[int]] = {}
        self._down: dict[str, int] = {}
        self._nodes: dict[str, tuple[str, w.SimNode]] = {}
        self._courses: dict[tuple[str, str], _Course] = {}
        self._tables = FaultTables()
        # The simulator orders these reboots itself, so they are no outages.
        self._rebooting: set[str] = set()
        self._repaired: set[str] = set()

    def take(self, step: Step) -> None:
        now = step.time - self._origin
        answered = {
            each.request
            for each in step.events
            if isinstance(each, e.RequestAnswered) and not each.refusal
        }
        for message in (each.message for each in step.inputs):
            if isinstance(message, NodeReport):
                for since in (message.silent_since, message.down_since):
                    if since is not None:
                        self._go_down(message.heartbeat.node, now - (message.as_of - since), False)
            elif isinstance(message, r.Request) and message.request in answered:
                self._request(message, now)
        ended = [each for each in step.events if isinstance(each, e.RepairEnded)]
        self._repaired = {each.node for each in ended if each.error is None}
        for event in step.events:
            self._event(event, now)
        self._rebooting -= {each.node for each in ended}
        for event in step.events:
            match event:
                case e.RepairChanged(repair=e.RepairState(ordered=True, order=Repair(reboot=True))):
                    self._rebooting.add(event.node)

    def _request(self, request: r.Request, now: int) -> None:
        if isinstance(request, r.SetService):
            self.found.append(
                w.ServiceChange(
                    now, request.node, request.service, request.reason, request.deadline_ms
                )
            )
        elif isinstance(request, r.ResetDevice):
            self.found.append(w.Reset(now, request.node, request.device))
        elif isinstance(request, r.Release):
            self.found.append(w.Release(now, request.node, request.device))
        elif isinstance(request, r.ApplyPolicy):
            self.found.append(w.PolicyChange(now, request.policy))
        elif isinstance(request, r.ConfirmOutage):
            self.found.append(w.Confirmation(now))

    def _event(self, event: e.Event, now: int) -> None:
        if isinstance(event, e.NodeRegistered):
            self._registered(event, now)
        elif isinstance(event, e.PresenceChanged):
            if event.presence is e.Presence.LEFT:
                self._go_down(event.node, now, True)
            elif event.presence is e.Presence.ALIVE:
                self._come_back(event.node, now, False)
        elif isinstance(event, e.HealthChanged):
            self.found.append(w.Fault(now, event.node, None, "unhealthy", event.unhealthy is None))
        elif isinstance(event, e.PolicyChanged):
            self._tables = event.policy.faults
        elif isinstance(event, e.FaultForgotten):
            self._courses.pop((event.node, event.key), None)
        elif isinstance(event, e.FaultChanged):
            self._fault(event, now)

    def _fault(self, event: e.FaultChanged, now: int) -> None:
        """Time or a policy can change a verdict too, which is nothing that befell the node."""
        tally, key = event.tally, (event.node, event.tally.key)
        if key not in self._courses or tally.count < self._courses[key].count:
            self._courses[key] = _Course()
        course = self._courses[key]
        cleared = tally.cleared > course.cleared
        if cleared and tally.uncleared:
            self._end_fault(course, event, now)
        if tally.count > course.count:
            self._begin_fault(course, event, now)
        if (cleared and not tally.uncleared) or event.verdict.dismissed > course.dismissed:
            self._end_fault(course, event, now)
        course.count, course.cleared = tally.count, tally.cleared
        course.dismissed = event.verdict.dismissed

    def _begin_fault(self, course: _Course, event: e.FaultChanged, now: int) -> None:
        tally, rebooted, course.rebooted = event.tally, course.rebooted, None
        if rebooted and now - rebooted[0] <= _RELAPSE_MS:
            # The simulator reports again what a reboot does not cure.
            course.open = rebooted[1]
            self._set_heals(course.open, False)
            return
        kills = not event.verdict.link and base_level(self._tables, tally) in EVICTS
        fault = w.Fault(now, event.node, tally.device, tally.code, kills=kills)
        once = tally.uncleared and not tally.ongoing
        course.open.append(len(self.found))
        self.found.append(replace(fault, severity=tally.severity, once=once))

    def _end_fault(self, course: _Course, event: e.FaultChanged, now: int) -> None:
        """A repair's cure is left to the simulator. A release is taken to follow a cure by hand."""
        tally, places, course.open, course.rebooted = event.tally, course.open, [], None
        if event.node in self._repaired:
            self._set_heals(places, True)
            if event.node in self._rebooting and tally.ongoing:
                course.rebooted = (now, places)
        elif places:
            self.found.append(w.Fault(now, event.node, tally.device, tally.code, clear=True))

    def _set_heals(self, places: list[int], heals: bool) -> None:
        for place in places:
            self.found[place] = replace(self.found[place], heals=heals)

    def _registered(self, event: e.NodeRegistered, now: int) -> None:
        offer = event.registration
        labels = {key: value for key, value in offer.labels.items() if key != SIMULATED_LABEL}
        first = offer.devices[0] if offer.devices else Device(0)
        node = w.SimNode(
            *(
                event.node,
                len(offer.devices),
                first.model,
                offer.cpu_milli,
                offer.memory_mib,
                labels,
            ),
            *(offer.resources, offer.dedicated, offer.queues, offer.production_only, first.cores),
            *(offer.address, first.board, offer.can_reset, offer.can_reboot),
        )
        boot, before = self._nodes.get(event.node, (event.boot_id, None))
        if boot != event.boot_id:
            self._go_down(event.node, now, True)
            self._come_back(event.node, now, True)
        if node != before:
            self.found.append(w.Join(now, node))
        self._nodes[event.node] = (event.boot_id, node)

    def _go_down(self, node: str, since: int, reboot: bool) -> None:
        if node not in self._down and node not in self._rebooting:
            self._down[node] = len(self.found)
            self.outages.setdefault(node, []).append(len(self.found))
            self.found.append(w.Outage(max(since, 0), node, None, reboot))

    def _come_back(self, node: str, now: int, reboot: bool) -> None:
        if (place := self._down.pop(node, None)) is not None:
            outage = self.outage(place)
            self.found[place] = replace(
                outage, lasts_ms=now - outage.at_ms, reboot=outage.reboot or reboot
            )

    def outage(self, place: int) -> w.Outage:
        outage = self.found[place]
        assert isinstance(outage, w.Outage)
        return outage
