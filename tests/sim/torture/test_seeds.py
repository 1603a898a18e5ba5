import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from gangline.cli.main import app
from gangline.core import evolve
from gangline.sim.torture.trial import Trial

BATCH = 25


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_no_seed_breaks_a_guarantee(first):
    """To see why one does: `gangline torture SEED --trace`."""
    trials = (Trial(seed).run() for seed in range(first, first + BATCH))
    assert {trial.seed: trial.violation for trial in trials if trial.violation} == {}


def test_a_seed_gives_the_same_trace_in_any_process():
    def trace(hash_seed):
        command = [sys.executable, "-m", "gangline", "torture", "2", "--trace"]
        return subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": hash_seed})

    assert (first := trace("1")) == trace("2")
    assert b"placed on" in first and first.endswith(b"0 violations\n")


def test_a_violation_names_its_seed_and_fails_the_command(monkeypatch):
    monkeypatch.setattr(evolve, "ANSWER_MEMORY_MS", 0)
    result = CliRunner().invoke(app, ["torture", "0-7", "--json"])
    first = json.loads(result.stdout)["violations"][0]
    assert result.exit_code == 1
    assert first["what"] in CliRunner().invoke(app, ["torture", str(first["seed"])]).stdout


@pytest.mark.parametrize("given", [["x"], ["9-3"], ["1-2", "--trace"]])
def test_wrong_usage_is_refused(given):
    assert CliRunner().invoke(app, ["torture", *given]).exit_code == 2
