"""Which settings there are."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from typer.core import TyperGroup, TyperOption

from gangline.cli import catalog
from gangline.wire.settings import Settings, variable

CONFIGURED_COMMANDS = ("up", "init", "serve", "agent")
# These choose what one run of a command does, not how a cluster works.
_NOT_SETTINGS = ("--json", "--inspect", "--restored")
# General settings that are neither an option nor a part of the connection to Kafka.
_OTHERS = ("api", "token_file", "socket", "log_format", "webhooks_file", "snapshot_dir")


class Setting(NamedTuple):
    command: tuple[str, ...]  # empty for a general one
    name: str
    variable: str
    default: Any = None
    option: TyperOption | None = None

    @property
    def key(self) -> str:
        return ".".join([*self.command, self.name])

    @property
    def parameter(self) -> str:
        return self.option.name if self.option else self.name

    @property
    def is_list(self) -> bool:
        return bool(self.option and self.option.multiple)

    @property
    def is_secret(self) -> bool:
        return self.name in ("token", "password")

    @property
    def is_path(self) -> bool:
        if self.option:
            return self.option.type_descriptor.is_path or self.option.metavar in ("FILE", "PATH")
        return self.name.endswith(("_file", "_dir", "socket"))


@cache
def general() -> list[Setting]:
    defaults = msgspec.structs.asdict(Settings()) | dict.fromkeys(_OTHERS)
    return [Setting((), name, variable(name), default) for name, default in defaults.items()]


@cache
def of_commands() -> list[Setting]:
    return [each for name in CONFIGURED_COMMANDS for each in _options((name,), catalog.load(name))]


def _options(path: tuple[str, ...], command: Any) -> Iterator[Setting]:
    if isinstance(command, TyperGroup):
        for name, inner in command.commands.items():
            yield from _options((*path, name), inner)
    for option in command.params:
        name = option.opts[0].removeprefix("--").replace("-", "_")
        if option.opts[0] not in _NOT_SETTINGS and name not in Settings.__struct_fields__:
            spelled = option.envvar or variable("_".join([*path, name]))
            yield Setting(path, name, spelled, option.default, option)
