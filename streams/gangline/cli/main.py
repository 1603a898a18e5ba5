"""The `gangline` command. Until it knows which command to run, it imports only Typer."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gangline import __version__
from gangline.cli import catalog

# A throwaway cluster takes none, and the others must work when the settings are broken.
_APPLY_NO_SETTINGS = ("demo", "down", "doctor", "settings", "completion")


class _Commands(TyperGroup):
    """`commands` holds only names and summaries, for the help, completion and suggestions."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in catalog.COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        if args[0] == "help" and not ctx.resilient_parsing:
            if not args[1:]:
                print(ctx.get_help())
                raise typer.Exit
            args = [*args[1:], "--help"]
        name, _, rest = super().resolve_command(ctx, args)
        if name and name not in _APPLY_NO_SETTINGS:
            from gangline.cli.settings import apply_settings

            defaults = apply_settings()
            # The help would print them, and one may be a secret.
            ctx.default_map = None if {*rest} & {*ctx.help_option_names} else defaults
        return name, name and catalog.load(name), rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, catalog.COMMANDS)) + 2
        for task, commands in catalog.TASKS.items():
            with formatter.section(task):
                for name, (_, summary) in commands.items():
                    formatter.write(f"  {name:{width}}{summary}\n")


app = typer.Typer(
    cls=_Commands,
    help="Keep distributed training jobs running on clusters whose accelerators fail.",
    epilog="`gangline COMMAND --help` has its options.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gangline {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports and long answers make many objects and no garbage, so collections would find nothing.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if "_GANGLINE_COMPLETE" in os.environ:
        typer.completion.completion_init()  # type: ignore[attr-defined]
    try:
        app(prog_name="gangline")
    except BrokenPipeError:
        os._exit(1)  # the reader has gone, as with `| head`
    except Exception as error:
        from gangline.cli.output import complain
        from gangline.model.base import Refused

        if not isinstance(error, Refused):
            raise
        if "_GANGLINE_COMPLETE" not in os.environ:
            complain(error.problems, as_json="--json" in sys.argv)
        sys.exit(1)
