"""Lists of nodes as people write them: `gpu[01-64]`, `r[1-2]n[1,3-5],login1`."""

import re
from collections.abc import Iterable
from itertools import product
from math import prod

from gangline.model import limits

MOST_NODES = 100_000
_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+|[\[\]]")
_SPAN = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")


def expand_nodes(*lists: str, most: int = MOST_NODES) -> list[str]:
    """Every name, once, in the order written. Commas or spaces part the items of a list."""
    names: list[str] = []
    for text in lists:
        for item in _ITEM.findall(text):
            if item in ("[", "]"):
                raise ValueError(f"the brackets in {_quoted(text)} do not pair up")
            names += _expand(item, most - len(names), most)
    if not names:
        raise ValueError("names no node")
    return list(dict.fromkeys(names))


def fold_nodes(names: Iterable[str]) -> str:
    """The reverse of `expand_nodes`, in natural order. Only a name's last number is folded."""
    families: dict[tuple[str, str | None], list[str]] = {}
    for name in sorted(set(names), key=natural):
        if match := _LAST_NUMBER.fullmatch(name):
            families.setdefault((match[1], match[3]), []).append(match[2])
        else:
            families[name, None] = [""]
    return ",".join(
        head + (numbers[0] if len(numbers) == 1 else f"[{_spans(numbers)}]") + (tail or "")
        for (head, tail), numbers in families.items()
    )


def natural(name: str) -> list[str]:
    """A sort key that puts node-2 before node-10."""
    return [*(p.zfill(20) if p.isdigit() else p for p in re.split(r"(\d+)", name)), name]


def _expand(item: str, room: int, most: int) -> list[str]:
    pieces = re.split(r"[\[\]]", item)
    groups = [[_span(span, item) for span in piece.split(",")] for piece in pieces[1::2]]
    longest = sum(map(len, pieces[::2])) + sum(
        max(max(width, len(str(numbers[-1]))) for numbers, width in group) for group in groups
    )
    if longest > limits.NAME_LENGTH:
        raise ValueError(f"{_quoted(item)} gives a name of over {limits.NAME_LENGTH} characters")
    if prod(sum(len(numbers) for numbers, _ in group) for group in groups) > room:
        raise ValueError(f"names more than {most:,} nodes")
    choices = [[piece] for piece in pieces]
    choices[1::2] = [
        [str(n).zfill(width) for numbers, width in group for n in numbers] for group in groups
    ]
    return ["".join(parts) for parts in product(*choices)]


def _span(text: str, item: str) -> tuple[range, int]:
    """The numbers, and the width to which the first of them is padded."""
    if not (match := _SPAN.fullmatch(text)):
        raise ValueError(f"in {_quoted(item)}, {_quoted(text)} is no number or range, such as 1-8")
    first, last = match[1], match[2] or match[1]
    if int(last) < int(first):
        raise ValueError(f"in {_quoted(item)}, the range {first}-{last} runs backwards")
    if last != str(int(last)).zfill(len(first)):
        raise ValueError(f"in {_quoted(item)}, {first} and {last} are not padded alike")
    return range(int(first), int(last) + 1), len(first)


def _spans(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
