"""Point jobs at a frozen copy of their code."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from gangline.local.snapshots.checkout import checkout_of, ignored
from gangline.local.snapshots.copies import Copy, remove_unused
from gangline.model.base import Refused
from gangline.model.jobs import JobSpec
from gangline.model.programs import Container, Mount, Program
from gangline.model.units import plural
from gangline.wire.api_client import Client

# What can be part of a path that stands within a longer text.
_IN_PATH = r"""[^\s:;,='"`()|&<>]"""


def snapshot_jobs(
    specs: list[JobSpec], client: Client, tell: Callable[[str], None]
) -> list[JobSpec]:
    """The same jobs, run from one new copy of each checkout. Old copies are removed meanwhile."""
    roots: dict[tuple[str, ...], Path] = {}
    programs: dict[Path, list[Program]] = {}
    for spec in specs:
        for role in spec.roles:
            if (places := _places(role.program)) not in roots:
                roots[places] = _root(spec.name, places)
            programs.setdefault(roots[places], []).append(role.program)
    movers = {}
    for root, users in programs.items():
        for path in remove_unused(
            root,
            client.url,
            lambda folders: client.request("POST", "folders", "in-use", body={"folders": folders}),
        ):
            tell(f"The old code in {path} is removed. What its jobs wrote there is kept.")
        _make_result_folders(root, users)
        movers[root] = _Mover(copy := Copy(root, client.url), users)
        tell(
            f"Froze {plural(len(copy.files), 'file')} in {copy.path}. New files at relative paths"
            " go there too, unless they are in a folder that git ignores."
        )
    return [
        replace(
            spec,
            roles=[
                replace(role, program=movers[roots[_places(role.program)]].move(role.program))
                for role in spec.roles
            ],
        )
        for spec in specs
    ]


def _places(program: Program) -> tuple[str, ...]:
    mounts = program.container.mounts if program.container else []
    return program.workdir, *(mount.source for mount in mounts)


def _root(job: str, places: tuple[str, ...]) -> Path:
    for place in places:
        if root := checkout_of(place):
            return root
    raise Refused(
        f"--snapshot: job {job} runs in {places[0] or 'no workdir'}, which is in no git checkout;"
        " git tells code from data, so run `git init` there and list the data in .gitignore"
    )


def _make_result_folders(root: Path, programs: list[Program]) -> None:
    """An ignored folder that a command names must exist to be linked, and so outlast the copy."""
    missing: set[str] = set()
    for program in programs:
        for word in re.findall(f"{_IN_PATH}+", " ".join(program.command)):
            path = Path(os.path.realpath(Path(program.workdir, word)))
            if "/" in word and not word.startswith("/") and path.is_relative_to(root):
                folders = [*reversed(path.parents), *([path] if word.endswith("/") else [])]
                # Unlike Path.exists, this takes a name that is too long as missing.
                absent = [each for each in folders if not os.path.lexists(each)]
                missing.update(f"{each.relative_to(root)}/" for each in absent[:1])
    for name in ignored(root, missing):
        try:
            (root / name).mkdir(exist_ok=True)
        except OSError as error:
            raise Refused(f"--snapshot: cannot create {root / name}: {error.strerror}") from error


class _Mover:
    """Paths to code go to the copy. Paths to data, and to what does not exist yet, stay."""

    def __init__(self, copy: Copy, programs: list[Program]) -> None:
        self._copy = copy
        # The checkout may also be reached through a link, as a home folder often is.
        known = {os.environ.get("PWD", ""), *(at for each in programs for at in _places(each))}
        ways = {way for place in known if place for way in (Path(place), *Path(place).parents)}
        spellings = {str(copy.root), *(str(way) for way in ways if way.resolve() == copy.root)}
        roots = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        self._paths = re.compile(rf"(?<![\w./~}}])(?:{roots})(/{_IN_PATH}*)?(?!{_IN_PATH})")
        self._whole = re.compile(rf"(?:{roots})(/.*)?")

    def move(self, program: Program) -> Program:
        workdir = self._text(program.workdir)
        if workdir == program.workdir and not program.container:
            raise Refused(f"--snapshot: {workdir} holds no file that git tracks or does not ignore")
        env = {name: self._text(value) for name, value in program.env.items()}
        container = program.container and self._container(program.container, program.workdir)
        if not container and (sources := list(self._editable_sources(program))):
            paths = filter(None, [env.get("PYTHONPATH"), *sources])
            env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
        command = list(map(self._text, program.command))
        return replace(program, command=command, workdir=workdir, env=env, container=container)

    def _text(self, text: str) -> str:
        whole = self._whole.fullmatch(text)
        if whole and (moved := self._path(whole)) != text:
            return moved
        return self._paths.sub(self._path, text)

    def _path(self, found: re.Match[str]) -> str:
        rest = found[1] or ""
        is_code = self._copy.holds(os.path.normpath(f".{rest}"))
        return f"{self._copy.path}{rest}" if is_code else found[0]

    def _container(self, container: Container, workdir: str) -> Container:
        """The original is mounted too, at its own path, where the copy's links lead."""
        root, mounts = str(self._copy.root), list(container.mounts)
        targets = [Path(mount.target) for mount in mounts]
        if self._text(workdir) != workdir and Path(root) not in targets:
            above = [each for each in mounts if Path(root).is_relative_to(each.target)]
            nearest = max(above, key=lambda each: len(each.target), default=None)
            mounts.append(Mount(root, root, bool(nearest and nearest.read_only)))
        moved: dict[str, Mount] = {}
        for mount in mounts:
            source, target = self._text(mount.source), self._text(mount.target)
            if source != mount.source:
                original = os.path.realpath(mount.source)
                moved.setdefault(original, replace(mount, target=original))
            if source == mount.source or target != mount.target:
                moved[mount.target] = mount
            moved[target] = replace(mount, source=source, target=target)
        return replace(container, mounts=list(moved.values()))

    def _editable_sources(self, program: Program) -> Iterator[str]:
        """After `pip install -e`, Python would import from the checkout wherever it ran."""
        variables = os.environ | program.env
        prefixes = [variables.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
        interpreter = Path(program.workdir, *program.command[:1])
        for prefix in dict.fromkeys(
            map(
                Path,
                filter(None, [*prefixes, interpreter.parent.parent, self._copy.root / ".venv"]),
            )
        ):
            for file in sorted(prefix.glob("lib/python*/site-packages/*.pth")):
                for line in file.read_text(errors="replace").splitlines():
                    if line.startswith("/") and (moved := self._text(line)) != line:
                        yield moved
            # For a package at the top of its project, setuptools writes a module that names it.
            for file in sorted(prefix.glob("lib/python*/site-packages/__editable__*finder.py")):
                mapping = re.search(r"^MAPPING\b.*", file.read_text(errors="replace"), re.MULTILINE)
                for package in re.findall(r"'(/[^']*)'", mapping[0] if mapping else ""):
                    if self._text(parent := str(Path(package).parent)) != parent:
                        yield self._text(parent)
