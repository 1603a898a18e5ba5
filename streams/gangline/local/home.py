"""The folder in which one cluster's local state lives."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import msgspec
import platformdirs

from gangline.client import Client
from gangline.model.base import Refused
from gangline.wire.settings import Settings

VARIABLE = "GANGLINE_HOME"


class Cluster(msgspec.Struct):
    """What `up` remembers for the commands that follow it, and for the next `up`."""

    settings: Settings
    agent_settings: Settings
    api_port: int
    broker_ports: tuple[int, int] | None = None


class Home:
    def __init__(self, path: Path | None = None) -> None:
        default = os.environ.get(VARIABLE) or platformdirs.user_data_dir("gangline")
        self.path = Path(path or default).expanduser().absolute()
        self.logs = self.path / "logs"
        self.api_file = self.path / "api.url"
        self._cluster_file = self.path / "cluster.json"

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
        try:
            return msgspec.json.decode(self._cluster_file.read_bytes(), type=Cluster)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except msgspec.DecodeError as error:
            raise Refused(f"{self._cluster_file} is damaged: {error}") from error

    def remember(self, cluster: Cluster) -> None:
        write_private(self._cluster_file, msgspec.json.encode(cluster).decode())

    def settings(self, brokers: str | None = None, *, for_agent: bool = False) -> Settings:
        """From the flag or the environment if either names brokers, or else as `up` left them."""
        given = Settings.from_environment(brokers=brokers)
        if given.brokers:
            return given
        if cluster := self.cluster():
            return cluster.agent_settings if for_agent else cluster.settings
        raise Refused("no cluster is known: run `gangline up`, or pass --brokers")

    def api_url(self) -> str | None:
        own = self.api_file.read_text() if self.api_file.exists() else None
        return os.environ.get("GANGLINE_API") or own

    def client(self) -> Client:
        if not (url := self.api_url()):
            raise Refused(
                f"no cluster is up in {self.path}: run `gangline up`, or set GANGLINE_API"
            )
        return Client(url, self.token())

    def token(self, *, create: bool = False) -> str:
        given = os.environ.get("GANGLINE_TOKEN_FILE")
        if create and not given:
            ensure_secret(self.folder() / "token")
        return read_token(given or self.path / "token")


def read_token(path: str | Path) -> str:
    try:
        token = Path(path).read_text().strip()
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read the API's token (see GANGLINE_TOKEN_FILE): {error}") from error
    if len(token) < 16 or not (token.isascii() and token.isprintable()):
        raise Refused(f"{path}: a token is one line of at least 16 ASCII characters")
    return token


def ensure_secret(path: Path) -> Path:
    if not path.exists():
        write_private(path, secrets.token_hex(24))
    return path


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
