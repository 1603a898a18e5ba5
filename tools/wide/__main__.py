"""python -m tools.wide [--nodes SMALL LARGE] [--keep FOLDER] [--only KIND ...]

Each timing goes to standard error as it is taken, and a summary in Markdown to standard output.
"""

import argparse
import compileall
import logging
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import gangline
from gangline.local.home import Home
from gangline.local.plan import UpOptions
from gangline.local.supervisor import running_cluster
from tools.wide import commands, pages, routes
from tools.wide.filling import fill
from tools.wide.timing import Stopwatch

USUAL = (routes.KIND, pages.KIND, commands.KIND)
KINDS = (*USUAL, commands.REPLAY)
SLOWEST = 4


def measure(folder, nodes, kinds):
    """Returns the timings, and the names of all that was timed."""
    home, covered = Home(folder / f"home-{nodes}"), set()
    filled = home.path / "filled"
    if home.path.exists() and not filled.exists():
        sys.exit(f"{home.path} was not filled to the end; remove it")
    # So that a kept cluster too reads its journal for the first report and the first chart.
    for folder_of_api in home.path.glob("api/*"):
        (folder_of_api / "usage.sqlite").unlink(missing_ok=True)
        shutil.rmtree(folder_of_api / "history", ignore_errors=True)
    with (
        running_cluster(home, UpOptions(brokers="", nodes=0)),
        tempfile.TemporaryDirectory() as work,
    ):
        if not filled.exists():
            began = time.monotonic()
            fill(home, nodes)
            filled.touch()
            print(f"{nodes:,} nodes filled in {time.monotonic() - began:.0f} s", file=sys.stderr)
        client = home.client()
        watch = Stopwatch(client.url)
        if routes.KIND in kinds:
            covered |= routes.time_routes(client, watch)
        if pages.KIND in kinds:
            covered |= pages.time_pages(client, watch)
        if commands.KIND in kinds:
            covered |= commands.time_commands(home, watch, Path(work))
        if commands.REPLAY in kinds:
            covered |= commands.time_replays(home, watch, Path(work))
    return watch.timings, covered


def summary(sizes, runs):
    """For each kind, the median and those that are slowest on the largest cluster."""
    yield f"| Seconds | {' | '.join(f'{n:,} nodes' for n in sizes)} | Others waited |"
    yield "|---" * (len(sizes) + 2) + "|"
    for kind in KINDS:
        tables = [{each.label: each for each in run if each.kind == kind} for run in runs]
        if not (largest := list(tables[-1].values())):
            continue
        medians = [statistics.median(each.seconds for each in table.values()) for table in tables]
        stall = statistics.median(each.stall for each in largest)
        yield _row(f"**Median of {len(largest)} {kind}s**", *medians, stall)
        for each in sorted(largest, key=lambda each: -each.seconds)[:SLOWEST]:
            yield _row(f"`{each.label}`", *(one[each.label].seconds for one in tables), each.stall)
    if worst := max(runs[-1], key=lambda each: each.stall, default=None):
        yield f"\nOthers waited longest, {worst.stall:.2f} s, during `{worst.label}`."


def _row(label, *seconds):
    return f"| {label} | {' | '.join(f'{each:.3f}' for each in seconds)} |"


def omissions(covered):
    """What is left out for a reason, and then anything that this benchmark does not know of."""
    missing = (routes.every_route() | commands.every_command() | pages.every_page()) - covered
    for reasons in (routes.LEFT_OUT, commands.LEFT_OUT, pages.LEFT_OUT):
        for reason, names in reasons.items():
            if names := [name for name in names if name in missing]:
                missing -= set(names)
                yield f"- {reason}: {', '.join(f'`{name}`' for name in names)}"
    if missing:
        yield f"- with no reason: {', '.join(f'`{name}`' for name in sorted(missing))}"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 20_000], help="100 or more")
    parser.add_argument("--keep", type=Path, help="fill the clusters here, or use those that are")
    parser.add_argument("--only", nargs="*", choices=KINDS, default=USUAL)
    asked = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.ERROR)
    compileall.compile_dir(gangline.__path__[0], quiet=1)  # as an installation does
    with tempfile.TemporaryDirectory(prefix="gangline-wide-") as scratch:
        results = [measure(asked.keep or Path(scratch), each, asked.only) for each in asked.nodes]
    runs = [timings for timings, _ in results]
    print(*summary(asked.nodes, runs), sep="\n")
    if set(asked.only) >= set(USUAL):
        print("\nNot timed:\n", *omissions(results[-1][1]), sep="\n")
    if failures := [each for run in runs for each in run if each.problem]:
        sys.exit("\n".join(f"{each.label} failed: {each.problem}" for each in failures))


if __name__ == "__main__":
    main()
