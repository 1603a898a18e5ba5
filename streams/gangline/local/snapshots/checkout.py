"""Which files of a git checkout are its code."""

import os
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from gangline.model.base import Refused

MOST_BYTES = 512 * 1024 * 1024
MOST_FILES = 50_000
# They only keep a folder in git, and such a folder is for data or results.
_PLACEHOLDERS = (".gitkeep", ".keep", ".gitignore")


def checkout_of(folder: str) -> Path | None:
    if not (folder and Path(folder).is_dir()):
        return None
    done = _git(Path(folder), "rev-parse", "--show-toplevel")
    if b"not a git repository" in done.stderr:
        return None
    return Path(_output(done).removesuffix("\n"))


def code_of(root: Path) -> dict[str, os.stat_result]:
    """What git tracks or does not ignore, by path from the root."""
    files = dict(_files(root, ""))
    size = sum(each.st_size for each in files.values())
    if len(files) > MOST_FILES or size > MOST_BYTES:
        weights: Counter[str] = Counter()
        for name, each in files.items():
            weights[name.partition("/")[0]] += each.st_size if size > MOST_BYTES else 1
        raise Refused(
            f"--snapshot: {root} has {len(files):,} files of {size >> 20:,} MiB that git does not"
            f" ignore, and the limits are {MOST_FILES:,} and {MOST_BYTES >> 20} MiB. The largest"
            f" part is {weights.most_common(1)[0][0]}; what .gitignore lists is linked, not copied"
        )
    return files


def ignored(root: Path, names: Iterable[str]) -> list[str]:
    done = _git(root, "check-ignore", "-z", "--stdin", given="\0".join(names))
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _files(root: Path, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    listed = _git(root / prefix, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for entry in _output(listed).split("\0")[:-1]:
        path = root / (name := prefix + entry.rstrip("/"))
        if path.is_symlink() or (path.is_file() and path.name not in _PLACEHOLDERS):
            yield name, path.lstat()
        elif (path / ".git").exists():
            yield from _files(root, f"{name}/")


def _git(folder: Path, *arguments: str, given: str = "") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            input=os.fsencode(given),
            capture_output=True,
            env=os.environ | {"LC_ALL": "C"},
        )
    except OSError as error:
        raise Refused(f"--snapshot needs git: {error.strerror}") from error


def _output(done: subprocess.CompletedProcess[bytes]) -> str:
    if done.returncode:
        raise Refused(f"--snapshot: git failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)
