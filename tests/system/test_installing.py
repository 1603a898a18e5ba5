"""Install as a user would, far from the checkout, and run the demo. Needs a package index."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.pages import ROOT

pytestmark = [
    pytest.mark.system,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
    pytest.mark.skipif(not shutil.which("java"), reason="needs Java"),
]


def run(folder, *command):
    ours = ("GANGLINE_", "PYTHON", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env["PATH"] = ":".join(each for each in env["PATH"].split(":") if str(ROOT) not in each)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_run_the_demo(folder, requirement):
    run(folder, sys.executable, "-m", "venv", "env")
    run(folder, "env/bin/pip", "install", "--quiet", requirement)
    where = run(folder, "env/bin/python", "-c", "import gangline; print(gangline.__file__)")
    assert where.startswith(str(folder))
    result = json.loads(run(folder, "env/bin/gangline", "demo", "--json"))
    assert (result["retries_used"], result["resumed_at_step"] >= 100) == (0, True)


def test_a_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", ROOT)
    (wheel,) = tmp_path.glob("gangline-*.whl")
    tracked = run(ROOT, "git", "ls-files", "streams", "schemas").splitlines()
    wanted = {
        name.removeprefix("streams/") if name.startswith("streams/") else f"gangline/{name}"
        for name in tracked
    }
    assert {
        "gangline/console/index.html",
        "gangline/schemas/heartbeat.avsc",
        "gangline/formats/sbatch/runtime/srun.sh",
    } < wanted
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
    install_and_run_the_demo(tmp_path, wheel)


def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    commit = run(ROOT, "git", "rev-parse", "HEAD").strip()
    install_and_run_the_demo(tmp_path, f"git+{ROOT.as_uri()}@{commit}")


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_readme_s_first_commands_work_in_a_fresh_clone(tmp_path):
    run(tmp_path, "git", "clone", "--quiet", ROOT, ".")
    script = "make demo && source .venv/bin/activate && gangline --version"
    assert run(tmp_path, "bash", "-c", script).splitlines()[-1].startswith("gangline ")
