import json
import re

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from gangline.api.routing import endpoints, socket_endpoints
from tests.support.cluster import Cluster, eventually
from tests.support.outsider import read_all

pytestmark = pytest.mark.kafka


@pytest.fixture
def call(cluster):
    """Calls a route as the owner, or with the token given."""
    owner, api = (cluster.home / "token").read_text(), (cluster.home / "api.url").read_text()
    with httpx.Client(base_url=api, trust_env=False) as http:

        def call(method, path, token=owner, **body):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return http.request(method, path, headers=headers, json=body or {})

        yield call


def token_of(call, user, role="user", **more):
    return call("POST", "/v1/tokens", user=user, role=role, **more).json()


def test_every_route_turns_away_the_roles_below_its_own(call):
    allowed = {"viewer": {"viewer"}, "user": {"viewer", "user"}, "join": {"join"}}
    for role, needs in allowed.items():
        token = token_of(call, "ann", role)["token"]
        barred = [each for each in endpoints() if each.needs and each.needs not in needs]
        assert barred
        for method, path, *_ in barred:
            assert call(method, path, token).status_code == 403, (role, method, path)
    assert call("GET", "/v1/jobs", token_of(call, "ann", "viewer")["token"]).status_code == 200
    assert call("GET", "/v1/nothing", None).json() == {"problems": ["there is no such route"]}


def test_no_websocket_opens_without_a_token_or_for_a_web_page(cluster):
    api = (cluster.home / "api.url").read_text().replace("http", "ws", 1)
    owner = {"Authorization": f"Bearer {(cluster.home / 'token').read_text()}"}
    for each in socket_endpoints():
        unknown = 401 if each.needs else 410  # a token, or a ticket
        for headers, status in [({}, unknown), (owner | {"Origin": "https://elsewhere.test"}, 403)]:
            with pytest.raises(InvalidStatus) as refused:
                connect(
                    api + re.sub("{.*?}", "1", each.path), additional_headers=headers, proxy=None
                )
            assert refused.value.response.status_code == status, each.path


def test_no_route_shows_a_jobs_variables_to_another_user(cluster, call):
    job = cluster.start("private", "sleep 600", "--env=FLAVOUR=quince")["id"]
    assert "quince" in call("GET", f"/v1/jobs/{job}").text
    token = token_of(call, "ann")["token"]
    for method, path, *_ in endpoints():
        if method == "GET":
            filled = path.replace("{job}", job).replace("{node}", "node-0")
            assert "quince" not in call(method, filled, token).text, path


def test_a_user_makes_no_token_beyond_their_own_rights_and_life(call):
    first, bens = token_of(call, "ann"), token_of(call, "ben")
    for asked in ({"user": "ben"}, {"role": "admin"}, {"role": "join"}, {"expires": "never"}):
        assert call("POST", "/v1/tokens", first["token"], **asked).status_code == 403
    second = call("POST", "/v1/tokens", first["token"]).json()["token"]
    assert {row["user"] for row in call("GET", "/v1/tokens", second).json()} == {"ann"}
    assert call("DELETE", f"/v1/tokens/{bens['id']}", second).status_code == 404
    call("DELETE", f"/v1/tokens/{first['id']}")
    tokens = [first["token"], second, bens["token"], bens["token"][:-40] + "0" * 40, "unix-account"]
    statuses = [call("GET", "/v1/whoami", each).status_code for each in tokens]
    assert statuses == [401, 401, 200, 401, 401]


def test_a_token_expires_and_the_bus_never_holds_it(cluster, call):
    token = token_of(call, "ann", expires="1s")["token"]
    eventually(lambda: call("GET", "/v1/whoami", token).status_code == 401)
    for topic in ("admin", "journal"):
        held = b"".join(each.value() or b"" for each in read_all(cluster.kafka(), topic))
        _, token_id, secret = token.encode().split(b"_")
        assert (token_id in held, secret in held) == (True, False)


def test_a_link_signs_its_maker_in_once(call):
    viewer = token_of(call, "vic", "viewer")
    code = re.search("/#code=(.+)", call("POST", "/v1/codes", viewer["token"]).json()["url"])[1]
    assert call("GET", "/v1/whoami", code).status_code == 401
    assert call("POST", "/v1/sessions", None, code=viewer["token"]).status_code == 401
    session = call("POST", "/v1/sessions", None, code=code).json()["token"]
    assert call("POST", "/v1/sessions", None, code=code).status_code == 401
    assert call("GET", "/v1/whoami", session).json().items() > {("user", "vic"), ("role", "viewer")}
    call("DELETE", f"/v1/tokens/{viewer['id']}")
    assert call("GET", "/v1/whoami", session).status_code == 401


def test_a_user_with_no_cluster_logs_in_and_keeps_to_their_queues(cluster, call, tmp_path):
    made, ann = cluster.json("token create", "--user=ann"), Cluster(tmp_path / "ann")
    assert "wrong" in ann.call("login", made["url"], "--token", "x" * 20, status=1).stderr
    assert ann.json("login", made["url"], "--token", made["token"])["user"] == "ann"
    assert (ann.home / "login.json").stat().st_mode & 0o077 == 0
    call("PUT", "/v1/policy", queues={"lab": {"users": ["ben"]}})
    try:
        refused = ann.call("run", "--queue=lab", "--", "true", status=1)
    finally:
        call("PUT", "/v1/policy")
    assert "ann has no right to queue lab" in refused.stderr
    assert json.loads(ann.call("logout", "--revoke", "--json").stdout)["was_logged_in"]
    assert call("GET", "/v1/whoami", made["token"]).status_code == 401
