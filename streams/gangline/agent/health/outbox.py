"""Faults on their way to Kafka. They wait on disk, so an outage or a crash loses none."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from msgspec import Struct

from gangline.agent.devices.driver import Finding
from gangline.agent.storage import load, try_to_store
from gangline.model import limits
from gangline.model.faults import FaultEvent, FaultKind

log = logging.getLogger(__name__)

# Shorter than the gap that ends an incident, so that a thinned flood is still one incident.
FLOOD_GAP_S = 2
MOST_ALIKE = 4


class _Saved(Struct):
    unsent: list[FaultEvent] = []
    # What has occurred and not yet recovered, by the check that found it.
    ongoing: dict[str, list[Finding]] = {}


class Outbox:
    def __init__(self, node: str, file: Path) -> None:
        self._node, self._file = node, file
        saved = self._saved = load(file, _Saved) or _Saved()
        self.unsent, self.ongoing = saved.unsent, saved.ongoing
        self._quiet_until: dict[tuple[object, ...], float] = {}
        self._news = asyncio.Event()

    def happened(self, finding: Finding, identity: str | None = None) -> None:
        key, now = (finding.device, finding.code, finding.severity), time.monotonic()
        if now >= self._quiet_until.get(key, now):
            self._quiet_until[key] = now + FLOOD_GAP_S
            self._add(finding, FaultKind.ONCE, identity)
            self._save()

    def settle(self, source: str, findings: list[Finding]) -> None:
        """All that `source` finds wrong now. Whatever else it found before has recovered."""
        before = self.ongoing.pop(source, [])
        still = {(each.device, each.code) for each in findings}
        # New faults go first, so that a device going from bad to worse is never fit in between.
        for finding in findings:
            self._add(finding, FaultKind.OCCUR)
        for finding in before:
            if (finding.device, finding.code) not in still:
                self._add(finding, FaultKind.RECOVER)
        if findings:
            self.ongoing[source] = findings
        if findings or before:
            self._save()

    def keep_only(self, sources: Collection[str]) -> None:
        """Nothing else would ever clear the fault of a check that has been removed."""
        for source in [each for each in self.ongoing if each not in sources]:
            self.settle(source, [])

    def restate(self) -> None:
        for source, findings in list(self.ongoing.items()):
            self.settle(source, findings)

    async def flush(self, send: Callable[[FaultEvent], Awaitable[None]]) -> None:
        while self.unsent:
            await send(event := self.unsent[0])
            if event in self.unsent:
                self.unsent.remove(event)
            self._save()

    async def deliver(self, send: Callable[[FaultEvent], Awaitable[None]]) -> None:
        while True:
            await self.flush(send)
            self._news.clear()
            await self._news.wait()

    def _add(self, finding: Finding, kind: FaultKind, identity: str | None = None) -> None:
        event = FaultEvent(
            identity or uuid.uuid4().hex,
            self._node,
            finding.device,
            finding.code,
            kind,
            finding.message[: limits.TEXT_LENGTH],
            finding.severity,
        )
        log.info("%s %s: %s", event.code, kind, event.message)
        # A flood pushes out only its own kind, and so never a graver fault.
        alike = [each for each in self.unsent if _likeness(each) == _likeness(event)]
        if len(alike) >= MOST_ALIKE:
            self.unsent.remove(alike[0])
        self.unsent.append(event)
        self._news.set()

    def _save(self) -> None:
        try_to_store(self._file, self._saved)


def _likeness(event: FaultEvent) -> tuple[object, ...]:
    return event.device, event.code, event.kind, event.severity
