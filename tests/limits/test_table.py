import re
from importlib import import_module
from pathlib import Path

from gangline.model import limits
from gangline.model.units import parse_amount, parse_duration

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
ROWS = re.findall(r"\| ([^|]+) \| `([\w.]+)` \|$", PAGE.read_text(), re.MULTILINE)


def test_every_figure_is_its_constants():
    for figure, constant in ROWS:
        module, _, name = constant.rpartition(".")
        parse = parse_duration if name.endswith("_MS") else parse_amount
        value = getattr(import_module(f"gangline.{module}") if module else limits, name)
        assert parse(figure.replace(",", "")) == value, constant


def test_every_limit_is_stated():
    assert set(filter(str.isupper, vars(limits))) - {name for _, name in ROWS} == {"AMPLE"}
