"""Put the routes' contracts together."""

import inspect
import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from gangline import __version__
from gangline.api.contract import SCHEMAS, AnyOf, Content, Contract, Keys
from gangline.api.http import Refusal
from gangline.api.openapi.documents import document_schemas
from gangline.api.openapi.readers import Schema
from gangline.api.routing import Endpoint, endpoints

_JSON = "application/json"
_ABOUT = (
    "Times are seconds since the Unix epoch. Answers may gain keys in later releases."
    " WebSocket routes are in docs/terminals.md."
)
_REFUSALS = {
    400: ("BadRequest", "The body is not JSON or is nested too deeply, or a header is malformed."),
    401: ("Unauthorized", "The token is missing, wrong, expired or revoked."),
    403: ("Forbidden", "The caller's role or user may not do this."),
    404: ("NotFound", "Nothing has that name or id."),
    409: ("Conflict", "It is not possible in the present state."),
    413: ("TooLarge", "The body is too large."),
    422: ("Invalid", "A key is unknown, or its value breaks a rule."),
    429: ("TooMany", "The caller has too many requests waiting, or too many tokens."),
    502: ("NodeFailed", "The node could not do it."),
    503: ("Unavailable", "Kafka is not answering, or the journal is still being read."),
    504: ("NoAnswer", "No decider or node answered. A stored request is still carried out."),
}
_IN_PATH = {
    "job": "A job's id or name.",
    "node": "A node's name.",
    "reservation": "A reservation's id or name.",
    "report": "`nodes`, `requests`, `slots` or `summary`.",
    "id": "A token's id.",
    "name": "A host's name.",
}
_RETRY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Within an hour, requests with the same key act once.",
    "schema": {"type": "string", "pattern": "^[!-~]{1,100}$"},
}


def openapi_text() -> str:
    types = _Types()
    paths: dict[str, dict[str, Any]] = {}
    for each in sorted(endpoints(), key=lambda each: (each.path, each.method)):
        if each.contract:
            operation = _operation(each, each.contract, types)
            paths.setdefault(each.path, {})[each.method.lower()] = operation
    refusal = {_JSON: {"schema": types.schema(Refusal)}}
    token = {"type": "http", "scheme": "bearer", "description": "See docs/security.md."}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Gangline", "version": __version__, "description": _ABOUT},
        "paths": paths,
        "components": {
            "securitySchemes": {"token": token},
            "responses": {
                name: {"description": about, "content": refusal}
                for name, about in _REFUSALS.values()
            },
            "schemas": types.resolve() | document_schemas(),
        },
    }
    # msgspec tells types of one name apart by their modules.
    text = json.dumps(document, indent=1).replace("gangline.reports.columns.", "Report")
    return re.sub(r"\bgangline(\.[a-z_]+)+\.(?=[A-Z])", "", text) + "\n"


class _Types:
    """Hands out empty schemas and fills them at the end, since msgspec must see all at once."""

    def __init__(self) -> None:
        self._wanted: list[tuple[object, Schema]] = []

    def schema(self, kind: object, **more: object) -> Schema:
        if isinstance(kind, AnyOf):
            return {"anyOf": [self.schema(each) for each in kind.kinds]}
        self._wanted.append((kind, schema := dict(more)))
        return schema

    def resolve(self) -> dict[str, Schema]:
        kinds = [kind for kind, _ in self._wanted]
        found, named = msgspec.json.schema_components(kinds, ref_template=SCHEMAS + "{name}")
        for (_, schema), each in zip(self._wanted, found, strict=True):
            schema.update(each)
        for row in named.values():
            if "properties" in row:  # an answer has every key, those with a default too
                row["required"] = list(row["properties"])
                for each in row["properties"].values():
                    each.pop("default", None)
        return dict(sorted(named.items()))


def _operation(endpoint: Endpoint, contract: Contract, types: _Types) -> dict[str, Any]:
    method, path, needs, handler, _ = endpoint
    words = re.findall("[a-z]+", path.removeprefix("/v1").replace("{", "by "))
    role = f"Needs the role `{needs}`." if needs else "Needs no token."
    parameters = [
        {"name": name, "in": "path", "required": True, "description": _IN_PATH[name]}
        | {"schema": {"type": "string", "pattern": "^[^/]+$"}}
        for name in re.findall(r"{(\w+)}", path)
    ] + [
        {"name": name, "in": "query", "required": key.required, "description": key.about}
        | {"schema": types.schema(key.kind)}
        for name, key in contract.query.items()
    ]
    refusals = {
        str(status): {"$ref": f"#/components/responses/{_REFUSALS[status][0]}"}
        for status in sorted(_refusals(endpoint, contract))
    }
    operation = {
        "operationId": "_".join([method.lower(), *words]),
        "summary": contract.summary,
        "description": " ".join(filter(None, [inspect.getdoc(handler), role])),
        "tags": [handler.__module__.rpartition(".")[2].replace("_", " ")],
        "security": [{"token": [needs.value]}] if needs else [],
        "parameters": parameters + ([_RETRY_KEY] if contract.repeatable else []),
        "responses": {str(each): _answer(contract, types) for each in contract.statuses} | refusals,
    }
    if (body := contract.body) is not None:
        schema = _object(body, types) if isinstance(body, Mapping) else types.schema(body)
        media_types = [_JSON, "application/yaml"] if contract.takes_yaml else [_JSON]
        content = {each: {"schema": schema} for each in media_types}
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _refusals(endpoint: Endpoint, contract: Contract) -> set[int]:
    reasons = {
        (401, 403, 429, 503): endpoint.needs is not None,
        (404,): "{" in endpoint.path,
        (422,): bool(contract.query),
        (400, 413, 422): contract.body is not None,
        (400, 504): contract.repeatable,
    }
    return set(contract.refusals).union(*(each for each, holds in reasons.items() if holds))


def _answer(contract: Contract, types: _Types) -> dict[str, Any]:
    if isinstance(answer := contract.answer, Content):
        content: dict[str, Any] = {answer.media_type: {}}
    else:
        content = {_JSON: {"schema": types.schema(answer)}}
    headers = {
        name: {"description": about, "schema": {"type": "string"}}
        for name, about in contract.headers.items()
    }
    return {"description": "Done.", "content": content} | ({"headers": headers} if headers else {})


def _object(keys: Keys, types: _Types) -> Schema:
    return {
        "type": "object",
        "properties": {
            name: types.schema(key.kind, description=key.about) for name, key in keys.items()
        },
        "required": [name for name, key in keys.items() if key.required],
        "additionalProperties": False,
    }
