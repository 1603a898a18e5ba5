"""Print results for people or for programs. What users wrote is always shown as text."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import msgspec
import typer

from gangline.text import CONTROLS

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Brokers = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT,...", help="An existing Kafka. See docs/operating.md for SASL and TLS."
    ),
]


def plain(value: object) -> str:
    """With nothing in it that a terminal would obey."""
    text = "" if value is None else str(value)
    if text.isprintable():  # much the quicker test
        return text
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(result: Any, as_json: bool, describe: Callable[[Any], str]) -> None:
    """`describe` must pass users' text through `plain`, or it could start a line of its own."""
    lines = [json_text(result)] if as_json else map(plain, describe(result).split("\n"))
    print("\n".join(lines), flush=True)


def json_text(result: Any) -> str:
    """JSON allows some characters in a string that a terminal obeys, so those are escaped too."""
    text = msgspec.json.encode(result).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    columns = [_padded(column) for column in zip(headings, *rows, strict=True)]
    return "\n".join(["  ".join(row).rstrip() for row in zip(*columns, strict=True)])


def _padded(column: Sequence[object]) -> list[str]:
    texts = ["" if cell is None else str(cell) for cell in column]
    if not "".join(texts).isprintable():
        texts = list(map(plain, texts))
    width = max(map(len, texts))
    return [text.ljust(width) for text in texts]


def note(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def complain(problems: list[str], *, as_json: bool) -> None:
    for problem in problems:
        for line in problem.splitlines():
            note(line)
    if as_json:
        show({"problems": problems}, True, str)


def moment(seconds: float | None) -> str:
    return "" if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def some(names: Sequence[str], most: int = 4) -> str:
    return ",".join(names[:most]) + (f" +{len(names) - most}" if len(names) > most else "")
