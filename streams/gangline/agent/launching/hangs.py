"""Judge whether a replica still shows signs of life."""

import contextlib
import math
import time

import psutil

from gangline.agent.launching.folders import Channels
from gangline.agent.launching.order import HangRule
from gangline.agent.launching.processes import Processes

# How long word of the devices' use stands. The agent sends it more often, if it can tell.
_USE_KNOWN_S = 30
_LOOK_EVERY_S = 2  # a look may go through all of the host's processes


class HangWatch:
    def __init__(self, rule: HangRule, channels: Channels, processes: Processes) -> None:
        self._rule, self._processes = rule, processes
        self._mark = channels.progress_mark if rule.by_progress else channels.output_mark
        self._alive_at = time.monotonic()
        self._told_at = -math.inf
        self._written: object = None
        self._cpu_s = 0.0
        self._look_at = 0.0

    def note_use(self, busy: bool) -> None:
        self._told_at = time.monotonic()
        if busy and not self._rule.by_progress:
            self._alive_at = self._told_at

    def verdict(self) -> str:
        """In what way the replica is hung, if it is."""
        rule, now = self._rule, time.monotonic()
        if now < self._look_at:
            return ""
        self._look_at = now + min(_LOOK_EVERY_S, rule.after_s / 8)
        with contextlib.suppress(OSError):
            if (written := self._mark()) != self._written:
                self._written, self._alive_at = written, now
        quiet_until, lack = now, "no progress" if rule.by_progress else "no output"
        if rule.real_devices and not rule.by_progress:
            if now - self._told_at < _USE_KNOWN_S:
                # They may have become busy since they were last seen idle.
                quiet_until, lack = self._told_at, "no output and idle devices"
            else:
                lack = "no output and no use of the CPU"
                if self._used_cpu():
                    self._alive_at = now
        hung = quiet_until - self._alive_at >= rule.after_s
        return f"hung: {lack} for {rule.after_s:g}s" if hung else ""

    def _used_cpu(self) -> bool:
        before, self._cpu_s = self._cpu_s, 0.0
        for process in self._processes.own():
            with contextlib.suppress(psutil.Error):
                self._cpu_s += sum(process.cpu_times()[:4])  # its ended children's too
        return self._cpu_s != before
