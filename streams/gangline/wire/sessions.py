"""What is said, as JSON, between the bytes of a log, a command or a forwarded connection."""

from typing import Annotated

from msgspec import Meta, Struct

# The first byte of each piece of a command's output.
STDOUT, STDERR = b"\1", b"\2"

Cells = Annotated[int, Meta(ge=0, le=65_535)]
Word = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]


class Said(Struct, frozen=True, tag=True):
    pass


class Taken(Said, frozen=True):
    """So many more bytes may be sent."""

    size: Annotated[int, Meta(ge=0)]


class Size(Said, frozen=True):
    rows: Cells
    columns: Cells


class Run(Said, frozen=True):
    """A client's first message. With a size, the command gets a terminal of the kind `term`."""

    command: Annotated[list[Word], Meta(min_length=1)]
    size: Size | None = None
    term: Word = "dumb"


class Enter(Said, frozen=True):
    """An order to an agent. With `ends_job`, the replica exits as the command does."""

    launch: str
    run: Run
    ends_job: bool


class Forward(Said, frozen=True):
    """An order to an agent."""

    launch: str
    port: int


class ReadLog(Said, frozen=True):
    """An order to an agent: read `path` as `user`, or with no path the launch's own file."""

    launch: str
    path: str
    user: str
    offset: int
    tail: int | None
    follow: bool


class Begin(Said, frozen=True):
    """The bytes that follow are an attempt's output from this offset."""

    offset: int
    attempt: int = 0


class Ready(Said, frozen=True):
    """The command runs, or the port is connected."""


class EndOfInput(Said, frozen=True):
    """No more bytes come in this direction."""


class Note(Said, frozen=True):
    """For the person who waits."""

    text: str


class Unread(Said, frozen=True):
    """No node delivered the rest of a log. The client may try `path` with its own rights."""

    problem: str
    path: str
    offset: int
    tail: int | None


class Done(Said, frozen=True):
    """A last message, with the exit status of a command."""

    status: int = 0


class Failed(Said, frozen=True):
    """A last message. `missing` is for a log that does not exist."""

    problem: str
    missing: bool = False


Order = Enter | Forward | ReadLog
Message = Order | Taken | Size | Run | Begin | Ready | EndOfInput | Note | Unread | Done | Failed
