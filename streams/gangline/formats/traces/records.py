"""JSON objects that follow one another, or fill one array, each with its line."""

import json
import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from gangline.formats.traces import bounds
from gangline.formats.traces.source import Source, quoted

T = TypeVar("T")

_GAP = re.compile(r"[\s,]*")
_TOKEN = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?(\s*:)?|[{}]')
_FIELD_PATH = re.compile(r"(.*) - at `\$\.?(.*)`", re.DOTALL)


def outer_keys(head: str) -> set[str]:
    """The keys of the outermost objects, even where the text is cut off or is not quite JSON."""
    keys, depth = set(), 0
    for token in _TOKEN.finditer(head):
        if token[2] and depth == 1:
            keys.add(token[1])
        depth += (token[0] == "{") - (token[0] == "}")
    return keys


def records(source: Source, kind: type[T]) -> Iterator[tuple[int, T]]:
    """A record that is not a `kind` is reported and passed over."""
    for line, value in _values(source):
        try:
            yield line, msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            located = _FIELD_PATH.fullmatch(str(error))
            cause, field = located.groups() if located else (str(error), "")
            source.problem(cause[:1].lower() + cause[1:200].replace("`", ""), line, field)
    source.stop_if_problems()


def _values(source: Source) -> Iterator[tuple[int, object]]:
    with source.open(bounds.JSON_BYTES) as file:
        text = file.read().rstrip()
    position, end = _after_gap(text, 0), len(text)
    if text.startswith("[", position):
        if not text.endswith("]"):
            source.refuse("the array does not end with ]; the file may be cut off")
        position, end = position + 1, end - 1
    decoder = json.JSONDecoder()
    line, counted = 1, 0
    while (position := _after_gap(text, position)) < end:
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            found = text[error.pos : error.pos + 20].partition("\n")[0]
            where = quoted(found) if error.pos < len(text) else "the end of the file"
            source.refuse(f"not valid JSON at {where}: {error.msg}", error.lineno)
        except RecursionError:
            source.refuse("values are nested too deeply", line)
        except ValueError:
            source.refuse("a number has too many digits", line)
        yield line, value


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
