"""What befell a pool's nodes, and what its operators did, as the journal shows it."""

from msgspec.structs import replace

from gangline.audit.source import Step
from gangline.model import events as e
from gangline.model import requests as r
from gangline.model import workload as w
from gangline.model.faults import FaultTally
from gangline.model.nodes import Device, NodeReport
from gangline.sim.machine import SIMULATED_LABEL


class Happenings:
    def __init__(self, origin: int) -> None:
        self._origin = origin
        self.found: list[w.Happening] = []
        # By node: the places in `found` of its outages.
        self.outages: dict[str, list[int]] = {}
        self._down: dict[str, int] = {}
        self._nodes: dict[str, tuple[str, w.SimNode]] = {}
        self._tallies: dict[tuple[str, str], FaultTally] = {}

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
        for event in step.events:
            self._event(event, now)

    def _request(self, request: r.Request, now: int) -> None:
        if isinstance(request, r.SetService):
            self.found.append(
                w.ServiceChange(
                    now, request.node, request.service, request.reason, request.deadline_ms
                )
            )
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
        elif isinstance(event, e.FaultChanged):
            tally = event.tally
            before = self._tallies.get((event.node, tally.key))
            fault = w.Fault(now, event.node, tally.device, tally.code, kills=event.fatal)
            if tally.count > (before.count if before else 0):
                self.found.append(fault)
            if not tally.uncleared:
                self.found.append(replace(fault, clear=True))
            self._tallies[event.node, tally.key] = tally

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
            offer.address,
        )
        boot, before = self._nodes.get(event.node, (event.boot_id, None))
        if boot != event.boot_id:
            self._go_down(event.node, now, True)
            self._come_back(event.node, now, True)
        if node != before:
            self.found.append(w.Join(now, node))
        self._nodes[event.node] = (event.boot_id, node)

    def _go_down(self, node: str, since: int, reboot: bool) -> None:
        if node not in self._down:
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
