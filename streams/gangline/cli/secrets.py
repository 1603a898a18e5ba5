"""The `secret` commands."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.output import AsJson, moment, show, table
from gangline.local.home import VARIABLE, Home, write_private
from gangline.model import limits
from gangline.model.base import Refused

app = typer.Typer(help="Values that only you and your jobs can read.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The variable that a job gets it in.")]


@app.command("set")
def set_secret(name: Name, as_json: AsJson = False) -> None:
    """Keep a value, from a prompt or standard input. A job asks for it with `secrets: [NAME]`."""
    import getpass

    from gangline.agent.launching.secrets import MOST_BYTES, value_of

    file = _files(name)[0]
    try:
        if sys.stdin.isatty():
            data = getpass.getpass(f"Value of {name}: ").encode()
        else:
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        value_of(name, data)
        text = data.decode()
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_private(file, text)
    except UnicodeError:
        raise Refused(f"secret {name} is not UTF-8 text; encode it with base64") from None
    except OSError as error:
        raise Refused(f"cannot write {file}: {error.strerror}") from error
    show({"name": name, "file": str(file)}, as_json, lambda _: f"{name} is kept in {file}")


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """Their names, and never their values."""
    files = {
        file.name: file
        for folder in reversed(_folders())
        for file in folder.glob("*")
        if file.name.isidentifier() and file.is_file()
    }
    rows = [(name, file.stat().st_mtime, str(file)) for name, file in sorted(files.items())]
    show(
        [{"name": name, "changed": changed, "file": file} for name, changed, file in rows],
        as_json,
        lambda _: table(
            ["NAME", "CHANGED", "FILE"], ((name, moment(at), file) for name, at, file in rows)
        ),
    )


@app.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Forget one. Replicas that run keep their copy."""
    if not (files := [file for file in _files(name) if file.is_symlink() or file.exists()]):
        raise Refused(f"there is no secret {name}")
    for file in files:
        try:
            file.unlink()
        except OSError as error:
            raise Refused(f"cannot delete {file}: {error.strerror}") from error
    show({"name": name}, as_json, lambda _: f"deleted {name}")


def _files(name: str) -> list[Path]:
    if not (name.isascii() and name.isidentifier() and len(name) <= limits.NAME_LENGTH):
        # Not quoted, as it may be NAME=VALUE.
        raise Refused("a secret is named like a variable, and its value is never an argument")
    return [folder / name for folder in _folders()]


def _folders() -> list[Path]:
    """In the order that an agent looks in them."""
    from gangline.agent.launching import accounts, secrets

    home, own = Home(), secrets.folder_of(accounts.find(""))
    # A cluster in a home of its own keeps them apart. Every other reads the account's.
    apart = os.environ.get(VARIABLE) and os.access(home.path / "secrets", os.W_OK)
    return [home.path / "secrets", own] if apart else [own]
