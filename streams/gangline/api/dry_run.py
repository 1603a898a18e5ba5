"""What the core would do with submissions, on a copy of the state."""

from collections import ChainMap, defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from gangline.agent.environment import planned_variables
from gangline.agent.rendezvous import rank_table
from gangline.api.aside import on_a_copy
from gangline.core.commands import gangs_to_publish, issue_commands
from gangline.core.jobs.arrays import members_of_array
from gangline.core.jobs.members import members_of
from gangline.core.records import Job
from gangline.core.rows import ReplicaRow, job_rows, replica_rows
from gangline.core.state import Changes, State
from gangline.core.step import step
from gangline.model.base import Refused
from gangline.model.commands import Start
from gangline.model.events import NodesClaimed
from gangline.model.requests import SubmitJob
from gangline.wire.wall_clock import now_ms

# Some variables list the whole gang, so all of them together grow with its square.
VARIABLE_BYTES = 64 * 1024 * 1024
_Starts = list[tuple[str, Start]]


class Victim(Struct):
    id: str
    name: str
    user: str


class PlannedReplica(ReplicaRow):
    variables: dict[str, str] | None = None


class Trial(Struct):
    """What would become of a job if it were submitted now."""

    name: str
    state: str
    reason: str | None
    nodes: list[str]
    preempts: list[Victim]
    placement: list[PlannedReplica] = []
    rank_table: Any = None
    notes: list[str] = []


async def try_out(requests: list[tuple[State, SubmitJob]]) -> list[msgspec.Raw]:
    """A `Trial` for each."""
    states = dict.fromkeys(state for state, _ in requests)

    def rehearse() -> list[Trial]:
        trials: dict[str, Trial] = {}
        for state in states:
            trials |= _Rehearsal(state, [each for pool, each in requests if pool is state]).results
        return [trials[each.request] for _, each in requests]

    return msgspec.json.decode(await on_a_copy(states, rehearse), type=list[msgspec.Raw])


class _Rehearsal:
    def __init__(self, copy: State, requests: list[SubmitJob]) -> None:
        self._state = copy
        copy.changes = changes = Changes()
        events = step(copy, now_ms(), requests)
        self._claims = {each.job: each for each in events if isinstance(each, NodesClaimed)}
        self._starts: dict[str, _Starts] = defaultdict(list)
        for command in issue_commands(
            copy, events, dict.fromkeys(gangs_to_publish(copy, events), 0)
        ):
            for start in command.start:
                self._starts[start.job].append((command.node, start))
        self._jobs, self._row, self._room = (
            ChainMap(changes.jobs, copy.jobs),
            job_rows(copy),
            VARIABLE_BYTES,
        )
        self.results = {
            each.request: self._result(self._jobs[copy.answers[each.request].job or ""])
            for each in requests
        }

    def _result(self, submitted: Job) -> Trial:
        """An array is shown by its first member."""
        job = next(iter(members_of_array(self._state, submitted)), submitted)
        row, claim = self._row(job), self._claims.get(job.id, NodesClaimed(job.id, [], []))
        victims = [self._jobs[each] for each in claim.victims]
        trial = Trial(
            submitted.spec.name,
            row.state,
            row.reason,
            row.attempts[0].nodes if job.attempts else claim.nodes,
            [Victim(each.id, each.spec.name, each.user) for each in victims],
        )
        if job.attempts:
            self._add_gang(trial, job)
        return trial

    def _add_gang(self, trial: Trial, job: Job) -> None:
        members, starts = members_of(self._state, job), self._starts[job.id]
        trial.placement = [
            PlannedReplica(*msgspec.structs.astuple(each)) for each in replica_rows(job, 0)
        ]
        try:
            for rank, variables in planned_variables(starts, members):
                self._room -= sum(map(len, variables.values()))
                if self._room < 0:
                    trial.notes.append(f"variables past {VARIABLE_BYTES >> 20} MiB are left out")
                    break
                trial.placement[rank].variables = variables
            table = rank_table(starts[0][1], members)
            trial.rank_table = table and msgspec.Raw(table)
        except Refused as refusal:
            trial.notes += refusal.problems
