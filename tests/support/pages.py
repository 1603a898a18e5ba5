"""The README and the docs, as tests read them."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
