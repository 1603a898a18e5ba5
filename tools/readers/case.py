"""One row of the benchmark."""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import yaml


class Case(NamedTuple):
    name: str
    unit: str
    large: int
    most: int  # about as many as the limits allow
    suffix: str
    make: Callable[[Random, int], str]  # the text of a file of so many units
    read: Callable[[Path], object]
    prepare: Callable[[Path], Path] = Path  # untimed: from that file to the one that is read


def as_yaml(*documents):
    # Through JSON, so that nothing is written as an alias.
    return yaml.dump_all(json.loads(json.dumps(documents)), Dumper=yaml.CSafeDumper)


def as_lines(records):
    return "\n".join(map(json.dumps, records))


def amounts(**given):
    """As Hippo lists resources."""
    return [{"name": name, "amount": amount} for name, amount in given.items()]
