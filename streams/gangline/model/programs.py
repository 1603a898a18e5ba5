"""What a replica runs, and in what."""

import re
from typing import Annotated

from gangline.model.base import Value


class Mount(Value, frozen=True):
    """A path of the host, or an empty folder, as a container sees it."""

    source: Annotated[str, "Absolute path on the host; empty for a fresh, private folder."]
    target: Annotated[str, "Absolute path in the container."]
    read_only: Annotated[bool, "Whether the container may only read it."] = False
    optional: Annotated[bool, "Left out if the host lacks it."] = False


class Container(Value, frozen=True):
    """The image that a replica runs in."""

    image: Annotated[str, "A reference for the node's container engine, or a `.sif` file's path."]
    mounts: Annotated[list[Mount], "What it sees of the host."] = []
    keep_entrypoint: Annotated[
        bool, "The command is only arguments to the image's entry point, and may be empty."
    ] = False
    shm_mib: Annotated[int | None, "Size of /dev/shm in MiB; null for the node's choice."] = None
    files: Annotated[
        dict[str, str], "Texts by absolute path in the container, which may read and run them."
    ] = {}


class Program(Value, frozen=True):
    """What a replica runs."""

    command: Annotated[list[str], "The program and its arguments. No shell reads them."]
    workdir: Annotated[str, "Absolute, and in the container if any; empty for the default."] = ""
    env: Annotated[dict[str, str], "Environment variables. Never put a secret here."] = {}
    secrets: Annotated[list[str], "Variables whose values the node supplies at start."] = []
    container: Annotated[Container | None, "Null for a plain process."] = None
    aliases: Annotated[
        dict[str, str], "Variables that get the value of another, such as GANGLINE_ADDRESS."
    ] = {}
    output: Annotated[
        str, "Absolute path for its output, with {job}, {attempt}, {rank}; empty for the node's."
    ] = ""
    keep_ms: Annotated[
        int | None, "How long the node keeps its folder once it has ended; null for a week."
    ] = None
    expand: Annotated[
        bool, "`$(NAME)` in `command` and `env` stands for that variable, and `$$` for `$`."
    ] = False


OUTPUT_PLACEHOLDERS = ("job", "id", "attempt", "rank", "index", "node", "role", "user")


def output_path(
    pattern: str,
    *,
    job: str,
    job_id: str,
    attempt: int,
    rank: int,
    index: int | None,
    node: str,
    role: str,
    user: str,
) -> str:
    """One replica's `Program.output`. Braces around anything else are part of the name."""
    given = (job, job_id, attempt, rank, index or 0, node, role, user)
    values = dict(zip(OUTPUT_PLACEHOLDERS, map(str, given), strict=True))
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), pattern)
