"""The HTTP API, with rows that have types."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from gangline.core.job_conditions import Condition, FirstFailure
from gangline.core.node_rows import NodeRow
from gangline.core.queue_rows import QueueRow, Why
from gangline.core.rows import JobRow, ReplicaRow
from gangline.local.home import Home, checked_token
from gangline.wire.api_client import FINAL_STATES, Client, Json

WATCH_EVERY_S = 0.2
T = TypeVar("T")
File = str | os.PathLike[str]


class JobDetail(JobRow, kw_only=True):
    attempt: int | None
    retries_left: int
    conditions: list[Condition]
    first_failure: FirstFailure | None
    placement: list[ReplicaRow]
    spec: dict[str, object] | None  # as in a job file; None for another user's job


class TypedApi:
    def __init__(self, home: Home, url: str | None, token: str | None) -> None:
        self._home, self._url, self._token = home, url, token
        self._per_thread = threading.local()

    @property
    def api(self) -> Client:
        """For any route of the HTTP API, as plain JSON."""
        if not (client := getattr(self._per_thread, "client", None)):
            if self._url and self._token:
                client = Client(self._url, checked_token(self._token, "token"))
            else:
                client = self._home.own_client(self._url) if self._url else self._home.client()
            self._per_thread.client = client
        return client

    def submit(self, job: Mapping[str, object] | None = None, /, **keys: object) -> JobRow:
        """Queue one job, given by the keys of a job file. By default it runs in this folder."""
        return self.submit_all([{**(job or {}), **keys}])[0]

    def submit_all(self, jobs: Iterable[Mapping[str, object]]) -> list[JobRow]:
        """If any is wrong, none is queued."""
        from gangline.formats.jobs import job_document, read_jobs

        documents = msgspec.to_builtins([dict(job) for job in jobs], enc_hook=os.fspath)
        specs, _ = read_jobs([documents], "submit", str(Path.cwd()))
        return _rows(self.api.submit([*map(job_document, specs)]), list[JobRow])

    def submit_files(self, *files: File) -> list[JobRow]:
        """Job files, Kubernetes manifests or sbatch scripts, as `gangline submit` takes them."""
        from gangline.formats.jobs import job_document, read_job_files

        specs = read_job_files(map(Path, files))
        return _rows(self.api.submit([*map(job_document, specs)]), list[JobRow])

    def job(self, job: JobRow | str) -> JobDetail:
        """A job is given as its row, id or name, here and below."""
        return _rows(self.api.job(_id(job)), JobDetail)

    def jobs(
        self,
        *,
        state: str | None = None,
        user: str | None = None,
        queue: str | None = None,
        project: str | None = None,
        name: str | None = None,
        search: str | None = None,
        array: str | None = None,
        most: int | None = 1000,
    ) -> list[JobRow]:
        """Latest first. `state` may list several, or be `active` or `finished`."""
        named = {"user": user, "queue": queue, "project": project, "name": name, "array": array}
        return _rows(self.api.jobs(most, state=state, search=search, **named), list[JobRow])

    def watch(self, job: JobRow | str, timeout: float | None = None) -> Iterator[JobDetail]:
        """The job now and whenever it is seen to have changed, until it ends or `TimeoutError`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        yield (row := self.job(job))
        while row.state not in FINAL_STATES:
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"job {row.id} ({row.name}) is still {row.state}")
            time.sleep(WATCH_EVERY_S)
            if (now := self.job(row)) != row:
                yield (row := now)

    def wait(self, job: JobRow | str, timeout: float | None = None) -> JobDetail:
        """The job once it has ended, however it did."""
        *_, last = self.watch(job, timeout)
        return last

    def why(self, job: JobRow | str) -> Why:
        return _rows(self.api.why(_id(job)), Why)

    def logs(self, job: JobRow | str, replica: int = 0, attempt: int | None = None) -> str:
        """A replica's output so far; by default, in the latest attempt."""
        row = self.job(job)
        attempt = row.attempt if attempt is None else attempt
        return self.api.logs(row.id, replica, attempt).decode(errors="replace")

    def cancel(self, job: JobRow | str) -> JobRow:
        return _rows(self.api.cancel(_id(job)), JobRow)

    def requeue(self, job: JobRow | str) -> JobRow:
        return _rows(self.api.request("POST", "jobs", _id(job), "requeue"), JobRow)

    def hold(self, job: JobRow | str, held: bool = True) -> JobRow:
        verb = "hold" if held else "unhold"
        return _rows(self.api.request("POST", "jobs", _id(job), verb), JobRow)

    def update(
        self,
        job: JobRow | str,
        *,
        time_limit: str | None = None,
        priority: int | None = None,
        queue: str | None = None,
    ) -> JobRow:
        row = self.api.update(_id(job), time_limit=time_limit, priority=priority, queue=queue)
        return _rows(row, JobRow)

    def nodes(self) -> list[NodeRow]:
        return _rows(self.api.nodes(), list[NodeRow])

    def node(self, name: str) -> NodeRow:
        return _rows(self.api.node(name), NodeRow)

    def queues(self) -> list[QueueRow]:
        return _rows(self.api.queues(), list[QueueRow])


def _id(job: JobRow | str) -> str:
    return job.id if isinstance(job, JobRow) else job


def _rows(answer: Json, kind: type[T]) -> T:
    return msgspec.convert(answer, kind)
