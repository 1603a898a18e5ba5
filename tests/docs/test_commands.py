"""Every command of the README and the tutorial, typed into bash in order.

A `yaml` block is saved under the name that the prose before it gives, and each line of a `text`
block must be in the output of the commands just before it.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import GANGLINE, Cluster
from tests.support.pages import BLOCK, ROOT

pytestmark = pytest.mark.kafka
# The first is what runs this test; tests/system/test_installing.py runs the others.
INSTALLING = ("make test", "make demo", "source .venv/bin/activate")


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_every_command_works_as_written(tmp_path, page):
    folder, text, output, ran = tmp_path / "work", (ROOT / page).read_text(), "", []
    shutil.copytree(ROOT / "examples", folder / "examples")
    cluster = Cluster(tmp_path / "home", PATH=f"{Path(GANGLINE).parent}:{os.environ['PATH']}")
    del cluster.env["GANGLINE_OWNER"]

    def run(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=cluster.env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        ran.append(command)
        return done.stdout

    try:
        for block in BLOCK.finditer(text):
            language, lines = block[1], block[2].splitlines()
            if language == "yaml":
                name = re.findall(r"Save this as `(.+?)`", text[: block.start()])[-1]
                (folder / name).write_text(block[2])
            elif language == "text":
                assert [line for line in lines if line not in output] == [], output
            else:
                assert language == "sh"
                output = "".join(run(line) for line in lines if not line.startswith(INSTALLING))
        assert "gangline down" in ran
        assert cluster.processes() == []
    finally:
        cluster.call("down")
