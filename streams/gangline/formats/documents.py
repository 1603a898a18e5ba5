"""Read YAML and JSON files, within limits on size, nesting and expansion."""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gangline.formats.yaml_values import joined_surrogates, parse_yaml
from gangline.model import limits
from gangline.model.base import Refused

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_ALIKE = bytes.maketrans(b"{}", b"[]")
_NOT_MARKS = bytes(set(range(256)) - set(b'{}[],"'))


def read_documents(path: Path) -> list[Any]:
    return parse_documents(read_file(path), str(path))


def read_file(path: Path) -> bytes:
    try:
        with (Path("/dev/stdin") if str(path) == "-" else path).open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    _refuse_if_large(data, str(path))
    return data


def _refuse_if_large(data: bytes, source: str) -> None:
    if len(data) > limits.FILE_BYTES:
        raise Refused(f"{source}: is larger than the limit of {limits.FILE_BYTES >> 20} MiB")


def parse_documents(data: bytes, source: str) -> list[Any]:
    """Every scalar but null stays text, and each field's reader converts it.

    YAML's own guesses would turn `010` into 8, `1.10` into 1.1, `no` into false and `1:30:00`
    into 5400, none of which is what the writer of a command or a variable meant.
    """
    _refuse_if_large(data, source)
    if _JSON_START.match(data):
        # JSON is YAML too, whose slower parser names the line of whatever is wrong.
        with suppress(Refused, ValueError, RecursionError):
            _check_outline(data, source)
            return [_as_text(_JSON.decode(data.decode("utf-8-sig")))]
    return parse_yaml(data, source)


def _as_text(value: Any) -> Any:
    if (kind := type(value)) is str:
        return joined_surrogates(value)
    if kind is list:
        return list(map(_as_text, value))
    return str(value).lower() if kind is bool else value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {joined_surrogates(key): _as_text(value) for key, value in pairs}
    if len(mapping) < len(pairs):
        raise ValueError("a key is given twice")
    return mapping


_JSON = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=str
)


def parse_json(data: bytes, source: str) -> Any:
    """For requests: quicker still, and numbers stay numbers."""
    _refuse_if_large(data, source)
    if len(data) > limits.FILE_NESTING:
        _check_outline(data, source)
    try:
        return msgspec.json.decode(data.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise Refused(f"{source}: not valid JSON: {error}") from error


def _check_outline(data: bytes, source: str) -> None:
    """Before anything is built, since `[]` takes twenty times as much memory as it does text."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ALIKE, _NOT_MARKS)
    # With no marks in it, as most are, a string is now `""`.
    outline = re.sub(rb'"[^"]*"', b"", marks.replace(b'""', b""))
    if outline.count(b",") + outline.count(b"[") > limits.FILE_VALUES:
        raise Refused(f"{source}: has more than the limit of {limits.FILE_VALUES:,} values")
    outline = outline.replace(b",", b"")
    for _ in range(limits.FILE_NESTING + 1):
        outline = outline.replace(b"[]", b"")
    if b"[]" in outline:
        raise Refused(f"{source}: nested deeper than the limit of {limits.FILE_NESTING}")
