"""The command that prints a topic."""

import contextlib
import re
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from gangline.cli.output import Brokers, json_text, moment, plain
from gangline.cli.parts import log_to_stderr

if TYPE_CHECKING:
    from gangline.client.topics import Message, Remains

app = typer.Typer()
LAST = 10
_SHOWN_BYTES, _SHOWN_TEXT = 32, 300


@app.command()
def tail(
    topic: Annotated[str, typer.Argument(help="Such as faults, commands or dead-letters.")],
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=0, max=10**6, help=f"So many records. [default: {LAST}]"),
    ] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="All that it holds.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Follow, with none of the past.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as records come.")] = False,
    node: Annotated[str | None, typer.Option(help="Only records that name this node.")] = None,
    key: Annotated[str | None, typer.Option(help="Only records with this Kafka key.")] = None,
    ticks: Annotated[bool, typer.Option("--ticks", help="Also the monitor's ticks.")] = False,
    brokers: Brokers = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """Print a topic's committed records, decoded."""
    from gangline.client import connect

    if (last is not None) + from_start + new > 1:
        raise typer.BadParameter("give one of them", param_hint="--last, --from-start, --new")
    if last is None and not from_start:
        last = 0 if new else LAST
    log_to_stderr()
    with contextlib.suppress(KeyboardInterrupt), connect(kafka=brokers) as cluster:
        wanted: dict[str, Any] = {"node": node, "key": key, "ticks": ticks}
        for message in cluster.read(topic, last=last, follow=follow or new, **wanted):
            print(_json(message) if as_json else _line(message), flush=follow or new)


def _json(message: "Message") -> str:
    kind = None if message.value is None else type(message.value).__name__
    return json_text({"type": kind} | msgspec.structs.asdict(message))


def _line(message: "Message") -> str:
    from gangline.model.housekeeping import DeadLetter

    when = f"{moment(message.timestamp // 1000)}.{message.timestamp % 1000:03}"
    value, remains = message.value, _remains(message.remains)
    if value is None:
        what = f"UNREADABLE: {message.problem}; {remains}"
    elif isinstance(value, DeadLetter):
        key = "" if value.key is None else f" key {_text(value.key.decode(errors='replace'))}"
        place = f"{value.topic} {value.partition}:{value.offset}{key}"
        what = f"DeadLetter from {place}: {value.reason}; {remains}"
    else:
        what = f"{type(value).__name__} {_fields(value)}"
    key = "-" if message.key is None else _text(message.key)
    return plain(f"{when}  {message.partition}:{message.offset}  {key}  {what}")


def _remains(remains: "Remains | None") -> str:
    if remains is None:
        return "no value"
    if remains.type:
        return f"it reads as {remains.type} {_text(remains.fields)}"
    whole, most = (remains.hex, 2 * _SHOWN_BYTES) if remains.hex else (remains.text, _SHOWN_TEXT)
    begin = (whole or "")[:most]
    shown = f"hex {begin}" if remains.hex else f"text {begin!r}"
    return f"{remains.size:,} bytes, as {shown}{'' if begin == whole else '...'}"


def _fields(value: msgspec.Struct) -> str:
    """Those at their default are left out."""
    defaults = value.__struct_defaults__
    names = value.__struct_fields__
    usual = dict(zip(names[len(names) - len(defaults) :], defaults, strict=True))
    return " ".join(
        f"{name}={_text(field)}"
        for name in names
        if (field := getattr(value, name)) not in (usual.get(name, msgspec.NODEFAULT), [], {})
    )


def _text(value: object) -> str:
    match value:
        case msgspec.Struct():
            return f"{type(value).__name__}({_fields(value)})"
        case Enum():
            return str(value.value)
        case str():
            return value if re.fullmatch(r"[\w./:@+-]+", value) else repr(value)
        case bytes():
            return value[:_SHOWN_BYTES].hex() + ("..." if len(value) > _SHOWN_BYTES else "") or "''"
        case list() | tuple():
            return f"[{', '.join(map(_text, value))}]"
        case dict():
            return f"{{{', '.join(f'{_text(k)}: {_text(v)}' for k, v in value.items())}}}"
    return "null" if value is None else str(value).lower()
