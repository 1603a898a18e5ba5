"""Turn a trace's names into ones that the core accepts."""

import re
import unicodedata
import zlib
from collections import Counter
from functools import lru_cache

from gangline.model import limits

_FORBIDDEN = re.compile(r"[^A-Za-z0-9._-]+")
_ALREADY_SAFE = re.compile(r"[A-Za-z][A-Za-z0-9._-]*(?<!-)")
# Leaves room for a prefix, a checksum and the number that tells equal names apart.
_KEPT_LENGTH = limits.NAME_LENGTH - 32


def safe_name(text: str, kind: str) -> str:
    """`kind` goes before a name that starts with no letter, which could be taken for an id."""
    if len(text) <= _KEPT_LENGTH and _ALREADY_SAFE.fullmatch(text):
        return text
    text = unicodedata.normalize("NFKC", text)
    name = _FORBIDDEN.sub("-", text[:_KEPT_LENGTH]).strip("-")
    if not text.isascii() or len(text) > _KEPT_LENGTH:
        # Little may be left of such a name, and the checksum keeps it apart from others.
        checksum = zlib.crc32(text.encode(errors="replace"))
        name = f"{name or kind}-{checksum:08x}"
    if name[:1].isalpha():
        return name
    return f"{kind}-{name}" if name else kind


@lru_cache(maxsize=4096)
def queue_name(text: str | None) -> str:
    return safe_name(text, "queue") if text else "default"


@lru_cache(maxsize=4096)
def user_name(text: str | None) -> str:
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text or "")))
    return printable[: limits.NAME_LENGTH] or "default"


def numbered_apart(names: list[str]) -> list[str]:
    """The same list, with `-1`, `-2` and so on after each name that is in it more than once."""
    uses = Counter(names)
    if len(uses) == len(names):
        return names
    last_number: Counter[str] = Counter()
    unique = []
    for name in names:
        chosen = name
        while uses[name] > 1 and chosen in uses:
            last_number[name] += 1
            chosen = f"{name}-{last_number[name]}"
        unique.append(chosen)
    return unique
