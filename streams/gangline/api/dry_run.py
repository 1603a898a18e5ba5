"""What the core would do with submissions, on a copy of the state."""

import time
from collections import defaultdict
from typing import Any

import msgspec

from gangline.agent.environment import planned_variables
from gangline.agent.rendezvous import rank_table
from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.jobs.arrays import members_of_array
from gangline.core.jobs.members import members_of
from gangline.core.records import Job
from gangline.core.rows import job_rows, replica_rows
from gangline.core.state import Changes, State
from gangline.core.step import step
from gangline.model.base import Refused
from gangline.model.commands import Start
from gangline.model.events import NodesClaimed
from gangline.model.requests import SubmitJob
from gangline.processors import snapshots
from gangline.wire.journal import Cursor

# Some variables list the whole gang, so all of them together grow with its square.
VARIABLE_BYTES = 64 * 1024 * 1024
_Starts = list[tuple[str, Start]]


def try_out(requests: list[tuple[State, SubmitJob]]) -> list[dict[str, Any]]:
    trials: dict[str, dict[str, Any]] = {}
    for state in dict.fromkeys(state for state, _ in requests):
        trials |= _Trial(state, [each for pool, each in requests if pool is state]).results
    return [trials[each.request] for _, each in requests]


class _Trial:
    def __init__(self, state: State, requests: list[SubmitJob]) -> None:
        self._state = copy = snapshots.unpack(snapshots.pack(state, Cursor()))[0]
        copy.changes = changes = Changes()
        events = step(copy, time.time_ns() // 1_000_000, requests)
        self._claims = {each.job: each for each in events if isinstance(each, NodesClaimed)}
        self._starts: dict[str, _Starts] = defaultdict(list)
        for command in issue_commands(
            copy, events, dict.fromkeys(gangs_to_publish(copy, events), 0)
        ):
            for start in command.start:
                self._starts[start.job].append((command.node, start))
        self._jobs, self._row, self._room = copy.jobs | changes.jobs, job_rows(copy), VARIABLE_BYTES
        self.results = {
            each.request: self._result(self._jobs[copy.answers[each.request].job or ""])
            for each in requests
        }

    def _result(self, submitted: Job) -> dict[str, Any]:
        """An array is shown by its first member."""
        job = next(iter(members_of_array(self._state, submitted)), submitted)
        row, claim = self._row(job), self._claims.get(job.id, NodesClaimed(job.id, [], []))
        victims = [self._jobs[each] for each in claim.victims]
        return {
            "name": submitted.spec.name,
            "state": row.state,
            "reason": row.reason,
            "nodes": row.attempts[0].nodes if job.attempts else claim.nodes,
            "preempts": [
                {"id": each.id, "name": each.spec.name, "user": each.user} for each in victims
            ],
            "placement": [],
            "rank_table": None,
            "notes": [],
        } | (self._gang(job) if job.attempts else {})

    def _gang(self, job: Job) -> dict[str, Any]:
        members, starts, notes = members_of(self._state, job), self._starts[job.id], []
        placement = [
            msgspec.structs.asdict(each) | {"variables": None} for each in replica_rows(job, 0)
        ]
        table = None
        try:
            for rank, variables in planned_variables(starts, members):
                self._room -= sum(map(len, variables.values()))
                if self._room < 0:
                    notes.append(f"variables past {VARIABLE_BYTES >> 20} MiB are left out")
                    break
                placement[rank]["variables"] = variables
            table = rank_table(starts[0][1], members)
        except Refused as refusal:
            notes += refusal.problems
        return {"placement": placement, "rank_table": table and msgspec.Raw(table), "notes": notes}
