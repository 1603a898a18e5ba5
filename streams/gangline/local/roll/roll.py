"""Take nodes out a few at a time, run the operator's command, and put them back."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from gangline.core.upkeep import Upkeep
from gangline.local.parts import Part
from gangline.local.roll.record import Out, Record, Stage, open_record
from gangline.model import limits
from gangline.model.node_ranges import fold_nodes
from gangline.model.requests import Service
from gangline.model.units import format_span
from gangline.wire.api_client import Client


class Plan(NamedTuple):
    names: list[str]
    command: list[str]
    most_out: int
    reason: str
    deadline_s: float
    settle_s: float
    timeout_s: float
    reboot: bool


class Roll:
    """The record is written before each change to a node, so a crash loses track of none."""

    def __init__(
        self,
        plan: Plan,
        client: Client,
        folder: Path,
        tell: Callable[[str], None],
        resume: bool | None = None,
    ) -> None:
        self._plan, self._client, self._folder, self._tell = plan, client, folder, tell
        self._file = folder / "roll.json"
        self._look(plan.names)
        self.record: Record = open_record(self._file, plan.command, plan.names, resume)
        done, earlier = set(self.record.done), self.record.out
        self.waiting = {name for name in plan.names if name not in done}
        self.skipped: dict[str, str] = {}
        self.stopping = False
        self._label = (plan.reason or "rolling drain")[: limits.TEXT_LENGTH]
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._well_since: dict[str, tuple[str, float]] = {}
        # The nodes in hand, each with the time at which its stage began.
        self._since: dict[str, float] = {}
        if done or earlier:
            tell(f"resuming; done already: {fold_nodes(done) or 'none'}")
        if left := earlier.keys() - self.waiting:
            tell(f"not in the list any more, and left as they are: {fold_nodes(left)}")
            self.record.out = {name: earlier[name] for name in earlier if name not in left}

    def advance(self, now: float) -> bool:
        """Do what can be done now. Returns whether there is more to wait for."""
        for node in self._look(list(self._since)):
            out = self.record.out[node.name]
            if out.stage is Stage.RUNNING:
                self._watch_command(node, out, now)
            elif (node.service, node.reason) != (Service.DRAINING, out.label):
                del self.record.out[node.name], self._since[node.name]
                self._skip(node, f"someone else made it {node.service} meanwhile")
                self.stopping = True
                self._save()
            elif out.stage is Stage.DRAINING:
                self._watch_drain(node, out, now)
            else:
                self._watch_return(node, out, now)
        if not self.stopping and self.waiting and len(self._since) < self._plan.most_out:
            self._take_more(now)
        if self._since:
            return True
        if not (self.waiting or self.record.out):
            self._file.unlink(missing_ok=True)
        return False

    def end_commands(self) -> None:
        for process in self._processes.values():
            _signal(process, signal.SIGTERM)

    def _take_more(self, now: float) -> None:
        outs, taken = self.record.out, []
        nodes = self._look([name for name in self._plan.names if name in self.waiting])
        for node in sorted(nodes, key=lambda node: (node.name not in outs, node.replicas)):
            if len(self._since) >= self._plan.most_out:
                break
            self.waiting.remove(node.name)
            out = outs.get(node.name)
            if not (out and (node.service, node.reason) == (Service.DRAINING, out.label)):
                outs.pop(node.name, None)
                if node.service is Service.DECOMMISSIONED or not node.alive:
                    self._skip(node, "it is decommissioned" if node.alive else "it is not running")
                    continue
                outs[node.name] = Out(node.service, node.reason, node.trouble, self._label)
                taken.append(node.name)
            self._since[node.name] = now
        self._save()
        if taken:
            self._tell(f"{fold_nodes(taken)}: draining")
            self._set(taken, Service.DRAINING, self._label, self._plan.deadline_s)

    def _watch_drain(self, node: Upkeep, out: Out, now: float) -> None:
        if self.stopping and out.touched:
            del self._since[node.name]
        elif self.stopping:
            self._put_back(node, out, done=False)
        elif not node.replicas:
            self._start(node, out, now)
        elif now - self._since[node.name] > self._plan.deadline_s + self._plan.timeout_s:
            self._fail(node, out, "its replicas did not end in time")

    def _start(self, node: Upkeep, out: Out, now: float) -> None:
        out.stage, out.touched, out.boot_id = Stage.RUNNING, True, node.boot_id
        self._since[node.name] = now
        self._save()
        try:
            with self._log(node).open("ab") as log:
                # In a session of its own, so that Ctrl-C does not cut an update short.
                process = subprocess.Popen(
                    [word.replace("{node}", node.name) for word in self._plan.command],
                    env=os.environ | {"GANGLINE_NODE": node.name},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            self._fail(node, out, f"the command cannot be run: {error}")
            return
        self._processes[node.name] = process
        out.process = Part.of(node.name, process.pid, out.stage)
        self._save()
        self._tell(f"{node.name}: running the command")

    def _watch_command(self, node: Upkeep, out: Out, now: float) -> None:
        process = self._processes[node.name]
        if (status := process.poll()) is None:
            if now - self._since[node.name] <= self._plan.timeout_s:
                return
            _signal(process, signal.SIGKILL)
            process.wait()
        del self._processes[node.name]
        out.process = None
        if status == 0:
            out.stage, self._since[node.name] = Stage.RETURNING, now
            self._save()
            self._tell(f"{node.name}: waiting until it is back and healthy")
            return
        late = f"was killed after {format_span(self._plan.timeout_s)}"
        how = late if status is None else f"ended with status {status}"
        self._fail(node, out, f"the command {how}; its output is in {self._log(node)}")

    def _watch_return(self, node: Upkeep, out: Out, now: float) -> None:
        # A node that is to stay closed need be no better than it was.
        excused = out.service is not Service.OPEN and node.trouble == out.trouble
        trouble = None if excused else node.trouble
        if self._plan.reboot and node.boot_id == out.boot_id:
            trouble = trouble or "it has not rebooted"
        if trouble:
            self._well_since.pop(node.name, None)
            if now - self._since[node.name] > self._plan.timeout_s:
                self._fail(node, out, f"it did not come back healthy ({trouble})")
            return
        if self._well_since.get(node.name, ("", 0))[0] != node.boot_id:
            self._well_since[node.name] = (node.boot_id, now)
        if now - self._well_since[node.name][1] >= self._plan.settle_s:
            self._put_back(node, out, done=True)

    def _put_back(self, node: Upkeep, out: Out, *, done: bool) -> None:
        self._set([node.name], out.service, out.reason, self._plan.deadline_s)
        del self.record.out[node.name], self._since[node.name]
        self.record.done.append(node.name) if done else self.waiting.add(node.name)
        self._save()
        self._tell(f"{node.name}: {'done' if done else 'not begun'}, and {out.service} again")

    def _fail(self, node: Upkeep, out: Out, problem: str) -> None:
        out.stage, out.problem, self.stopping = Stage.FAILED, problem, True
        del self._since[node.name]
        self._save()
        self._tell(f"{node.name}: {problem}")

    def _skip(self, node: Upkeep, why: str) -> None:
        self.skipped[node.name] = why
        self._tell(f"{node.name}: skipped, as {why}")

    def _look(self, names: list[str]) -> list[Upkeep]:
        if not names:
            return []
        rows = self._client.request("POST", "nodes", "upkeep", body={"nodes": names})
        return msgspec.convert(rows, list[Upkeep])

    def _set(self, names: list[str], service: Service, reason: str, deadline_s: float) -> None:
        body = {"service": service, "reason": reason, "deadline": f"{deadline_s:.3f}s"}
        self._client.request("POST", "nodes", "service", body=body | {"nodes": names})

    def _log(self, node: Upkeep) -> Path:
        return self._folder / f"{node.name}.log"

    def _save(self) -> None:
        self.record.save(self._file)


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
