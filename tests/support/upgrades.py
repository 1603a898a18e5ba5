"""A second release of the package, and an agent that outlives its head node."""

import contextlib
import re
import shutil
from pathlib import Path

from tests.support.cluster import eventually

PACKAGE = Path(__file__).parents[2] / "streams" / "gangline"


def later_release(folder, *changes):
    """The variables under which `gangline` is a copy. A change is a glob, a pattern and a text."""
    shutil.copytree(PACKAGE, folder / "gangline", ignore=shutil.ignore_patterns("__pycache__"))
    for files, pattern, text in [
        ("__init__.py", r'__version__ = ".*?"', '__version__ = "99"'),
        *changes,
    ]:
        made = 0
        for file in (folder / "gangline").glob(files):
            source, count = re.subn(pattern, text, file.read_text(), flags=re.DOTALL)
            file.write_text(source)
            made += count
        assert made, pattern
    return {"PYTHONPATH": str(folder)}


@contextlib.contextmanager
def agent_beside(head, home, **variables):
    host = head.neighbour(home)
    home.mkdir(exist_ok=True)
    secret = shutil.copy(host.env["GANGLINE_SASL_PASSWORD_FILE"], home)
    host.env |= {"GANGLINE_SASL_PASSWORD_FILE": secret} | variables
    with host.background("agent", "--name=gpu", "--devices=4") as agent:
        eventually(lambda: head.node("gpu")["state"])
        yield agent


def pid_of(cluster, name):
    """Starts a job that runs for some minutes."""
    cluster.start(name, "echo $$; exec sleep 240")
    cluster.reach(name, "running")
    return int(eventually(lambda: cluster.call("logs", name).stdout))
