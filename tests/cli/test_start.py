"""What the command line loads, and how it lists and completes its commands."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import gangline.cli
from gangline.cli import catalog
from tests.support.cluster import GANGLINE, Cluster

HEAVY = {"aiokafka", "asyncio", "cryptography", "fastavro", "faust", "httpx", "numpy", "psutil"}
HEAVY |= {"rich", "rocksdict", "starlette", "yaml", "gangline.core", "gangline.agent"}


def imported(home, *args):
    said = Cluster(home, PYTHONVERBOSE="1", GANGLINE_OWNER="").call(*args, status=None).stderr
    return {line.split("'")[1] for line in said.splitlines() if line.startswith("import '")}


def test_the_help_imports_no_command_and_no_library_but_typer(tmp_path):
    found = imported(tmp_path, "--help")
    ours = {name for name in found if name.startswith("gangline.")}
    assert ours == {"gangline.cli", "gangline.cli.main", "gangline.cli.catalog"}
    assert not found & (HEAVY | {"msgspec", "pydantic", "ssl"})


def test_listing_jobs_imports_nothing_heavy_and_no_other_command(tmp_path):
    found = imported(tmp_path, "jobs")
    assert "gangline.cli.jobs" in found
    assert not found & (HEAVY | {"gangline.cli.cluster", "gangline.cli.submit"})


def test_every_command_that_a_module_defines_is_in_the_help_and_loads(tmp_path):
    groups = {f"gangline.cli.{source}" for source, _ in catalog.COMMANDS.values()}
    for module in pkgutil.walk_packages(gangline.cli.__path__, "gangline.cli."):
        app = getattr(importlib.import_module(module.name), "app", None)
        if app and f"{module.name}:app" not in groups:
            assert set(typer.main.get_group(app).commands) <= set(catalog.COMMANDS)
    lines = Cluster(tmp_path).call("--help").stdout.splitlines()
    listed = [line.split()[0] for line in lines if line.startswith("  ")]
    assert all(catalog.load(name).help and name in listed for name in catalog.COMMANDS)
    assert max(map(len, lines)) <= 80


def test_a_misspelt_command_gets_the_nearest_one(tmp_path):
    assert "Did you mean 'cancel'" in Cluster(tmp_path).call("cancle", status=2).stderr


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("un", ["unhold", "uncordon"]),
        ("audit ver", ["verify"]),
        ("logs --fo", ["--follow"]),
        ("show tr", []),  # with no cluster
    ],
)
def test_bash_completes(tmp_path, line, offered):
    script = f"""
        eval "$({GANGLINE} completion bash)"; PATH={Path(sys.executable).parent}:$PATH
        COMP_WORDS=(gangline {line}); COMP_CWORD={len(line.split())}
        _gangline_completion gangline; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        ["bash", "-c", script], env=Cluster(tmp_path).env, capture_output=True, text=True
    )
    assert (done.stdout.split(), done.stderr) == (offered, "")


def test_help_works_as_a_word_too(tmp_path):
    call = Cluster(tmp_path).call
    assert call("help", "audit", "verify").stdout == call("audit", "verify", "-h").stdout
    assert call("help").stdout == call("--help").stdout
