"""Keep one noisy node from filling the decider's inbox. No I/O, and times are the broker's.

A report is a whole statement, so of those past a node's allowance only the latest is kept, and it
goes out with the next tick.
"""

from msgspec.msgpack import encode
from msgspec.structs import replace

from gangline.model import limits
from gangline.model.nodes import MonitorGap, NodeReport
from gangline.processors.watch import Row, Watch

_COST_MS = 1000 // limits.NODE_CHANGES_PER_S
_CREDIT_MS = limits.NODE_CHANGES_AT_ONCE * _COST_MS
# A change restates the whole node, so it counts once more for every so much of its row.
_BYTES_PER_CHANGE = 16 * 1024
_LARGE_ROW_BYTES = 64 * 1024


class Pacer:
    def __init__(self) -> None:
        self._paid_until: dict[str, int] = {}
        self._reports: dict[tuple[str, int], NodeReport] = {}  # by node and pool
        self._rows: dict[str, Row] = {}

    def pace(self, watch: Watch, node: str, time: int) -> None:
        """After the watch has taken a heartbeat or a fault of that node."""
        if not (watch.outbox or watch.unsaved):
            return
        paid_until = max(self._paid_until.get(node, 0), time)
        if paid_until - time < _CREDIT_MS:
            size = len(encode(watch.rows[node]))
            self._paid_until[node] = paid_until + (1 + size // _BYTES_PER_CHANGE) * _COST_MS
            if self._reports:
                watch.outbox = [(pool, self._latest(pool, news)) for pool, news in watch.outbox]
            return
        outbox, watch.outbox = watch.outbox, []
        for pool, news in outbox:
            if isinstance(news, NodeReport) and news.heartbeat.node == node:
                self._reports[node, pool] = self._superseding(pool, news)
            else:
                watch.outbox.append((pool, news))
        # A small row is still written each time, so that a crash loses no fault.
        if node in watch.unsaved and (
            node in self._rows or len(encode(watch.unsaved[node])) > _LARGE_ROW_BYTES
        ):
            self._rows[node] = watch.unsaved.pop(node)

    def release(self, watch: Watch, time: int) -> None:
        """After the watch has taken a tick."""
        if self._reports:
            fresh = [(pool, self._latest(pool, news)) for pool, news in watch.outbox]
            watch.outbox = [*((pool, news) for (_, pool), news in self._reports.items()), *fresh]
        watch.unsaved |= self._rows
        self._reports, self._rows = {}, {}
        # The cap is for a broker whose clock was set back.
        self._paid_until = {
            node: min(until, time + 2 * _CREDIT_MS)
            for node, until in self._paid_until.items()
            if until > time
        }

    def _latest(self, pool: int, news: NodeReport | MonitorGap) -> NodeReport | MonitorGap:
        return self._superseding(pool, news) if isinstance(news, NodeReport) else news

    def _superseding(self, pool: int, report: NodeReport) -> NodeReport:
        held = self._reports.pop((report.heartbeat.node, pool), None)
        if held and held.down_since is not None and report.down_since is None:
            return replace(report, down_since=held.down_since)
        return report
