"""Lists of whole numbers and ranges, such as `1,3,5-9:2`."""

import re
from itertools import groupby

from gangline.formats import fields as f
from gangline.model.jobs import Indexes
from gangline.model.validation.jobs import LAST_EXIT_CODE

_RANGE = re.compile(r"(\d{1,18})(?:\s*-\s*(\d{1,18})(?:\s*:\s*(\d{1,18}))?)?")


def ranges(value: object) -> list[Indexes]:
    found = []
    for part in (part.strip() for item in f.words(value) for part in item.split(",")):
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(f"{part[:40]!r} is not a number or a range such as 0-99 or 1-9:2")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or not step:
            raise ValueError(f"{part} must count upwards")
        found.append(Indexes(first, last, step))
    return found


def range_text(each: Indexes) -> str:
    if each.step != 1:
        return f"{each.first}-{each.last}:{each.step}"
    return str(each.first) if each.first == each.last else f"{each.first}-{each.last}"


def exit_codes(value: object) -> list[int]:
    found = ranges(value)
    if any(each.last > LAST_EXIT_CODE for each in found):
        raise ValueError(f"exit codes are from 0 to {LAST_EXIT_CODE}")
    return list(dict.fromkeys(code for each in dict.fromkeys(found) for code in each.numbers))


def exit_codes_document(codes: list[int]) -> list[str]:
    runs = [list(run) for _, run in groupby(enumerate(codes), lambda pair: pair[1] - pair[0])]
    return [range_text(Indexes(run[0][1], run[-1][1])) for run in runs]
