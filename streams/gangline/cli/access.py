"""Commands for tokens, and for signing in."""

import getpass
import shlex
import sys
from typing import Annotated, Any

import typer

from gangline.cli.output import AsJson, moment, note, plain, show, table
from gangline.local.home import Home
from gangline.model.access import id_in

app = typer.Typer()
token_app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@token_app.command()
def create(
    user: Annotated[str | None, typer.Option(help="Whom it speaks for. [default: you]")] = None,
    role: Annotated[
        str | None,
        typer.Option(help="viewer, user, admin, or join to enrol hosts. [default: user]"),
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Or `never`. [default: 90d, and 1d for join]"),
    ] = None,
    purpose: Annotated[str, typer.Option("--note", help="What it is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a new token. It is shown only this once."""
    body = {"user": user, "role": role, "expires": expires, "note": purpose}
    made = Home().client().request("POST", "tokens", body=body)
    show(made, as_json, lambda _: made["token"])
    if not as_json:
        url = shlex.quote(made["url"])
        use = f"agent --join {url} --token TOKEN" if made["role"] == "join" else f"login {url}"
        note(f"Token {made['id']} for {_standing(made)}. Use it with: gangline {use}")


@token_app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List your tokens, or as an administrator everyone's."""
    show(Home().client().request("GET", "tokens"), as_json, _token_table)


@token_app.command()
def revoke(
    given: Annotated[str, typer.Argument(metavar="ID", help="From `token list`, or the token.")],
    as_json: AsJson = False,
) -> None:
    """End a token at once, with the tokens and console sessions that depend on it."""
    row = Home().client().request("DELETE", "tokens", id_in(given) or given)
    show(row, as_json, lambda _: plain(f"revoked {row['id']} of {row['user']}"))


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The API, such as https://head:8420.")],
    token: Annotated[
        str | None, typer.Option(help="[default: asked for, or read from standard input]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Use a cluster from this machine, with a token from `gangline token create`."""
    if token is None:
        token = getpass.getpass("Token: ") if sys.stdin.isatty() else sys.stdin.readline(4096)
    home = Home()
    home.log_in(url, token)
    _show_identity(home, as_json)


@app.command()
def logout(
    revoke: Annotated[bool, typer.Option("--revoke", help="Also end the token.")] = False,
    as_json: AsJson = False,
) -> None:
    """Forget what `login` saved."""
    home = Home()
    if revoke and (saved := home.login()):
        client = saved.client()
        if token_id := client.request("GET", "whoami")["token"]:
            client.request("DELETE", "tokens", token_id)
    was = home.log_out()
    show({"was_logged_in": was}, as_json, lambda _: "logged out" if was else "not logged in")


@app.command()
def whoami(as_json: AsJson = False) -> None:
    """Show which cluster commands go to, and who you are there."""
    _show_identity(Home(), as_json)


@app.command()
def console(as_json: AsJson = False) -> None:
    """Print a link that signs you in to the browser console. It works once, within ten minutes."""
    show(Home().client().request("POST", "codes"), as_json, lambda link: plain(link["url"]))


def _show_identity(home: Home, as_json: bool) -> None:
    client = home.client()
    identity = client.request("GET", "whoami") | {"api": client.url}
    show(identity, as_json, lambda _: plain(f"{_standing(identity)} at {client.url}"))


def _standing(row: dict[str, Any]) -> str:
    until = f", until {moment(row['expires'])}" if row["expires"] else ""
    return f"{row['user']} ({row['role']}{until})"


def _token_table(rows: list[dict[str, Any]]) -> str:
    return table(
        ["ID", "USER", "ROLE", "CREATED", "EXPIRES", "NOTE"],
        (
            [
                *(row[key] for key in ("id", "user", "role")),
                moment(row["created"]),
                moment(row["expires"]) or "never",
                row["note"],
            ]
            for row in rows
        ),
    )
