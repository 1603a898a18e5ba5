"""The route by which `--snapshot` learns which old copies of code it must keep."""

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.backend import Backend
from gangline.api.contract import (
    Contract,
    Key,
)
from gangline.api.http import fields_of, read_json, reply
from gangline.api.routing import route
from gangline.formats import fields as f
from gangline.model.access import Clearance

_FOLDERS = {"folders": Key(list[str], "Absolute paths.", required=True)}
_IN_USE = Contract("Which of these folders active jobs use", list[str], body=_FOLDERS)


@route("POST", "/v1/folders/in-use", Clearance.USER, _IN_USE)
async def folders_in_use(backend: Backend, request: Request) -> Response:
    with fields_of(await read_json(request)) as body:
        asked: list[str] = body.need("folders", f.each(f.text), [])
    await backend.catch_up()
    paths = set()
    for state in backend.views.states:
        for job in state.jobs.values():
            for role in job.spec.roles:
                paths.add(role.program.workdir)
                if container := role.program.container:
                    paths.update(mount.source for mount in container.mounts)
    used = set()
    for path in paths:
        while path and path not in used:
            used.add(path)
            path = path.rpartition("/")[0]
    return reply([folder for folder in asked if folder in used])
