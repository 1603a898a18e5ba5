"""Connect to the API: by TCP, by TLS, or by its Unix socket. Light enough for every command."""

import hashlib
import http.client
import os
import socket
import ssl
import struct
from pathlib import Path
from urllib.parse import urlsplit

from gangline.model.access import split_pin
from gangline.model.base import Refused

TIMEOUT_S = 120
UNIX = "unix:"
# The Host of a request on the Unix socket.
SOCKET_HOST = "localhost"
AUTHORITY_ROUTE = "/v1/authority"
_AUTHORITY_BYTES = 1024 * 1024


def fingerprint(authority: bytes) -> str:
    return hashlib.sha256(authority).hexdigest()


def peer_uid(connection: socket.socket) -> int:
    """The account at the other end of a Unix socket, as the kernel knows it."""
    layout = struct.Struct("iII")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    return int(layout.unpack(credentials)[1])


def check_socket_folder(path: Path) -> int:
    """Return the owner of the socket's folder, who with root must be alone in writing to it."""
    folder = path.parent.stat()
    if folder.st_mode & 0o022:
        raise Refused(f"{path.parent} is writable by others, who could pose as the API there")
    return folder.st_uid


class Connection(http.client.HTTPConnection):
    """`root` is the path before `/v1`."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._pin = url, split_pin(token)[1]
        self._context: ssl.SSLContext | None = None
        if url.startswith(f"{UNIX}/"):
            self.root = ""
            super().__init__(SOCKET_HOST, timeout=TIMEOUT_S)
            return
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError(url)
            super().__init__(parts.hostname, port, timeout=TIMEOUT_S)
        except (ValueError, KeyError, http.client.InvalidURL):
            raise Refused(f"{url!r} is not the URL of an API, such as https://head:8420") from None
        self.root, self._secure = parts.path, parts.scheme == "https"
        if self._pin and not self._secure:
            raise Refused(f"this token is for an API that uses TLS, so {url} must be https")

    @property
    def authority(self) -> str:
        """The host and port as a URL gives them."""
        return SOCKET_HOST if self._url.startswith(UNIX) else urlsplit(self._url).netloc

    def open_plain(self) -> tuple[socket.socket, ssl.SSLContext | None]:
        """A new socket, and the context with which TLS is yet to be started on it."""
        if self._url.startswith(UNIX):
            return _connect_locally(Path(self._url.removeprefix(UNIX))), None
        if self._secure and not self._context:
            pinned = self._pinned_authority() if self._pin else None
            self._context = ssl.create_default_context(cadata=pinned)
        plain = socket.create_connection((self.host, self.port), TIMEOUT_S)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return plain, self._context

    def connect(self) -> None:
        self.sock, context = self.open_plain()
        if context:
            try:
                self.sock = context.wrap_socket(self.sock, server_hostname=self.host)
            except ssl.SSLCertVerificationError as error:
                advice = "" if self._pin else "; use a whole token, which names the authority"
                cause = error.verify_message.rstrip(".")
                raise Refused(f"cannot trust {self._url}: {cause}{advice}") from error

    def _pinned_authority(self) -> str:
        """Fetched unverified and with no secret sent; the fingerprint is what vouches for it."""
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        asking = http.client.HTTPSConnection(self.host, self.port, timeout=10, context=trusting)
        try:
            asking.request("GET", self.root + AUTHORITY_ROUTE)
            authority = asking.getresponse().read(_AUTHORITY_BYTES)
        finally:
            asking.close()
        if fingerprint(authority) != self._pin:
            raise Refused(f"{self._url} is not the cluster that issued this token")
        return authority.decode("ascii", "ignore")


def _connect_locally(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(TIMEOUT_S)
        connection.connect(os.fspath(path))
        if peer_uid(connection) not in (0, check_socket_folder(path)):
            raise Refused(f"{path} is served by an account that does not own its folder")
    except BaseException:
        connection.close()
        raise
    return connection
