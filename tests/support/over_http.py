"""The API over plain HTTP: its OpenAPI document and its metrics."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


def http_to(cluster, token=None):
    """As the owner, unless another token is given. An empty one sends none."""
    token = (cluster.home / "token").read_text().strip() if token is None else token
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    base_url = cluster.json("status")["api"]
    return httpx.Client(base_url=base_url, headers=headers, trust_env=False, timeout=60)


def strict(document):
    """The published one lets answers gain keys. Today's must have none that it leaves out."""
    for schema in document["components"]["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return document


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def families(http):
    return list(text_string_to_metric_families(http.get("/metrics").raise_for_status().text))


def samples(http):
    return [sample for family in families(http) for sample in family.samples]


def total(http, name, **labels):
    found = [s for s in samples(http) if s.name == name and labels.items() <= s.labels.items()]
    assert found
    return sum(each.value for each in found)
