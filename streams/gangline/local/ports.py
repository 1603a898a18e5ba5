"""Ports to listen on."""

import ipaddress
import random
import re
import socket
from collections.abc import Collection
from typing import NamedTuple

from gangline.model.base import Refused

LOOPBACK = "127.0.0.1"
# Above those given to jobs, and below those that Linux gives to outgoing connections, one of
# which could otherwise take a part's port while that part restarts.
_CANDIDATES = range(30_000, 32_768)


class Address(NamedTuple):
    bind: str
    name: str  # by which other hosts reach it

    @classmethod
    def parse(cls, given: str) -> "Address":
        host = given.strip().lower().removeprefix("[").removesuffix("]").removesuffix(".")
        try:
            host = str(ipaddress.ip_address(host))
        except ValueError:
            if not re.fullmatch(r"([a-z0-9-]{1,63}\.){0,8}[a-z0-9-]{1,63}", host):
                raise Refused(
                    f"--listen: {given!r} is not a host name or an IP address;"
                    " ports go in --port and --broker-port"
                ) from None
            # A host's own name often stands for loopback there, and only there.
            return cls(LOOPBACK if host == "localhost" else "0.0.0.0", host)
        return cls(host, public_name(host))


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def public_name(host: str) -> str:
    """By which others reach what listens there."""
    return socket.gethostname() if host in ("0.0.0.0", "::") else host


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise Refused(
            f"cannot listen on {host} port {port}: {cause}; choose another with {flag}"
        ) from error
    # Connections inherit it. Without it, an answer's body waits 40 ms for its head's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def choose_port(asked: int | None, last: int | None, flag: str, taken: Collection[int] = ()) -> int:
    """The one asked for, or else the one used last time if it is free, or else any."""
    if asked:
        listen(LOOPBACK, asked, flag).close()
        return asked
    for port in [*filter(None, [last]), *random.sample(_CANDIDATES, 200)]:
        try:
            listen(LOOPBACK, port, flag).close()
        except Refused:
            continue
        if port not in taken:
            return port
    raise Refused(f"found no free port; name one with {flag}")
