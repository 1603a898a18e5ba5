"""Which live jobs have to do with which. Each group is in order of submission."""

from collections.abc import Iterator

from gangline.core.records import Job

_Groups = dict[str, dict[str, None]]


def family_of(job: Job) -> str | None:
    return f"{job.user}/{job.spec.scaling.family}" if job.spec.scaling else None


class Relations:
    def __init__(self) -> None:
        self.named: _Groups = {}
        self.members: _Groups = {}
        self.families: _Groups = {}
        self.dependents: _Groups = {}

    def add(self, job: Job) -> None:
        for groups, key in self._places(job):
            groups.setdefault(key, {})[job.id] = None

    def remove(self, job: Job) -> None:
        for groups, key in self._places(job):
            _leave(groups, key, job.id)

    def stop_waiting(self, job: Job, awaited: str) -> None:
        _leave(self.dependents, awaited, job.id)

    def _places(self, job: Job) -> Iterator[tuple[_Groups, str]]:
        yield self.named, job.spec.name
        if job.membership:
            yield self.members, job.membership.array
        if family := family_of(job):
            yield self.families, family
        for awaited in job.awaits:
            yield self.dependents, awaited


def _leave(groups: _Groups, key: str, job_id: str) -> None:
    del groups[key][job_id]
    if not groups[key]:
        del groups[key]
