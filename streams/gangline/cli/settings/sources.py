"""Read settings from the environment and from the file, and refuse the misspelt ones."""

import difflib
import os
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import typer

from gangline.cli import catalog
from gangline.cli.settings.known import Setting, general, of_commands
from gangline.local import home
from gangline.model.base import Refused
from gangline.wire import readiness
from gangline.wire.settings import variable

FILE_VARIABLE = "GANGLINE_SETTINGS_FILE"
_PREFIX = variable("")
_NEVER_IN_THE_FILE = (home.VARIABLE, FILE_VARIABLE, readiness.VARIABLE)
# Jobs and checks are given other names with our prefix, and none of them comes this close.
_SURELY_A_SLIP = 0.85


class Given(NamedTuple):
    value: Any
    source: str


def settings_file() -> Path:
    return Path(os.environ.get(FILE_VARIABLE) or home.Home().path / "settings.yaml").absolute()


def given_values() -> dict[Setting, Given]:
    """A variable that is set but empty hides the file's value, so that the default holds."""
    file, problems = settings_file(), list[str]()
    has_file = bool(os.environ.get(FILE_VARIABLE)) or os.path.exists(file)  # noqa: PTH110
    # Most runs have only general variables, and need not load the commands that have settings.
    known = general() + (of_commands() if has_file or _variables_outside(general()) else [])
    given = _from_file(file, known, problems) if has_file else {}
    for setting in known:
        if (text := os.environ.get(setting.variable)) is None:
            continue
        given.pop(setting, None)
        try:
            if text:
                value = shlex.split(text) if setting.is_list else text
                given[setting] = Given(_checked(setting, value), setting.variable)
        except ValueError as error:
            problems.append(f"{setting.variable}: {error}")
    for name in [] if "GANGLINE_JOB" in os.environ else _variables_outside(known):
        if not _is_service_link(name) and (meant := _variable_meant(name)):
            problems.append(f"{name} is not a setting; did you mean {meant}?")
    if problems:
        raise Refused(*problems)
    return given


def unknown_variables() -> list[str]:
    return _variables_outside(general() + of_commands())


def _variables_outside(known: list[Setting]) -> list[str]:
    names = {name for name, text in os.environ.items() if text and name.startswith(_PREFIX)}
    return sorted(names - {each.variable for each in known} - set(_NEVER_IN_THE_FILE))


def _is_service_link(name: str) -> bool:
    """Kubernetes sets GANGLINE_BROKER_PORT and more in a pod, for a service `gangline-broker`."""
    service = re.split("_(?:SERVICE_|PORT)", name)[0]
    return service != name and f"{service}_SERVICE_HOST" in os.environ


def _variable_meant(name: str) -> str | None:
    spellings = {each: each for each in _NEVER_IN_THE_FILE}
    for setting in general() + of_commands():
        regular = variable(setting.key.replace(".", "_"))
        spellings |= {setting.variable: setting.variable, regular: setting.variable}
    stems = {spelling.removeprefix(_PREFIX): meant for spelling, meant in spellings.items()}
    stem = name.removeprefix(_PREFIX).upper().replace("-", "_")
    close = difflib.get_close_matches(stem, stems, 1, _SURELY_A_SLIP)
    close += [each for each in stems if sorted(each) == sorted(stem)]
    return stems[close[0]] if close else None


def _checked(setting: Setting, value: Any) -> Any:
    """By the option's own rules, but here, where the problem can be given its source."""
    if setting.option:
        try:
            setting.option.process_value(typer.Context(catalog.load(setting.command[0])), value)
        except typer.BadParameter as error:
            raise ValueError(error.message) from None
    elif isinstance(setting.default, int):
        truth = {"yes": "true", "on": "true", "no": "false", "off": "false"}
        try:
            kind = type(setting.default)
            return msgspec.convert(truth.get(value.lower(), value), kind, strict=False)
        except msgspec.ValidationError:
            expected = "true or false" if kind is bool else "a whole number"
            raise ValueError(f"must be {expected}") from None
    return value


def _from_file(file: Path, known: list[Setting], problems: list[str]) -> dict[Setting, Given]:
    from gangline.formats import fields as f
    from gangline.formats.documents import read_documents

    given: dict[Setting, Given] = {}

    def parse(setting: Setting, written: object) -> Any:
        if setting.is_list and isinstance(written, dict):
            written = [f"{key}={value}" for key, value in f.text_map(written).items()]
        if setting.name == "brokers":
            written = ",".join(f.words(written))
        words = f.words(written) if setting.is_list else [f.word(written)]
        if any("\0" in each for each in words):
            raise ValueError("holds a NUL character")
        if setting.is_path:
            words = [each and str(file.parent / Path(each).expanduser()) for each in words]
        return _checked(setting, words if setting.is_list else words[0])

    def read(section: f.Fields, path: tuple[str, ...]) -> None:
        below = [each for each in known if each.command[: len(path)] == path]
        for each in below:
            if each.command == path:
                value = section.take(each.name, partial(parse, each), "")
                if value != "":
                    given[each] = Given(value, str(file))
        deeper = [each for each in below if each.command != path]
        for name in dict.fromkeys(each.command[len(path)] for each in deeper):
            read(section.within(name, section.take(name, f.mapping, {})), (*path, name))
        for name in dict.fromkeys(each.name for each in known):
            if section.has(name) and section.take(name, str, None):
                places = " or ".join(each.key for each in known if each.name == name)
                section.complain(name, f"is in the wrong place; did you mean {places}?")
        section.finish()

    documents = read_documents(file)
    if len(documents) > 1:
        raise Refused(f"{file}: holds {len(documents)} documents, where settings are one")
    found: list[Any] = []
    read(f.Fields(documents[0] if documents else {}, found), ())
    problems += [f"{file}: {problem}" for problem in found]
    return given
