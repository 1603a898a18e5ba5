"""Settings come from flags, then `GANGLINE_*` variables, then one file.

Those of a command are derived from its options, and reach it as their defaults. The general ones
are put in the environment, where this process and its children look for them.
"""

import os
from typing import Any

from gangline.cli.settings.known import general, of_commands
from gangline.cli.settings.sources import given_values


def apply_settings() -> dict[str, Any]:
    """Returns the defaults of options, nested by command as Typer takes them."""
    defaults: dict[str, Any] = {}
    for setting, given in given_values().items():
        if not setting.command:
            os.environ[setting.variable] = str(given.value)
            continue
        section = defaults
        for word in setting.command:
            section = section.setdefault(word, {})
        section[setting.parameter] = given.value
    return defaults


def withhold(*prefixes: str) -> None:
    """From this process's children: the settings whose keys begin so, in any source."""
    for setting in [*general(), *of_commands()]:
        if setting.key.startswith(prefixes):
            os.environ[setting.variable] = ""
