"""Every route of the API, called as a program would."""

import contextlib
import json
import time
from urllib.parse import urlencode

from gangline.api.routing import endpoints, socket_endpoints
from gangline.reports.columns import COLUMNS
from tools.wide.filling import QUEUES, job
from tools.wide.timing import connection_to

LEFT_OUT = {
    "need an agent": [
        "GET /v1/jobs/{job}/logs",
        *(f"WS {each.path}" for each in socket_endpoints()),
    ],
    "need TLS": ["GET /v1/authority", "POST /v1/hosts", "DELETE /v1/hosts/{name}"],
    "need an outage or a node that can reset": [
        "POST /v1/outage/confirm",
        "POST /v1/nodes/reset",
        "POST /v1/nodes/{node}/reset",
    ],
}
KIND = "route"


def every_route():
    routes = {f"{each.method} {each.path}" for each in endpoints()}
    return routes | {f"WS {each.path}" for each in socket_endpoints()}


class Routes:
    def __init__(self, client, watch):
        self.covered, self.watch, self._client = set(), watch, client

    def __call__(self, route, *subject, body=None, note="", **query):
        """`subject` fills the route's parameter. Returns the answer, if that is JSON."""
        method, path = route.split()
        if subject:
            path = path[: path.index("{")] + subject[0] + path[path.index("}") + 1 :]
        target = f"{path}?{urlencode(query)}" if query else path
        # Times and ids differ between the clusters, whose rows are matched by their labels.
        label = route if note else f"{method} {path}"
        given = [key if key in ("at", "from", "until") else f"{key}={query[key]}" for key in query]
        label += "?" * bool(given) + "&".join(given) + (note and f" ({note})")
        headers = {"Authorization": f"Bearer {self._client.token}"}
        self.covered.add(route)
        connection, data = connection_to(self._client.url), b""
        with contextlib.closing(connection), self.watch.timing(KIND, label):
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            answer = connection.getresponse()
            data = answer.read()
            if answer.status >= 300:
                raise RuntimeError(f"{answer.status} {data.decode()}")
        return json.loads(data) if data[:1] in (b"{", b"[") and len(data) < 2**22 else None


def time_routes(client, watch):
    """Returns the routes that it called."""
    ask = Routes(client, watch)
    for part in (_cluster, _jobs, _orders, _nodes, _reservations, _access, _console):
        part(ask, client)
    return ask.covered


def _cluster(ask, client):
    for path in ("/", "/healthz", "/readyz", "/metrics", "/openapi.json"):
        ask(f"GET {path}")
    for name in ("status", "progress", "queues", "hosts", "node-names"):
        ask(f"GET /v1/{name}")
    ask("GET /console/{file:path}", "app.js")
    ask("PUT /v1/policy", body=ask("GET /v1/policy"))
    for name in COLUMNS:
        ask("GET /v1/reports/{report}", name)
    ask("GET /v1/reports/usage", note="first since the start")
    ask("GET /v1/reports/usage", by="queue")


def _jobs(ask, client):
    ask("GET /v1/jobs")
    for query in (
        {},
        {"state": "running"},
        {"state": "pending"},
        {"state": "failed"},
        {"user": "u7"},
        {"queue": QUEUES[1]},
        {"search": "needle"},
        {"array": "sweep"},
    ):
        ask("GET /v1/jobs", limit=50, **query)
    for name in ("giant", "sweep", "last", "urgent", "never", "needle"):
        ask("GET /v1/jobs/{job}", name)
        ask("GET /v1/jobs/{job}/why", name)
    ask("POST /v1/folders/in-use", body={"folders": ["/shared/giant", "/elsewhere"]})


def _orders(ask, client):
    waiting = {"replicas": 4, "devices": 8, "priority": -3}
    ask("POST /v1/jobs", body=[job("one", **waiting)], dry_run="true")
    ask("POST /v1/jobs", body=[job("one", **waiting)])
    rows = ask("POST /v1/jobs", body=[job(f"m{n}", **waiting) for n in range(200)], note="200")
    ask("PATCH /v1/jobs/{job}", "one", body={"time_limit": "1h"})
    for verb in ("hold", "unhold", "cancel", "requeue"):
        ask(f"POST /v1/jobs/{{job}}/{verb}", "one")
        ask(f"POST /v1/jobs/{verb}", body={"jobs": [row["id"] for row in rows]}, note="200")
    client.order("cancel", ["one", *(row["name"] for row in rows)])


def _nodes(ask, client):
    ask("GET /v1/nodes")
    ask("GET /v1/nodes/{node}", "node-3")
    many = {"nodes": "node-[0-63]"}
    ask("POST /v1/nodes/upkeep", body=many)
    for action, body, note in (
        ("service", {"service": "cordoned"}, "cordon"),
        ("service", {"service": "open"}, "open"),
        ("faults", {"device": 0, "code": "xid-13", "kind": "once"}, "harmless"),
        ("release", {"device": 0}, "a device"),
    ):
        ask(f"POST /v1/nodes/{{node}}/{action}", "node-70", body=body, note=note)
        ask(f"POST /v1/nodes/{action}", body=many | body, note=f"{note}, 64 nodes")


def _reservations(ask, client):
    booking = {"name": "mine", "devices": 16, "queue": QUEUES[0], "from": "in 20d", "for": "2h"}
    ask("POST /v1/reservations", body=booking, dry_run="true")
    ask("POST /v1/reservations", body=booking)
    ask("GET /v1/reservations")
    ask("GET /v1/reservations/{reservation}", "mine")
    ask("PATCH /v1/reservations/{reservation}", "mine", body={"for": "3h"})
    ask("DELETE /v1/reservations/{reservation}", "mine")


def _access(ask, client):
    ask("GET /v1/whoami")
    token = ask("POST /v1/tokens", body={"user": "guest"})
    ask("GET /v1/tokens")
    ask("DELETE /v1/tokens/{id}", token["id"], note="a guest's")
    ask("POST /v1/sessions", body={"code": ask("POST /v1/codes")["url"].partition("=")[2]})


def _console(ask, client):
    with ask.watch.timing(KIND, "GET /v1/console/series (until the journal is indexed)"):
        while client.request("GET", "console", "series")["indexed"] < 1:
            pass  # each request waits a while
    ask("GET /v1/console/changes")
    ask("GET /v1/console/series")
    ask("GET /v1/console/interruptions")
    giant, week = client.job("giant")["id"], {"from": time.time(), "until": time.time() + 2e6}
    for when in ({}, {"at": earlier(client)}):
        ask("GET /v1/console/overview", **when)
        ask("GET /v1/console/queues", **when)
        ask("GET /v1/console/reservations", **week, **when)
        ask("GET /v1/console/nodes/{node}", "node-3", **when)
    ask("GET /v1/console/jobs", **when)
    ask("GET /v1/console/jobs/{job}", giant, note="giant", **when)
    for name in ("giant", "last"):
        ask("GET /v1/console/jobs/{job}", name)


def earlier(client):
    """A time at which the cluster was already full."""
    return client.job("last")["submitted"] + 0.001
