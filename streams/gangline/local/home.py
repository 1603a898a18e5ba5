"""The folder in which one cluster's local state lives."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from gangline.local.accounts import socket_path
from gangline.model.access import BY_ACCOUNT, split_pin, with_pin
from gangline.model.base import Refused
from gangline.wire.api_client import Client
from gangline.wire.dialing import UNIX, fingerprint
from gangline.wire.settings import Settings

VARIABLE = "GANGLINE_HOME"
TOKEN_VARIABLE = "GANGLINE_TOKEN_FILE"
R = TypeVar("R", bound=msgspec.Struct)


class Cluster(msgspec.Struct):
    """What `up` remembers for the commands that follow it, and for the next `up`."""

    settings: Settings
    agent_settings: Settings
    api_port: int
    broker_ports: tuple[int, int] | None = None
    public_ports: tuple[int, int] | None = None  # the API's and the broker's, under --listen


class Login(msgspec.Struct):
    url: str
    token: str

    def client(self) -> Client:
        return Client(self.url, self.token)


class Home:
    def __init__(self, path: Path | None = None) -> None:
        default = os.environ.get(VARIABLE) or platformdirs.user_data_dir("gangline")
        self.path = Path(path or default).expanduser().absolute()
        self.logs = self.path / "logs"
        self.api_file = self.path / "api.url"
        self._cluster_file = self.path / "cluster.json"
        self.api_authority_file = self.path / "api-authority.pem"
        self._login_file = self.path / "login.json"

    def folder(self, *parts: str) -> Path:
        """A folder that only this user can enter."""
        path = self.path
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            for part in parts:
                (path := path / part).mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise Refused(f"cannot create {path}: {error.strerror}") from error
        return path

    def nearest_existing(self) -> Path:
        """Itself, or before the first start the folder in which it will be made."""
        return next(filter(os.path.exists, [self.path, *self.path.parents]))

    @contextlib.contextmanager
    def lock(self, name: str, refusal: str) -> Iterator[None]:
        import filelock

        try:
            held = filelock.FileLock(self.folder("locks") / name).acquire(blocking=False)
        except filelock.Timeout:
            raise Refused(refusal) from None
        with held:
            yield

    def cluster(self) -> Cluster | None:
        return read_record(self._cluster_file, Cluster)

    def remember(self, cluster: Cluster) -> None:
        write_record(self._cluster_file, cluster)

    def settings(self, brokers: str | None = None, *, for_agent: bool = False) -> Settings:
        """From the flag or the environment if either names brokers, or else as `up` left them."""
        given = Settings.from_environment(brokers=brokers)
        if given.brokers:
            return given
        if cluster := self.cluster():
            return cluster.agent_settings if for_agent else cluster.settings
        raise Refused("no cluster is known: run `gangline up`, or pass --brokers")

    def announce_api(self, url: str, authority: bytes) -> None:
        if authority:
            write_private(self.api_authority_file, authority.decode())
        else:
            self.api_authority_file.unlink(missing_ok=True)
        write_private(self.api_file, url)

    def api_url(self) -> str | None:
        """The first of: the variable, this home's own API, a login, and this host's socket."""
        if given := os.environ.get("GANGLINE_API"):
            return given
        if self.api_file.exists():
            return self.api_file.read_text()
        if login := self.login():
            return login.url
        # The commands of a home whose own cluster is down must not stray to another.
        if not self._cluster_file.exists() and os.access(socket_path(), os.W_OK):
            return f"{UNIX}{socket_path()}"
        return None

    def client(self) -> Client:
        if not (url := self.api_url()):
            advice = "run `gangline up`, or `gangline login URL`"
            if os.access(socket_path(), os.W_OK):
                advice += f", or for this host's shared one set GANGLINE_API={UNIX}{socket_path()}"
            raise Refused(f"no cluster is up in {self.path}: {advice}")
        if not os.environ.get(TOKEN_VARIABLE):
            if url.startswith(UNIX):
                return Client(url, BY_ACCOUNT)
            if (login := self.login()) and login.url == url.rstrip("/"):
                return login.client()
        return self.own_client(url)

    def own_client(self, url: str | None = None) -> Client:
        """With the token file, trusting whatever authority this home's API serves."""
        url = url or self.api_file.read_text()
        token, pin = split_pin(self.token())
        if not pin and url.startswith("https:") and self.api_authority_file.exists():
            pin = fingerprint(self.api_authority_file.read_bytes())
        return Client(url, with_pin(token, pin))

    def token(self, *, create: bool = False) -> str:
        given = os.environ.get(TOKEN_VARIABLE)
        if create and not given:
            ensure_secret(self.folder() / "token")
        return read_token(given or self.path / "token")

    def login(self) -> Login | None:
        return read_record(self._login_file, Login)

    def log_in(self, url: str, token: str) -> None:
        """Saves nothing unless the API accepts the token."""
        if self.api_file.exists():
            raise Refused(
                f"{self.path} has a cluster of its own: run `gangline down`, or set {VARIABLE}"
            )
        login = Login(remote_url(url), checked_token(token, "the token"))
        login.client().request("GET", "whoami")
        self.folder()
        write_record(self._login_file, login)

    def log_out(self) -> bool:
        was_there = self._login_file.exists()
        self._login_file.unlink(missing_ok=True)
        return was_there


def remote_url(given: str) -> str:
    """One to which a secret may be sent."""
    url = given.strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    if not re.match(r"https://|http://(127(\.\d+){3}|localhost|\[::1\])(:\d+)?(/|$)", url, re.I):
        raise Refused(f"{url} would carry the token unencrypted; use an https URL")
    return url


def read_token(path: str | Path) -> str:
    try:
        return checked_token(Path(path).read_text(), str(path))
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read the API's token (see {TOKEN_VARIABLE}): {error}") from error


def checked_token(text: str, source: str) -> str:
    token = text.removeprefix("\ufeff").strip()
    if len(token) < 16 or not (token.isascii() and token.isprintable()):
        raise Refused(f"{source}: a token is one line of at least 16 ASCII characters")
    return token


def read_record(path: Path, kind: type[R]) -> R | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refused(f"{path} is damaged: {error}") from error


def write_record(path: Path, record: msgspec.Struct) -> None:
    write_private(path, msgspec.json.encode(record).decode())


def ensure_secret(path: Path) -> Path:
    if not path.exists():
        write_private(path, secrets.token_hex(24))
    return path


def write_private(path: Path, text: str) -> None:
    """Writes nothing if the file holds this already, so that a part can start on a full disk."""
    with contextlib.suppress(OSError, ValueError):
        if path.read_text() == text and not path.stat().st_mode & 0o077:
            return
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
