"""The `settings` command."""

import contextlib
import os
import re
import shlex
from typing import Annotated, Any, Literal

import msgspec
import typer

from gangline.cli.output import AsJson, note, plain, show, table
from gangline.cli.settings.known import Setting, general, of_commands
from gangline.cli.settings.sources import Given, given_values, settings_file, unknown_variables
from gangline.local.home import Home
from gangline.model.base import Refused

app = typer.Typer()

# Within an address or a command line.
_CREDENTIAL = re.compile(
    r"(://)[^\s/]+(?=@)|((?:password|secret|token|key|creds)\w*=|--(?:password|token|creds) )\S+",
    re.IGNORECASE,
)


@app.command()
def settings(
    command: Annotated[
        Literal["up", "init", "serve", "agent"] | None,
        typer.Argument(help="List all of this command's settings, even those left alone."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", "-a", help="List every setting.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the settings in force, and where each comes from. A flag overrides them all."""
    home, given = Home(), given_values()
    given |= _remembered(home, given)
    rows = [
        _row(setting, given.get(setting) or Given(setting.default, "default"))
        for setting in general() + of_commands()
        if every or (setting.command[:1] == (command,) if command else setting in given)
    ]
    file = settings_file()
    found = {"home": str(home.path), "file": str(file), "file_exists": os.access(file, os.F_OK)}
    show(found | {"settings": rows}, as_json, _page)
    for name in unknown_variables():
        note(f"{name} is set, but is not a setting; `gangline settings --all` lists them.")


def _remembered(home: Home, given: dict[Setting, Given]) -> dict[Setting, Given]:
    """What commands fall back on: the cluster that `up` made, or a login."""
    by_name, found = {each.name: each for each in general()}, {}
    if by_name["brokers"] not in given and (cluster := home.cluster()):
        for name, value in msgspec.structs.asdict(cluster.settings).items():
            if value != by_name[name].default or by_name[name] in given:
                found[by_name[name]] = Given(value, "gangline up")
    with contextlib.suppress(Refused):
        if by_name["api"] not in given and (url := home.api_url()):
            source = "gangline login" if home.login() else "this host's socket"
            found[by_name["api"]] = Given(url, "gangline up" if home.api_file.exists() else source)
    return found


def _row(setting: Setting, given: Given) -> dict[str, Any]:
    def hidden(value: Any) -> Any:
        if isinstance(value, list):
            return [hidden(each) for each in value]
        if value is None or isinstance(value, int):
            return value
        return "***" if setting.is_secret else _CREDENTIAL.sub(r"\1\2***", str(value))

    return {
        "key": setting.key,
        "variable": setting.variable,
        "value": hidden(given.value),
        "source": given.source,
    }


def _page(found: dict[str, Any]) -> str:
    def cells(row: dict[str, Any]) -> list[object]:
        value, source = row["value"], row["source"]
        value = str(value).lower() if isinstance(value, bool) else value
        source = {found["file"]: "file", row["variable"]: "variable"}.get(source, source)
        text = shlex.join(value) if isinstance(value, list) else value
        return [row["key"], row["variable"], source, text]

    absent = "" if found["file_exists"] else " (there is none)"
    lines = [plain(f"Home  {found['home']}"), plain(f"File  {found['file']}{absent}"), ""]
    if not found["settings"]:
        return "\n".join([*lines, "Nothing is set; --all lists what can be."])
    rows = map(cells, found["settings"])
    return "\n".join([*lines, table(["KEY", "VARIABLE", "FROM", "VALUE"], rows)])
