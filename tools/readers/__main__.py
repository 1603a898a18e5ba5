"""CPU time of every file reader, `simulate` and `audit`, on a small input and a very large one.

    python -m tools.readers [WORD...] [--scale 10]

Growth is the large input's time over that of one a tenth its size. Words choose rows by name.
"""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tools.readers import documents, histories, traces

CASES = [*documents.CASES, *traces.CASES, *histories.CASES]
SMALL = 10
MOST_GROWTH = 12
# A quicker reading is repeated for this long, and its median counts.
REPEAT_FOR_S = 0.25


def written(case, count, folder):
    path = folder / f"{case.make.__name__}-{count}{case.suffix}"
    if not path.exists():
        path.write_text(case.make(random.Random(count), count))
    return case.prepare(path)


def cpu_seconds(read, path):
    times = []
    while sum(times) < REPEAT_FOR_S:
        began = time.process_time()
        result = read(path)
        times.append(time.process_time() - began)
        del result  # a command exits without freeing it
    return statistics.median(times)


def row(case, scale, folder):
    large = max(min(round(case.large * scale), case.most), 10 * SMALL)
    paths = [written(case, count, folder) for count in (SMALL, large // 10, large)]
    case.read(paths[0])  # for its imports
    small_s, tenth_s, large_s = (cpu_seconds(case.read, path) for path in paths)
    growth = f"{large_s / tenth_s:.1f}"
    return [
        case.name,
        f"{1000 * small_s:,.1f} ms",
        f"{large:,} {case.unit}, {paths[-1].stat().st_size / 2**20:.2f} MiB",
        f"{large_s:.2f} s",
        f"**{growth}**" if large_s > MOST_GROWTH * tenth_s else growth,
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the large inputs, up to their limits"
    )
    args = parser.parse_args()
    print(f"| Input | {SMALL} items | Large | Its time | Growth |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if not args.words or any(word.lower() in case.name.lower() for word in args.words):
                # A process each, so that none meets another's heap.
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                    cells = pool.submit(row, case, args.scale, Path(folder)).result()
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
