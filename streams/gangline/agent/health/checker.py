"""Run the checks when they are due, and turn their results into faults."""

import asyncio
from collections.abc import Iterable

from gangline.agent.devices.driver import MAJOR, Finding
from gangline.agent.health.checks import DEVICES, Check, When
from gangline.agent.health.outbox import Outbox
from gangline.agent.ledger import Held
from gangline.agent.node import Node


def failure(name: str, problem: str | None) -> list[Finding]:
    return [Finding(f"check-{name}", problem, MAJOR)] if problem else []


class Checker:
    def __init__(self, node: Node, outbox: Outbox, checks: list[Check], every_s: float) -> None:
        self._node, self._outbox, self._checks, self._every_s = node, outbox, checks, every_s
        self._alone = {check.name: asyncio.Lock() for check in checks}
        # A repair holds this, since a check would fail on, or hold, the devices being reset.
        self.undisturbed = asyncio.Lock()
        self._passed: set[str] = set()
        self._ended: asyncio.Queue[Held] = asyncio.Queue()
        outbox.keep_only([*self._alone, DEVICES])
        node.gates.append(self._has_passed)
        node.after_exit = self._ended.put_nowait

    async def run(self, when: When, devices: Iterable[int] = (), job: str = "") -> list[str]:
        """Returns the problems."""
        variables = {
            "GANGLINE_CHECK": when.value,
            "GANGLINE_NODE": self._node.ledger.node,
            "GANGLINE_DEVICES": ",".join(map(str, devices)),
            "GANGLINE_JOB": job,
        }

        async def run_one(check: Check) -> str | None:
            async with self._alone[check.name]:
                problem = await check.run(variables)
            self._outbox.settle(check.name, failure(check.name, problem))
            return problem and f"check {check.name}: {problem}"

        # One that has failed keeps jobs away, so only time can bring its next run.
        again = self._outbox.ongoing if when is When.PERIODIC else {}
        due = [check for check in self._checks if when in check.when or check.name in again]
        if variables["GANGLINE_DEVICES"]:
            due = [check for check in due if not check.of_host]
        return list(filter(None, await asyncio.gather(*map(run_one, due))))

    async def check_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._every_s)
            async with self.undisturbed:
                await self.run(When.PERIODIC)

    async def check_before_jobs(self) -> None:
        node, news = self._node, self._node.subscribe()
        while True:
            news.clear()
            self._passed &= node.ledger.held.keys()
            waiting = [held for held in node.unstarted() if not self._has_passed(held)]
            for launches in _by_job(waiting):
                problems = await self._run_for(When.BEFORE, launches)
                for held in launches:
                    if not problems:
                        self._passed.add(held.launch.id)
                    elif not held.status.ended:
                        held.gone(f"was not started, because of {problems[0]}")
                node.act()
            await news.wait()

    async def check_after_jobs(self) -> None:
        while True:
            ended = [await self._ended.get()]
            async with self.undisturbed:
                ended += [self._ended.get_nowait() for _ in range(self._ended.qsize())]
                for launches in _by_job(ended):
                    await self._run_for(When.AFTER, launches)

    async def _run_for(self, when: When, launches: list[Held]) -> list[str]:
        devices = sorted({device for held in launches for device in held.launch.devices})
        return await self.run(when, devices, launches[0].start.name)

    def _has_passed(self, held: Held) -> bool:
        needed = any(When.BEFORE in check.when for check in self._checks)
        return not needed or held.launch.id in self._passed


def _by_job(launches: list[Held]) -> list[list[Held]]:
    jobs = dict.fromkeys(held.start.job for held in launches)
    return [[held for held in launches if held.start.job == job] for job in jobs]
