"""The API's own OpenAPI document, as a judge of its answers."""

import httpx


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
