"""The checker's rules for the events of nodes and of the pool."""

from gangline.model import events as e
from gangline.model.levels import BLOCKS, Level
from gangline.model.requests import Service
from gangline.model.shapes import WHOLE, Shape
from gangline.sim.checker.node_book import NodeBook, Use
from gangline.sim.checker.rules import Books, rule


@rule
def _on_registered(books: Books, event: e.NodeRegistered) -> None:
    if node := books.nodes.get(event.node):
        books.quotas.installed -= WHOLE * len(node.offer.devices)
        node.equip(event.registration)
    else:
        books.nodes[event.node] = NodeBook(event.registration)
    books.quotas.installed += WHOLE * len(event.registration.devices)


@rule
def _on_presence(books: Books, event: e.PresenceChanged) -> None:
    _close(books, event.node, "not heard from", event.presence is not e.Presence.ALIVE)
    gone = event.presence in (e.Presence.LOST, e.Presence.LEFT)
    books.gone.add(event.node) if gone else books.gone.discard(event.node)


@rule
def _on_health(books: Books, event: e.HealthChanged) -> None:
    _close(books, event.node, "unhealthy", event.unhealthy is not None)


@rule
def _on_service(books: Books, event: e.ServiceChanged) -> None:
    _close(books, event.node, "out of service", event.service is not Service.OPEN)


@rule
def _on_fault(books: Books, event: e.FaultChanged) -> None:
    bad, tally = books.nodes[event.node].bad, event.tally
    levels = set(event.verdict.levels)
    books.links_failed |= event.verdict.link
    if levels & ({Level.MANUALLY_SEPARATE} if event.verdict.link else BLOCKS):
        bad[tally.key] = tally.device
    else:
        bad.pop(tally.key, None)


@rule
def _on_fault_forgotten(books: Books, event: e.FaultForgotten) -> None:
    books.nodes[event.node].bad.pop(event.key, None)


@rule
def _on_isolated(books: Books, event: e.NodeIsolated) -> None:
    _close(books, event.node, "isolated", True)


@rule
def _on_released(books: Books, event: e.NodeReleased) -> None:
    if event.device is None:
        _close(books, event.node, "isolated", False)


@rule
def _on_repair(books: Books, event: e.RepairChanged) -> None:
    node = books.nodes[event.node]
    node.bad = {key: device for key, device in node.bad.items() if key[0] != "#"}
    if repair := event.repair:
        devices: list[int | None] = [None] if repair.order.reboot else [*repair.order.devices]
        node.bad |= {f"#{device}": device for device in devices}
        for use in node.uses.values() if repair.ordered else []:
            running = not use.job or use.rank in books.jobs[use.job].alive
            if running and (repair.order.reboot or set(use.devices) & set(devices)):
                books.fail(f"{event.node} was told to repair what a replica still held")


@rule
def _on_repair_ended(books: Books, event: e.RepairEnded) -> None:
    _on_repair(books, e.RepairChanged(event.node, None))


@rule
def _on_stray(books: Books, event: e.StrayFound) -> None:
    books.nodes[event.node].take(
        event.launch, Use.of("", 0, event.node, Shape(), event.devices, WHOLE)
    )


@rule
def _on_policy(books: Books, event: e.PolicyChanged) -> None:
    if books.policy.preemption:
        books.preempted_until = books.time
    books.policy = event.policy
    books.quotas.follow(event.policy)


@rule
def _on_outage(books: Books, event: e.OutageChanged) -> None:
    books.outage = event.suspected


@rule
def _on_restored(books: Books, event: e.PoolRestored) -> None:
    books.era = event.era


def _close(books: Books, name: str, reason: str, closed: bool) -> None:
    reasons = books.nodes[name].closed
    reasons.add(reason) if closed else reasons.discard(reason)
