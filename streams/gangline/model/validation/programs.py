"""The rules for what a replica runs."""

import re
from collections.abc import Iterator

from gangline.model import limits
from gangline.model.credentials import is_credential
from gangline.model.programs import OUTPUT_PLACEHOLDERS, Container, Program
from gangline.model.units import format_memory
from gangline.model.validation.problems import Problem, duration_problems, text_problems

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLACEHOLDER = re.compile("|".join(rf"\{{{name}\}}" for name in OUTPUT_PLACEHOLDERS))
# A leading hyphen would make it an option of the container engine.
_IMAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:@+-]*")


def program_problems(program: Program) -> Iterator[Problem]:
    container = program.container
    if not (container and container.keep_entrypoint) and not any(program.command[:1]):
        yield Problem("command", "is required")
    yield from text_problems("command", "".join(program.command))
    if program.workdir:
        yield from path_problems("workdir", program.workdir)
    if program.env or program.secrets or program.aliases:
        yield from _variable_problems(program)
    if program.output:
        yield from path_problems("output", program.output)
        if re.search("[{}]", _PLACEHOLDER.sub("", program.output)):
            known = " ".join(f"{{{name}}}" for name in OUTPUT_PLACEHOLDERS)
            yield Problem("output", f"may have braces only in {known}")
    if program.keep_ms is not None:
        yield from duration_problems("keep", program.keep_ms, 0)
    if container:
        yield from _container_problems(container)


def path_problems(field: str, path: str) -> Iterator[Problem]:
    if not path.startswith("/"):
        yield Problem(field, "must be an absolute path")
    yield from text_problems(field, path)


def _variable_problems(program: Program) -> Iterator[Problem]:
    yield from text_problems("env", "".join(program.env.values()))
    for field, names in [
        ("env", list(program.env)),
        ("secrets", program.secrets),
        ("aliases", [*program.aliases, *program.aliases.values()]),
    ]:
        for name in names:
            if not VARIABLE.fullmatch(name):
                # What follows `=` may be a credential.
                shown = "".join(name.partition("=")[:2])[:40]
                yield Problem(field, f"{shown!r} is not a variable name")
    for name, value in program.env.items():
        if is_credential(name, value):
            shown = name[: limits.NAME_LENGTH]
            yield Problem("env", credential_cause(shown, f"`secrets: [{shown}]`"))


def credential_cause(name: str, instead: str) -> str:
    return (
        f"{name} looks like a credential, which the journal would keep for good; "
        f"store it with `gangline secret set {name}`, and give the job {instead}"
    )


def _container_problems(container: Container) -> Iterator[Problem]:
    if container.image.startswith("/"):
        yield from text_problems("image", container.image)
    elif not _IMAGE.fullmatch(container.image):
        yield Problem("image", f"{container.image[:100]!r} is not a reference such as ubuntu:24.04")
    if container.shm_mib is not None and not 0 < container.shm_mib <= limits.MEMORY_MIB:
        yield Problem("shm", f"must be from 1Mi to {format_memory(limits.MEMORY_MIB)}")
    for path, text in container.files.items():
        yield from path_problems("files", path)
        yield from text_problems("files", text)
        if ".." in path.split("/") or path.endswith("/"):
            yield Problem("files", f"{path[:100]} is not the plain path of a file")
        if is_credential("", text):
            yield Problem("files", f"{path[:100]} holds a credential; use `gangline secret set`")
    targets = set(container.files)
    for index, mount in enumerate(container.mounts):
        if mount.source:
            yield from path_problems(f"mounts[{index}].source", mount.source)
        yield from path_problems(f"mounts[{index}].target", mount.target)
        if (target := mount.target.rstrip("/")) in targets:
            yield Problem(f"mounts[{index}].target", f"{target[:100]} is mounted twice")
        elif mount.target and not target:
            yield Problem(f"mounts[{index}].target", "cannot be /")
        targets.add(target)


def program_bytes(program: Program) -> int:
    texts = [*program.command, program.workdir, program.output, *program.secrets]
    for names in (program.env, program.aliases):
        texts += [*names, *names.values()]
    if container := program.container:
        texts += [
            container.image,
            *(f"{mount.source} {mount.target} ro" for mount in container.mounts),
        ]
        texts += [*container.files, *container.files.values()]
    return len(" ".join(texts).encode(errors="replace"))
