"""Small changes to good input, which reach further into a parser than random bytes do."""

import copy
import re

WORDS = [
    *["", " ", "0", "-0", "-1", "1", "2", "3", "8", "0.5", "1e9", "1e400", "1e-400", "nan", "inf"],
    *["-inf", "65536", "20001", str(2**31), str(2**63), str(-(2**63) - 1), "9" * 30, "9" * 5000],
    *[
        "0x10",
        "1_0",
        "²",
        "٣",
        "①",
        "ß",
        "İ",
        "é" * 300,
        "\0",
        "\n",
        "\r",
        "\u2028",
        "\ufeff",
        "💥",
    ],
    *["true", "null", "none", "50%", "1Gi", "9" * 20 + "Pi", "100m", "0s", "1h", "9" * 20 + "w"],
    *["1-2", "2-1", "1-9%0", "0-9:0", "n[1-3]", "n[0-999999999999999999]", "[", "]", "{", "}"],
    *["(", "*", "&", "|", ",", ";", ":", "=", "'", '"', "\\", "$", "$(", "${", "%", "%j", "#"],
    *["/", "..", "a/b", "a.b", "http://[", "http://xn--", "now", "friday 25:00", "1:2:3", "-"],
    *["0001-01-01", "9999-12-31 23:59:59", "2027-02-30", "2027-03-28 02:30", "1969-12-31T00:00Z"],
]
VALUES = [*WORDS, *[None, True, 0, -1, 1.5, 1e308, 2**64, [], {}, [[]], [{}], [None], {"": ""}] * 3]
_TOKEN = re.compile(r"\w+|\W")


def changed_text(rng, text, others=()):
    tokens = _TOKEN.findall(text) or [""]
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(tokens))
        match rng.randrange(8):
            case 0:
                tokens[place] = ""
            case 1:
                tokens[place] += rng.choice(WORDS)
            case 2:
                tokens[place] += rng.choice(rng.choice(others or [text]).splitlines(True) or [""])
            case 3:
                del tokens[place + 1 :]
            case _:
                numbers = [n for n, token in enumerate(tokens) if token[:1].isdigit()]
                tokens[rng.choice([place, *numbers])] = rng.choice(WORDS)
    return "".join(tokens)


def changed_document(rng, document, others=()):
    top = [copy.deepcopy(document)]
    for _ in range(rng.randint(1, 3)):
        parent, key = rng.choice(list(_places(top)))
        value = parent[key]
        donor, name = rng.choice(list(_places([rng.choice(others or [document])])))
        match rng.randrange(8):
            case 0 if parent is not top:
                del parent[key]
            case 1 | 2 if isinstance(parent, dict):
                parent[str(name)] = copy.deepcopy(donor[name])
            case 3 if isinstance(parent, dict):
                parent[rng.choice(WORDS)] = parent.pop(key)
            case 4 if isinstance(value, str):
                parent[key] = changed_text(rng, value)
            case 5:
                parent[key] = [value, copy.deepcopy(value)]
            case _:
                parent[key] = copy.deepcopy(rng.choice(VALUES))
    return top[0]


def _places(value):
    if isinstance(value, (list, dict)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
