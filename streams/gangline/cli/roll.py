"""`drain --run`: read its options, attend to signals, and say how it ended."""

import contextlib
import shlex
import shutil
import signal
import time

import typer

from gangline.cli.output import note, plain, show
from gangline.client import Json
from gangline.local.home import Home
from gangline.local.roll.record import Stage
from gangline.local.roll.roll import Plan, Roll
from gangline.model.base import Refused
from gangline.model.node_ranges import fold_nodes
from gangline.model.units import parse_duration

POLL_S = 0.25
_SHELL_WORDS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}
_LEFT_AT = {
    Stage.DRAINING: "it awaits the command",
    Stage.RUNNING: "its command was cut short, and will be run again",
    Stage.RETURNING: "its command succeeded, and its health is still to be seen",
}


def roll_through(
    names: list[str],
    command: str,
    most_out: int,
    reason: str,
    times: dict[str, str],
    reboot: bool,
    resume: bool | None,
    as_json: bool,
) -> None:
    deadline, settle, timeout = (_seconds(*each) for each in times.items())
    plan = Plan(names, _words(command), most_out, reason, deadline, settle, timeout, reboot)
    home = Home()
    with home.lock("roll", f"another `drain --run` is under way in {home.path}"):
        roll = Roll(plan, home.client(), home.folder("roll"), _tell, resume)
        _attend(roll)
    out = roll.record.out
    result = {
        "done": roll.record.done,
        "drained": {name: _LEFT_AT.get(each.stage, each.problem) for name, each in out.items()},
        "skipped": roll.skipped,
        "not_begun": [name for name in names if name in roll.waiting and name not in out],
    }
    show(result, as_json, _outcome)
    if out or roll.waiting:
        note("The roll is unfinished. Run the same command again to go on with it.")
    if out or roll.waiting or roll.skipped:
        raise typer.Exit(1)


def _attend(roll: Roll) -> None:
    signals: list[int] = []

    def interrupted(number: int, _frame: object) -> None:
        roll.stopping = True
        signals.append(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupted)
    told = False
    try:
        while roll.advance(time.monotonic()):
            if signals[1:] and signals[-1] != signal.SIGHUP:
                roll.end_commands()
                return
            if signals and not told:
                _tell("stopping once the nodes in hand are done; interrupt again to stop at once")
                told = True
            time.sleep(POLL_S)
    except Refused as refusal:
        _tell(f"cannot go on: {refusal}")


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        note(f"{time.strftime('%H:%M:%S')} {text}")


def _outcome(result: Json) -> str:
    lines = [f"done: {fold_nodes(result['done']) or 'none'}"]
    lines += [f"left drained: {name}: {why}" for name, why in result["drained"].items()]
    lines += [f"skipped: {name}: {why}" for name, why in result["skipped"].items()]
    if result["not_begun"]:
        lines.append(f"not begun: {fold_nodes(result['not_begun'])}")
    return "\n".join(map(plain, lines))


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise typer.BadParameter(str(error).lower(), param_hint="--run") from None
    if operators := _SHELL_WORDS.intersection(words):
        advice = f"no shell reads it, so `{min(operators)}` needs one: sh -c '...'"
        raise typer.BadParameter(advice, param_hint="--run")
    if not words or not ("{node}" in words[0] or shutil.which(words[0])):
        raise typer.BadParameter(f"{''.join(words[:1])!r} is no program here", param_hint="--run")
    return words


def _seconds(option: str, text: str) -> float:
    try:
        return parse_duration(text) / 1000
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None
