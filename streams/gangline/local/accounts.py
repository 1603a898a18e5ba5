"""The Unix socket on which this host's accounts sign in as themselves."""

import contextlib
import os
import pwd
import socket
from collections.abc import Iterator
from pathlib import Path

from gangline.model.base import Refused
from gangline.wire.dialing import check_socket_folder

VARIABLE = "GANGLINE_SOCKET"
# Only root can make a folder in /run, so no other account can be there first.
USUAL_SOCKET = "/run/gangline/api.sock"


def own_account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def socket_path() -> Path:
    return Path(os.environ.get(VARIABLE) or USUAL_SOCKET).absolute()


@contextlib.contextmanager
def account_listener(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            with contextlib.suppress(FileExistsError):
                path.parent.mkdir()
                path.parent.chmod(0o755)
            if check_socket_folder(path) != os.geteuid():
                raise PermissionError(0, "its folder is another account's")
            _remove_stale(path)
            listener.bind(os.fspath(path))
            path.chmod(0o666)
            listener.listen()
        except OSError as error:
            raise Refused(
                f"cannot let accounts sign in at {path}: {error.strerror or error}",
                f"Run `sudo install -d -o {own_account()} {path.parent}`, or set {VARIABLE}.",
            ) from error
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _remove_stale(path: Path) -> None:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(os.fspath(path)) == 0:
                raise Refused(f"another cluster serves {path}; give this one another {VARIABLE}")
        path.unlink()
