import os

import pytest

pytest.register_assert_rewrite("tests.support")
# A broker that lives for a minute would spend most of its CPU in the optimising compiler.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


def pytest_collection_modifyitems(items):
    """The longest files first, so that no worker is left with one at the end."""
    longest = ("test_survival.py", "test_starting.py")
    items.sort(key=lambda item: item.path.name not in longest)
