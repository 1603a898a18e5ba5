"""The keys that say what a replica runs, and in what."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from gangline.formats import fields as f
from gangline.model.programs import Container, Mount, Program
from gangline.model.units import format_duration, parse_duration, parse_memory

_MOUNT_FORM = "write /host:/inside, /host:/inside:ro, or {source: , target: , read_only: }"


class ProgramKeys:
    """The keys given so far: a role's lie over the job's, and those over the defaults."""

    def __init__(self, defaults: Program, given: dict[str, Any] | None = None) -> None:
        self._defaults, self._given = defaults, given or {}

    def take(self, fields: f.Fields) -> "ProgramKeys":
        given = dict(self._given)
        for key, parse in _KEYS.items():
            if (value := fields.take(key, parse, None)) is None:
                continue
            if key == "workdir" and value:
                if given.get("image") and not value.startswith("/"):
                    fields.complain(key, "must be an absolute path, since it is inside the image")
                value = resolve(given.get(key) or self._defaults.workdir, value)
            given[key] = given.get(key, {}) | value if isinstance(value, dict) else value
        return ProgramKeys(self._defaults, given)

    def program(self, fields: f.Fields) -> Program:
        given, defaults = self._given, self._defaults
        container = self._container(fields)
        workdir = given.get("workdir") or ("" if container else defaults.workdir)
        if container and "command" in given and "workdir" not in given:
            container, workdir = _seeing(container, defaults.workdir)
        output = given.get("output", "")
        return Program(
            given.get("command", [] if container else defaults.command) + given.get("args", []),
            workdir,
            defaults.env | given.get("env", {}),
            given.get("secrets", defaults.secrets),
            container,
            given.get("aliases", {}),
            # Output is written outside a container, so its workdir does not count.
            output and resolve(defaults.workdir if container else workdir, output),
            given.get("keep"),
            given.get("expand", False),
        )

    def _container(self, fields: f.Fields) -> Container | None:
        given, here = self._given, self._defaults.workdir
        if not (image := given.get("image")):
            for key in ("mounts", "shm", "files"):
                if given.get(key):
                    fields.complain(key, "needs image")
            if given.get("args") and "command" not in given:
                fields.complain("args", "needs image or command")
            return None
        mounts = [
            replace(mount, source=mount.source and resolve(here, mount.source))
            for mount in given.get("mounts", [])
        ]
        is_file = image.endswith(".sif") and "://" not in image
        return Container(
            resolve(here, image) if is_file else image,
            mounts,
            "command" not in given,
            given.get("shm"),
            given.get("files", {}),
        )


def _seeing(container: Container, here: str) -> tuple[Container, str]:
    """A command runs where it was submitted, in a container too."""
    if not here.strip("/"):
        return container, ""
    if any(Path(here).is_relative_to(mount.target) for mount in container.mounts):
        return container, here
    return replace(container, mounts=[*container.mounts, Mount(here, here)]), here


def resolve(base: str, path: str) -> str:
    if not base:
        return path  # through the API there is nothing for it to be relative to
    return os.path.normpath(Path(base) / os.path.expanduser(path))  # noqa: PTH111


def _command(value: object) -> list[str]:
    if isinstance(value, list):
        if None in value:
            raise ValueError("has an empty or null item; put it in quotes")
        return [f.text(item) for item in value]
    line = f.text(value).strip()
    unquoted = shlex.shlex(line, punctuation_chars=True)
    unquoted.whitespace_split, unquoted.commenters = True, ""
    if "\n" in line or any(
        not token.startswith("'") and (token[0] in "();<>|&" or "$" in token or "`" in token)
        for token in unquoted
    ):
        raise ValueError("uses shell syntax, but no shell reads it; write [sh, -c, '...']")
    return shlex.split(line)


def _mount(value: object) -> Mount:
    if isinstance(value, dict):
        fields = f.Fields(value, [])
        mount = Mount(
            fields.take("source", f.text, ""),
            fields.need("target", f.text, ""),
            fields.take("read_only", f.flag, False),
            fields.take("optional", f.flag, False),
        )
        fields.finish()
        if fields.problems:
            raise ValueError("; ".join(map(str, fields.problems)))
        return mount
    parts = f.word(value).split(":")
    mode = parts.pop().lower() if parts[-1].lower() in ("ro", "rw") else "rw"
    if len(parts) not in (1, 2) or not all(parts):
        raise ValueError(f"{f.word(value)[:100]!r} is not a mount; {_MOUNT_FORM}")
    return Mount(parts[0], parts[-1], mode == "ro")


_KEYS: dict[str, Callable[[object], Any]] = {
    "command": _command,
    "args": _command,
    "env": f.text_map,
    "secrets": f.words,
    "aliases": f.each_value(f.word),
    "image": f.word,
    "workdir": f.word,
    "mounts": f.each(_mount),
    "shm": parse_memory,
    "files": f.text_map,
    "expand": f.flag,
    "output": f.word,
    "keep": parse_duration,
}


def program_document(program: Program) -> dict[str, Any]:
    container = program.container
    optional: dict[str, Any] = {
        "aliases": program.aliases,
        "expand": program.expand,
        "output": program.output,
        "keep": None if program.keep_ms is None else format_duration(program.keep_ms),
    }
    if container:
        optional |= {
            "image": container.image,
            "mounts": [asdict(mount) for mount in container.mounts],
            "files": container.files,
            "shm": None if container.shm_mib is None else f"{container.shm_mib}Mi",
        }
    return {
        "args" if container and container.keep_entrypoint else "command": program.command,
        "workdir": program.workdir,
        "env": program.env,
        "secrets": program.secrets,
    } | {key: value for key, value in optional.items() if value}
