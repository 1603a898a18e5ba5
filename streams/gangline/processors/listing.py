"""Which jobs a list is to hold. It judges by a summary, which the store keeps in its indexes."""

from msgspec import Struct

from gangline.core.records import Job
from gangline.core.rows import shown_state
from gangline.core.state import State
from gangline.model.jobs import Outcome
from gangline.model.queues import lineage

ACTIVE = frozenset({"pending", "starting", "running", "restarting", "stopping"})
FINISHED = frozenset(outcome.value for outcome in Outcome)


class Summary(Struct, array_like=True, gc=False):
    name: str
    user: str
    queue: str
    project: str
    state: str
    array: str | None

    @classmethod
    def of(cls, job: Job, state: str) -> "Summary":
        spec, array = job.spec, job.membership.array if job.membership else None
        return cls(spec.name, job.user, spec.queue, spec.project, state, array)


class JobFilter(Struct, frozen=True):
    """An array stands for its members, unless `array` or `name` asks for those."""

    states: frozenset[str] = ACTIVE | FINISHED
    user: str | None = None
    queue: str | None = None  # or any below it
    project: str | None = None
    name: str | None = None
    search: str | None = None  # in lower case; part of the name
    array: str | None = None

    def admits(self, job: Summary) -> bool:
        return (
            job.state in self.states
            and (job.array == self.array or (self.array is None and self.name is not None))
            and self.user in (None, job.user)
            and self.project in (None, job.project)
            and self.name in (None, job.name)
            and (self.search is None or self.search in job.name.lower())
            and (self.queue is None or self.queue in lineage(job.queue))
        )


def admits_active(wanted: JobFilter, state: State, job: Job) -> bool:
    return wanted.admits(Summary.of(job, shown_state(state, job)))
