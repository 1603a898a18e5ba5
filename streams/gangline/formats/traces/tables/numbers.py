"""Numbers in cells. Each parser raises ValueError with a cause fit to show."""

import math
import re

from gangline.formats.traces.source import quoted

_LARGEST = 2**53
_GROUP = r"[1-9]\d{0,2}(?:[%s '\u00a0\u202f]\d{3})+"
# Decimal mark -> the numbers that can be read with it.
_WRITTEN_WITH = {
    ".": re.compile(rf"-?(?:\d+|{_GROUP % ','})(?:\.\d+)?"),
    ",": re.compile(rf"-?(?:\d+|{_GROUP % '.'})(?:,\d+)?"),
}
_SEPARATOR = re.compile(r"[,'\u00a0\u202f]|\d \d{3}")


class Ambiguous(ValueError):
    """A column can be read in two ways, and the cell `text` shows it."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(f"{quoted(text)} {cause}")
        self.text = text


def parse_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a number") from None
    if not math.isfinite(number) or abs(number) > _LARGEST:
        raise ValueError(f"{quoted(text)} is out of range")
    return number


def parse_amount(text: str) -> float:
    if (number := parse_number(text)) < 0:
        raise ValueError(f"{quoted(text)} must not be negative")
    return number


def parse_integer(text: str) -> int:
    if not (number := parse_number(text)).is_integer():
        raise ValueError(f"{quoted(text)} is not a whole number")
    return int(number)


def parse_count(text: str) -> int:
    parse_amount(text)
    return parse_integer(text)


def with_plain_numbers(cells: list[str], delimiter: str) -> list[str]:
    """The column with decimal points and no thousands separators. Other text is left alone.

    `1,234` is read as the column's other numbers show. So is `1.234` between semicolons, since
    spreadsheets save those where the comma is the decimal mark.
    """
    if delimiter != ";" and not _SEPARATOR.search("\n".join(cells)):
        return cells
    marks = {
        text: [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(text)]
        for text in dict.fromkeys(cells)
        if not text.isdigit()
    }
    proven = {possible[0] for possible in marks.values() if len(possible) == 1}
    plain = {}
    for text, possible in marks.items():
        readings = {_plain(text, mark) for mark in proven.intersection(possible) or possible}
        if len(readings) > 1:
            fix = "save the column without thousands separators, or with another count of decimals"
            raise Ambiguous(text, f"may hold a decimal mark or a thousands separator; {fix}")
        if readings:
            plain[text] = readings.pop()
    return [plain.get(text, text) for text in cells]


def _plain(text: str, decimal_mark: str) -> str:
    whole, mark, fraction = text.partition(decimal_mark)
    return re.sub(r"[^\d-]", "", whole) + ("." + fraction if mark else "")
