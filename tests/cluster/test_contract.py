"""The running API against its own OpenAPI document."""

import re

import jsonschema_rs
import pytest

from tests.support.over_http import http_to, operations, strict

pytestmark = pytest.mark.kafka
NAMES = {"job": "described", "node": "node-0", "report": "nodes", "reservation": "none"}
ODD = "zzzzzz"


@pytest.fixture(scope="module")
def http(shared_cluster):
    with http_to(shared_cluster) as client:
        job = {"name": "described", "command": ["true"]}
        shared_cluster.reach(client.post("/v1/jobs", json=job).json()[0]["id"], "succeeded")
        yield client


@pytest.fixture(scope="module")
def document(http):
    return strict(http.get("/openapi.json").json())


def filled(path):
    return re.sub(r"{(\w+)}", lambda found: NAMES.get(found[1], "none"), path)


def keys_named(response):
    (keys,) = re.findall(rf"{ODD}: is not a known key; the keys are ([\w, ]*)", response.text)
    return set(keys.split(", "))


def test_each_route_takes_the_keys_that_it_documents(http, document):
    for method, path, operation in operations(document):
        query = {each["name"] for each in operation["parameters"] if each["in"] == "query"}
        if query:
            assert keys_named(http.request(method, filled(path), params={ODD: 1})) == query, path
        elif method == "GET":
            assert ODD not in http.get(filled(path), params={ODD: 1}).text, path
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        # Enrolling takes a join token.
        if body and "properties" in body["schema"] and path != "/v1/hosts":
            response = http.request(method, filled(path), json={ODD: 1})
            assert keys_named(response) == set(body["schema"]["properties"]), path


def test_each_read_answers_as_documented(http, document):
    answered = 0
    for method, path, operation in operations(document):
        if method == "GET":
            response = http.get(filled(path))
            content = operation["responses"][str(response.status_code)].get("content", {})
            if schema := content.get("application/json", {}).get("schema"):
                jsonschema_rs.validate(document | schema, response.json())
                answered += 1
    assert answered > 15


def test_no_other_sites_page_can_drive_a_route(cluster, document):
    """A page can send cookies, forms and queries unasked, but a header only if CORS allows it."""
    token = (cluster.home / "token").read_text().strip()
    page = {"Origin": "https://elsewhere.example", "Cookie": f"token={token}; session={token}"}
    with http_to(cluster, "") as browser:
        for method, path, operation in operations(document):
            asking = page | {"Access-Control-Request-Method": method}
            preflight = browser.options(filled(path), headers=asking)
            assert preflight.status_code == 405 and method in preflight.headers["Allow"]
            given = {"token": token, "access_token": token}
            sent = browser.request(method, filled(path), params=given, data=given, headers=page)
            assert sent.status_code == 401 or not operation["security"], path
            for response in (preflight, sent):
                assert not re.search("access-control|set-cookie", " ".join(response.headers))


@pytest.mark.parametrize("name", ["nodes", "queues", "tokens"])
def test_pages_of_one_row_add_up_to_the_whole_list(http, name):
    made = [http.post("/v1/tokens", json={}).json()["id"] for _ in range(2 * (name == "tokens"))]
    whole, rows, query = http.get(f"/v1/{name}").json(), [], "?limit=1"
    while query:
        response = http.get(f"/v1/{name}{query}")
        (row,) = response.json()
        rows.append(row)
        query = response.links.get("next", {}).get("url")
    key = "id" if name == "tokens" else "name"
    assert [row[key] for row in rows] == [row[key] for row in whole] and rows
    for each in made:
        http.delete(f"/v1/tokens/{each}")


def test_a_page_goes_on_after_a_row_that_is_gone(http):
    rows = http.get("/v1/nodes", params={"after": "node-0a", "nodes": "node-[2,0,1]"}).json()
    assert [row["name"] for row in rows] == ["node-1", "node-2"]
