"""Files of jobs: native ones, Kubernetes manifests, sbatch scripts and Hippo's requests."""

import logging
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gangline.formats import fields as f
from gangline.formats.documents import parse_documents, read_file
from gangline.formats.hippo.applications import in_order, is_hippo, take_requests
from gangline.formats.manifests import reading as manifests
from gangline.formats.manifests.companions import Companions
from gangline.formats.native.jobs import job_document, take_job
from gangline.formats.sbatch import is_sbatch, read_sbatch
from gangline.model import limits
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec
from gangline.model.programs import Program
from gangline.model.validation import Problem

__all__ = [
    "Jobs",
    "brief_document",
    "job_document",
    "parse_jobs",
    "read_job_files",
    "read_jobs",
    "take_job",
]

_NO_COMMAND = 'command: is needed to submit it; add "command": [...] beside "tag" or "require"'


class Jobs(NamedTuple):
    """`notes` name what the jobs' files ask for and will not get."""

    specs: list[JobSpec]
    notes: list[str]


def read_job_files(paths: Iterable[Path]) -> list[JobSpec]:
    """All the jobs, or a refusal that lists every problem in every file. Notes are logged."""
    reader = _Reader(str(Path.cwd()), to_run=False)
    for path in paths:
        try:
            reader.add_file(read_file(path), str(path))
        except Refused as refusal:
            reader.problems += refusal.problems
    return _logged(reader.finish())


def read_jobs(documents: list[Any], source: str, workdir: str, *, to_run: bool = True) -> Jobs:
    """A document is one job or a list of them. `workdir` is where they were submitted.

    Unless they are `to_run`, Hippo's requests may be without a command, as they come.
    """
    reader = _Reader(workdir, to_run=to_run)
    reader.add(documents, source)
    return reader.finish()


def parse_jobs(
    documents: list[Any], source: str, workdir: str, *, to_run: bool = True
) -> list[JobSpec]:
    """As `read_jobs`, with the notes logged."""
    return _logged(read_jobs(documents, source, workdir, to_run=to_run))


def brief_document(spec: JobSpec) -> dict[str, Any]:
    """`job_document` without its defaults, which would make a submission many times its file."""
    usual = _defaults()
    return {key: value for key, value in job_document(spec).items() if value != usual.get(key)}


@cache
def _defaults() -> dict[str, Any]:
    (spec,) = read_jobs([{"name": "any", "command": ["any"]}], "", "").specs
    return job_document(spec) | {"name": None, "command": None}


def _logged(jobs: Jobs) -> list[JobSpec]:
    for note in jobs.notes:
        logging.getLogger(__name__).warning("%s", note)
    return jobs.specs


class _Reader:
    """Takes in every file before it reads a job, which may refer to an object in a later one."""

    def __init__(self, workdir: str, *, to_run: bool) -> None:
        self.problems: list[str] = []
        self._workdir, self._to_run = workdir, to_run
        self._jobs = Jobs([], [])
        self._waiting: list[tuple[str, object]] = []
        self._nodes_named = 0
        self._companions = Companions()
        self._beside: list[tuple[str, manifests.Manifest]] = []

    def add_file(self, data: bytes, source: str) -> None:
        if is_sbatch(source, text := data.decode("utf-8-sig", "surrogateescape")):
            spec, notes = read_sbatch(text, source, self._workdir, os.environ)
            self._waiting.append((source, Jobs([spec], notes)))
        else:
            self.add(parse_documents(data, source), source)

    def add(self, documents: list[Any], source: str) -> None:
        jobs = [job for each in documents for job in (each if isinstance(each, list) else [each])]
        if len(jobs) + len(self._waiting) > (most := limits.JOBS_PER_SUBMISSION):
            raise Refused(f"{source}: more than the limit of {most:,} jobs at a time")
        if not jobs:
            self.problems.append(f"{source}: holds no job")
        elif all(map(is_hippo, jobs)):
            self._waiting.append((source, _Requests(jobs)))
            return
        for number, document in enumerate(jobs, start=1):
            if not manifests.is_manifest(document):
                place = f"{source}: job {number}" if len(jobs) > 1 else source
                self._waiting.append((place, document))
                continue
            for each in manifests.manifests_in(document):
                place = f"{source}: {each.title or f'document {number}'}"
                if manifests.is_companion(each):
                    self._companions.add(*each)
                    self._beside.append((place, each))
                else:
                    self._waiting.append((place, each))

    def finish(self) -> Jobs:
        for place, each in self._waiting:
            if len(self.problems) > f.MOST_PROBLEMS:
                raise Refused(*self.problems[: f.MOST_PROBLEMS], "and more")
            if isinstance(each, manifests.Manifest):
                self._read_manifest(place, each)
            elif isinstance(each, Jobs):
                self._jobs.specs.extend(each.specs)
                self._jobs.notes.extend(each.notes)
            elif isinstance(each, _Requests):
                self._read_requests(place, each.documents)
            elif is_hippo(each):
                cause = "is a Hippo request, which cannot share a file with other jobs"
                self.problems.append(f"{place}: {cause}")
            else:
                self.problems += [f"{place}: {problem}" for problem in self._read_native(each)]
        if not (self._waiting or self.problems):
            places = [place for place, _ in self._beside] or ["the list"]
            self.problems += [f"{place}: is no job, and no job comes with it" for place in places]
        f.refuse_any(self.problems)
        for place, manifest in self._beside:
            if note := manifests.companion_note(manifest, self._companions):
                self._jobs.notes.append(f"{place}: {note}")
        return self._jobs

    def _read_native(self, document: object) -> list[Problem]:
        fields = f.Fields(document, [])
        if isinstance(document, dict):
            self._jobs.specs.append(spec := take_job(fields, Program([], self._workdir)))
            fields.finish()
            self._count_nodes(spec)
        return fields.problems

    def _count_nodes(self, spec: JobSpec) -> None:
        """Ranges of nodes are another way for a small file to expand."""
        rules = [shape.rules for role in spec.roles for shape in (role, *role.alternatives)]
        self._nodes_named += sum(len(each.nodes) + len(each.exclude_nodes) for each in rules)
        if self._nodes_named > 4 * limits.FILE_VALUES:
            raise Refused(f"the jobs name more than the limit of {4 * limits.FILE_VALUES:,} nodes")

    def _read_manifest(self, place: str, manifest: manifests.Manifest) -> None:
        spec, findings = manifests.read_manifest(manifest, self._companions)
        self._jobs.specs.extend([spec] if spec else [])
        self._jobs.notes.extend(f"{place}: {note}" for note in findings.notes)
        self.problems += [f"{place}: {problem}" for problem in findings.problems]

    def _read_requests(self, source: str, documents: list[Any]) -> None:
        requests, problems = [], []
        for number, document in enumerate(documents, start=1):
            requests += take_requests(fields := f.Fields(document, []))
            place = f"{source}: request {number}" if len(documents) > 1 else source
            problems += [f"{place}: {problem}" for problem in fields.problems]
        if problems or not any(request.document for request in requests):
            self.problems += problems or [f"{source}: asks for no slot"]
            return
        for request in in_order(requests):
            place = f"{source}: {request.name}"
            self._jobs.notes.extend(f"{place}: {note}" for note in request.notes)
            for problem in self._read_native(request.document) if request.document else []:
                if problem != ("command", "is required"):
                    self.problems.append(f"{place}: {problem}")
                else:
                    found = self.problems if self._to_run else self._jobs.notes
                    found.append(f"{place}: {_NO_COMMAND}")


class _Requests(NamedTuple):
    """All that one of Hippo's files holds."""

    documents: list[Any]
