"""An agent's parts on real processes, with no Kafka."""

import asyncio
import os
from pathlib import Path

import psutil
from msgspec.structs import replace

from gangline.agent.devices.inventory import emulate
from gangline.agent.health.checker import Checker
from gangline.agent.health.checks import CheckOptions, build_checks, parse_check
from gangline.agent.health.device_watch import DeviceWatch
from gangline.agent.health.outbox import Outbox
from gangline.agent.launcher import LaunchOptions
from gangline.agent.ledger import Ledger
from gangline.agent.node import Node
from gangline.agent.repairs import Repairer, RepairOptions
from gangline.agent.runner import enter, traces_of
from gangline.model.commands import Command, Launch, Start
from gangline.model.programs import Program
from gangline.model.rendezvous import Member, Rendezvous, RoleSize
from gangline.wire.tasks import until_first_ends

LAUNCH = "7.2.1"


class Host:
    """Each `with_agent` is one life of an agent."""

    def __init__(self, folder):
        self.folder, self.boot, self.inventory = folder, "boot", emulate(8)
        self.options = LaunchOptions("", folder, scratch=folder / "scratch")
        self.patience_s = 20

    def with_agent(self, act):
        async def live():
            fresh = Ledger("n", self.boot, 0, wants_resync=False)
            self.node = Node(self.folder / "agent", self.options, fresh, 0, self.inventory)
            return await act()

        return asyncio.run(live())

    def with_health(self, act, *checks, reset="", reboot="", timeout_s=10, ignored=(), **built_in):
        """An agent's life with its checks and repairs, whose commands are shell scripts."""

        async def live():
            folder, node = self.folder / "agent", self.node
            self.outbox = Outbox("n", folder / "faults.json")
            options = CheckOptions(list(map(parse_check, checks)), [], [], [], 0, 0.1, timeout_s)
            built = build_checks(options._replace(**built_in), folder / "ports.json")
            self.checker = Checker(node, self.outbox, built, options.every_s)
            self.watch = DeviceWatch(node, self.outbox, self.inventory, folder / "position.json")
            commands = (
                ["sh", "-c", f"cd {self.folder}; {each}", "sh"] if each else []
                for each in (reset, reboot)
            )
            repairs = RepairOptions(*commands, timeout_s, list(ignored))
            repairer = Repairer(
                node, self.inventory, self.checker, self.watch, repairs, folder / "repair"
            )
            result = []

            async def acting():
                result.append(await act())

            await until_first_ends(
                repairer.run(),
                self.checker.check_before_jobs(),
                self.checker.check_after_jobs(),
                self.watch.follow_xids(),
                acting(),
            )
            return result[0]

        return self.with_agent(live)

    @property
    def faults(self):
        return [(each.kind, each.code, each.device) for each in self.outbox.unsent]

    def order(self, **parts):
        ledger = self.node.ledger
        ledger.apply(Command("n", self.boot, 0, ledger.last_command + 1, 1, **parts))
        self.node.act()

    def starts(self, script, framework=None, command=None, **changes):
        """`changes` are to the start or its program."""
        ours = {key: changes.pop(key) for key in changes.keys() & {*Start.__struct_fields__}}
        program = Program(
            command or ["sh", "-c", script], **{"workdir": str(self.folder)} | changes
        )
        members = [Member("m", "head", [0]), Member("n", "here", [1])]
        meeting = Rendezvous(framework, [RoleSize("main", 2, 2)])
        launches = [Launch(LAUNCH, 1, [2, 5])]
        start = Start(
            "7", "a", 2, "main", 2, launches, program, 20_001, 500, members, None, meeting
        )
        return [replace(start, **ours)]

    async def ended(self):
        await self.until(lambda: self.node.ledger.held[LAUNCH].status.ended)
        return self.node.ledger.held[LAUNCH].status

    async def until(self, holds):
        async with asyncio.timeout(self.patience_s):
            while not holds():
                await asyncio.sleep(0.01)

    async def launch(self, script, **changes):
        """Returns once it has printed `up`."""
        self.order(start=self.starts(script, **changes))
        await self.until(lambda: "up" in self.output.split() or not self.node.live())
        assert "up" in self.output.split()

    async def enter(self, script):
        """The exit code and output of one more command in the replica."""
        reader, writer = os.pipe()
        with Path(os.devnull).open() as nothing, os.fdopen(reader) as output:
            try:
                streams = nothing.fileno(), writer, writer
                code = await enter(self.node.launches / LAUNCH, ["sh", "-c", script], *streams)
            finally:
                os.close(writer)
            return code, output.read()

    def again(self):
        """Forget the launch, so that it can be used once more."""
        (self.folder / "agent" / "ledger.json").unlink(missing_ok=True)
        (self.folder / "agent" / "launches" / LAUNCH / "launch.json").unlink(missing_ok=True)

    @property
    def traces(self):
        return traces_of(self.folder / "agent" / "launches" / LAUNCH)

    async def begin(self, script, **changes):
        """Returns the processes whose ids the script prints before `up`."""
        await self.launch(script, **changes)
        return [psutil.Process(int(word)) for word in self.output.split() if word.isdigit()]

    def run(self, script="", **more):
        async def act():
            self.order(start=self.starts(script, **more))
            return await self.ended()

        return self.with_agent(act)

    @property
    def output(self):
        return (self.folder / "agent" / "launches" / LAUNCH / "output.log").read_text()
