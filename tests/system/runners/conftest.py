"""Throwaway accounts, an image, and an agent's parts in a folder that the accounts can reach."""

import contextlib
import grp
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from gangline.agent.launching.order import Engine
from tests.agent.host import Host


def system(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="session")
def public():
    if os.getuid():
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(prefix="gangline-test-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def team(public):
    system("groupadd", name := f"glteam{secrets.token_hex(3)}")
    yield grp.getgrnam(name)
    system("groupdel", name)


@pytest.fixture(scope="session")
def users(public, team):
    """Two accounts of one group. Each has a 0700 home with a readable `project/diary` in it."""
    (public / "homes").mkdir()
    with contextlib.ExitStack() as undo:
        made = []
        for name in (f"gl{each}{secrets.token_hex(3)}" for each in "ab"):
            home = public / "homes" / name
            system("useradd", "-m", "-d", home, "-G", team.gr_name, name)
            undo.callback(system, "userdel", "--force", name)
            (home / "project").mkdir()
            (home / "project" / "diary").write_text(f"diary of {name}\n")
            system("chown", "-R", f"{name}:", home)
            home.chmod(0o700)
            made.append(pwd.getpwnam(name))
        yield made


@pytest.fixture
def host(public):
    folder = Path(tempfile.mkdtemp(dir=public))
    folder.chmod(0o755)
    (folder / "agent").mkdir(0o700)
    host = Host(folder)
    host.patience_s = 120
    yield host
    host.with_agent(lambda: host.node.abort_all("outlived its test", 0))


@pytest.fixture(scope="session")
def root_folder(public):
    """An image's files: a static busybox, and little else."""
    if not (busybox := shutil.which("busybox")):
        pytest.skip("needs busybox-static")
    for name in ("bin", "etc", "tmp", "proc", "sys", "dev"):
        (public / "image" / name).mkdir(parents=True)
    shutil.copy(busybox, tools := public / "image" / "bin")
    for name in set(system(busybox, "--list").split()) - {"busybox"}:
        (tools / name).symlink_to("busybox")
    return public / "image"


@pytest.fixture(scope="session")
def podman(root_folder):
    """The engine and an image. The flags suit a host with mixed cgroups and low limits."""
    if not (shutil.which("podman") and shutil.which("runc")):
        pytest.skip("needs podman and runc")
    system("tar", "-C", root_folder, "-cf", archive := root_folder.with_suffix(".tar"), ".")
    image = f"localhost/gangline-test-{secrets.token_hex(3)}"
    system("podman", "import", '--change=ENTRYPOINT ["/bin/echo", "entered"]', archive, image)
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    yield Engine(["podman", "--runtime=runc"], limits), image
    left = system("podman", "ps", "--all", "--quiet", f"--filter=ancestor={image}")
    system("podman", "--runtime=runc", "rmi", "--force", image)
    assert left == ""


@pytest.fixture(scope="session")
def apptainer(root_folder):
    if not (program := shutil.which("apptainer")):
        pytest.skip("needs apptainer on the PATH")
    system(program, "build", image := root_folder.with_suffix(".sif"), root_folder)
    return Engine([program]), str(image)


@pytest.fixture(params=["podman", "apptainer"])
def image(request, host):
    host.options.engine, image = request.getfixturevalue(request.param)
    return image
