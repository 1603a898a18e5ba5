"""Give an agent's Kafka user no more rights than it needs, and take them away again.

aiokafka has the requests for ACLs but no methods that send them, and nothing for SCRAM users.
"""

import asyncio
import hashlib
import os
from typing import Any, Final

from aiokafka.errors import for_code
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    CompactArray,
    CompactBytes,
    CompactString,
    Int8,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

from gangline.model.base import Refused
from gangline.wire.topics import Topic

Admin = Any

# Codes of Kafka's protocol.
_ANY, _TOPIC, _LITERAL, _ALLOW, _READ, _WRITE = 1, 2, 3, 3, 3, 4
_ALTER_SCRAM, _SHA_256, _NOT_FOUND = 51, 1, 91
MECHANISM: Final = "SCRAM-SHA-256"
_ITERATIONS = 4096  # the least that Kafka takes; the passwords are random, so more adds nothing
AGENT_RIGHTS = {
    _READ: (Topic.COMMANDS, Topic.GANGS, Topic.LOG_REQUESTS, Topic.SCHEMAS, Topic.REGISTRY),
    _WRITE: (Topic.HEARTBEATS, Topic.FAULTS, Topic.SCHEMAS),
}

_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_USER = (("name", _TEXT), ("mechanism", Int8))
_SECRET = (("iterations", Int32), ("salt", CompactBytes), ("salted_password", CompactBytes))


class _ScramResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _ALTER_SCRAM, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("results", CompactArray(("user", _TEXT), ("code", Int16), ("message", _TEXT), _TAGS)),
        _TAGS,
    )


class _ScramStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = _ALTER_SCRAM, 0, True, _ScramResponse
    SCHEMA = Schema(
        ("deletions", CompactArray(*_USER, _TAGS)),
        ("upsertions", CompactArray(*_USER, *_SECRET, _TAGS)),
        _TAGS,
    )


class _ScramRequest(Request[_ScramStruct]):  # type: ignore[misc]
    """AlterUserScramCredentials. No password deletes the user."""

    API_KEY = _ALTER_SCRAM

    def __init__(self, user: str, password: str | None) -> None:
        self._user, self._password = user, password

    def build(self, struct: type[_ScramStruct]) -> _ScramStruct:
        if self._password is None:
            return struct([(self._user, _SHA_256, {})], [], {})
        salt = os.urandom(24)
        salted = hashlib.pbkdf2_hmac("sha256", self._password.encode(), salt, _ITERATIONS)
        return struct([], [(self._user, _SHA_256, _ITERATIONS, salt, salted, {})], {})


async def grant_agent_rights(admin: Admin, cluster: str, user: str) -> None:
    for operation, topics in AGENT_RIGHTS.items():
        for topic in topics:
            rule = (_TOPIC, f"{cluster}.{topic}", _LITERAL, f"User:{user}", "*", operation, _ALLOW)
            reply = await admin._send_request(CreateAclsRequest(*rule))
            for code, message in reply.creation_responses:
                _check(code, message, f"grant {user} access to {cluster}.{topic}")


async def add_agent_user(admin: Admin, cluster: str, user: str, password: str) -> None:
    # The rights come first: a Kafka that checks none refuses them, and then gains no user.
    await grant_agent_rights(admin, cluster, user)
    for _, code, message, _ in (await admin._send_request(_ScramRequest(user, password))).results:
        _check(code, message, f"create the user {user}")


async def remove_agent_user(admin: Admin, user: str) -> None:
    """Kafka checks a password once for a connection, but the rights at every request."""
    all_its_rules = (_ANY, None, _ANY, f"User:{user}", None, _ANY, _ANY)
    reply = await admin._send_request(DeleteAclsRequest(*all_its_rules))
    for code, message, _ in reply.filter_responses:
        _check(code, message, f"take away the rights of {user}")
    for _, code, message, _ in (await admin._send_request(_ScramRequest(user, None))).results:
        _check(0 if code == _NOT_FOUND else code, message, f"delete the user {user}")
    # The controller has answered, but a broker learns of it a moment later.
    for node in (await admin.describe_cluster())["brokers"]:
        asking = DescribeAclsRequest(*all_its_rules)
        while (await admin._send_request(asking, node["node_id"])).resources:
            await asyncio.sleep(0.05)


def _check(code: int, message: str | None, what: str) -> None:
    if code:
        raise Refused(f"Kafka would not {what}: {message or for_code(code).__name__}")
