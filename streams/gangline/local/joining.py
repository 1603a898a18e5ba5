"""Enrol this host with a cluster, and keep the credential that it is given."""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path
from typing import NoReturn

import msgspec
from aiokafka.errors import KafkaError

from gangline.local.home import (
    Home,
    checked_token,
    ensure_secret,
    read_record,
    remote_url,
    write_private,
    write_record,
)
from gangline.model.access import Enrolment, digest
from gangline.model.base import Refused
from gangline.wire.api_client import Client
from gangline.wire.bus import Unreachable, connect
from gangline.wire.principals import MECHANISM
from gangline.wire.settings import Settings

FIRST_CONTACT_S = 20
TOKEN_VARIABLE = "GANGLINE_JOIN_TOKEN"


class Membership(msgspec.Struct):
    url: str
    token_digest: str
    settings: Settings


def memberships(home: Home) -> dict[str, Membership]:
    """By the name under which this host has enrolled."""
    files = sorted(home.path.glob("enrolment/*/membership.json"))
    return {file.parent.name: saved for file in files if (saved := read_record(file, Membership))}


def _start_again_without_token() -> NoReturn:
    """Every account on a host can read a process's arguments, and could enrol with the token."""
    words, kept = iter(sys.orig_argv[1:]), []
    for word in words:
        if word == "--token":
            next(words)
        elif not word.startswith("--token="):
            kept.append(word)
    os.environ[TOKEN_VARIABLE] = ""  # which also hides one in the file of settings
    os.execv(sys.executable, [sys.executable, *kept])


def agent_settings(
    home: Home, node: str, brokers: str | None, join: str | None, token: str | None
) -> Settings:
    """Given a token, this enrols and then replaces the process with one that has none.

    The line that enrolled a host also starts it later, when its token has long expired.
    """
    folder = home.path / "enrolment" / node
    saved = read_record(folder / "membership.json", Membership)
    if join is None:
        if token:
            raise Refused("--token goes only with --join URL")
        if saved and not Settings.from_environment(brokers=brokers).brokers:
            return saved.settings
        return home.settings(brokers, for_agent=True)
    if brokers:
        raise Refused("give either --join or --brokers")
    url = remote_url(join)
    if not token:
        if saved and saved.url == url:
            return saved.settings
        raise Refused("--join needs --token; make one with `gangline token create --role join`")
    token = checked_token(token, "--token")
    if not (saved and (saved.url, saved.token_digest) == (url, digest(token))):
        settings = _enrol(Client(url, token), node, home.folder("enrolment", node))
        _first_contact(settings)
        write_record(folder / "membership.json", Membership(url, digest(token), settings))
    _start_again_without_token()


def _enrol(client: Client, node: str, folder: Path) -> Settings:
    key_file = ensure_secret(folder / "key")
    body = {"name": node, "key_digest": digest(key_file.read_text())}
    given = msgspec.convert(client.request("POST", "hosts", body=body), Enrolment)

    def kept(name: str, text: str) -> str:
        if text:
            write_private(folder / name, text)
        return str(folder / name) if text else ""

    return Settings(
        given.brokers,
        given.cluster,
        MECHANISM,
        given.user,
        kept("password", given.password),
        tls=True,
        tls_ca_file=kept("kafka-authority.pem", given.kafka_authority),
        api_ca_file=kept("api-authority.pem", given.api_authority),
        host_key_file=str(key_file),
    )


def _first_contact(settings: Settings) -> None:
    """So that a closed port fails the command, where the agent would try for ever."""

    async def reach() -> None:
        async with asyncio.timeout(FIRST_CONTACT_S), connect(settings):
            pass

    deadline = time.monotonic() + FIRST_CONTACT_S
    while time.monotonic() < deadline:
        with contextlib.suppress(Unreachable, KafkaError, TimeoutError):
            return asyncio.run(reach())
        time.sleep(1)
    raise Refused(
        f"enrolled, but Kafka at {settings.brokers} does not answer this host;"
        " open that port and run the same command again"
    )
