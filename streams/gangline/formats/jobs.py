"""Job files: from what a person writes to a `JobSpec`, and back."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gangline.formats import fields as f
from gangline.formats.documents import read_documents
from gangline.formats.hippo.applications import in_order, is_hippo, take_requests
from gangline.formats.native.jobs import job_document, take_job
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec
from gangline.model.programs import Program

__all__ = ["job_document", "parse_jobs", "read_job_files", "take_job"]

_NO_COMMAND = 'command: is needed to submit it; add "command": [...] beside "tag" or "require"'


def read_job_files(paths: Iterable[Path]) -> list[JobSpec]:
    """All the jobs, or a refusal that lists every problem in every file."""
    specs: list[JobSpec] = []
    problems: list[str] = []
    for path in paths:
        try:
            specs += parse_jobs(read_documents(path), str(path), str(Path.cwd()), to_run=False)
        except Refused as refusal:
            problems += refusal.problems
    f.refuse_any(problems)
    return specs


def parse_jobs(
    documents: list[Any], source: str, workdir: str, *, to_run: bool = True
) -> list[JobSpec]:
    """A document is one job or a list of them. `workdir` is where they were submitted.

    Unless they are `to_run`, Hippo's requests may be without a command, as they come.
    """
    jobs = [job for each in documents for job in (each if isinstance(each, list) else [each])]
    if not jobs:
        raise Refused(f"{source}: holds no job")
    if all(map(is_hippo, jobs)):
        return _hippo_jobs(jobs, source, workdir, to_run=to_run)
    specs, messages = [], []
    for number, document in enumerate(jobs, start=1):
        fields = f.Fields(document, [])
        if is_hippo(document):
            fields.complain("", "is a Hippo request, which cannot share a file with other jobs")
        elif isinstance(document, dict):
            specs.append(take_job(fields, Program([], workdir)))
            fields.finish()
        place = f"{source}: job {number}" if len(jobs) > 1 else source
        messages += [f"{place}: {problem}" for problem in fields.problems]
    f.refuse_any(messages)
    return specs


def _hippo_jobs(documents: list[Any], source: str, workdir: str, *, to_run: bool) -> list[JobSpec]:
    requests, specs, messages, notes = [], [], [], []
    for number, document in enumerate(documents, start=1):
        requests += take_requests(fields := f.Fields(document, []))
        place = f"{source}: request {number}" if len(documents) > 1 else source
        messages += [f"{place}: {problem}" for problem in fields.problems]
    f.refuse_any(messages)
    for request in in_order(requests):
        place = f"{source}: {request.name}"
        notes += [f"{place}: {note}" for note in request.notes]
        if request.document:
            specs.append(take_job(fields := f.Fields(request.document, []), Program([], workdir)))
            fields.finish()
            for problem in fields.problems:
                if problem == ("command", "is required"):
                    (messages if to_run else notes).append(f"{place}: {_NO_COMMAND}")
                else:
                    messages.append(f"{place}: {problem}")
    f.refuse_any(messages if specs else [f"{source}: asks for no slot"])
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)
    return specs
