"""Two real accounts, whose jobs try each other's files."""

import os
from pathlib import Path

import pytest

from gangline.model.commands import Stop
from gangline.model.programs import Container, Mount
from tests.agent.host import LAUNCH

pytestmark = pytest.mark.system


@pytest.fixture(params=[0, 1])
def pair(request, users):
    """One user, the other's project folder, and a link to that in the first one's home."""
    user, other = users[request.param], users[1 - request.param]
    theirs, link = Path(other.pw_dir, "project"), Path(user.pw_dir, "link")
    link.unlink(missing_ok=True)
    link.symlink_to(theirs)
    yield user, theirs, link
    assert [file.name for file in theirs.iterdir()] == ["diary"]
    assert (theirs / "diary").read_text() == f"diary of {other.pw_name}\n"


def test_a_job_has_its_users_groups_and_home(host, pair, team):
    user, _, _ = pair
    script = "id -un; id -Gn; cat ~/project/diary; echo end >> /dev/stdout"
    log = Path(user.pw_dir, "logs", "a.log")
    assert host.run(script, user=user.pw_name, output=str(log)).exit_code == 0
    name = user.pw_name
    assert log.read_text() == f"{name}\n{name} {team.gr_name}\ndiary of {name}\nend\n"
    assert {log.stat().st_uid, log.parent.stat().st_uid} == {user.pw_uid}


def test_a_process_cannot_reach_the_others_home(host, pair):
    user, theirs, link = pair
    (secrets := Path(user.pw_dir, ".config/gangline/secrets")).mkdir(parents=True, exist_ok=True)
    for folder in (secrets, *secrets.parents[:2]):
        os.chown(folder, user.pw_uid, user.pw_gid)
    (secrets / "STOLEN").symlink_to(theirs / "diary")
    (host.folder / "AGENTS_OWN").write_text("hush")
    for job in [
        {"script": f"cat {theirs}/diary"},
        {"script": "echo $STOLEN", "secrets": ["STOLEN"]},
        *({"script": "cat diary", "workdir": str(way)} for way in (theirs, link)),
        *({"script": "echo x", "output": f"{way}/diary"} for way in (theirs, link)),
        {"script": "echo x", "output": f"{link}/new/log"},
        {"script": f"cat {host.folder}/agent/launches/*/launch.json /proc/$PPID/environ"},
    ]:
        host.again()
        assert host.run(user=user.pw_name, **job).exit_code
        assert "Permission denied" in host.output and "diary of" not in host.output
    host.again()
    assert "is not set" in host.run("true", user=user.pw_name, secrets=["AGENTS_OWN"]).message


def test_nor_can_a_container(host, image, pair):
    user, theirs, link = pair
    homes = Mount(str(theirs.parent.parent), "/homes")
    within = f"/homes/{theirs.parent.name}/project"
    for mounts, workdir, script in [
        ([Mount(str(theirs), "/x")], "", "cat /x/diary"),
        ([Mount(str(theirs.parent), "/x")], "", "cat /x/project/diary"),
        ([Mount(str(link), "/x")], "", "cat /x/diary"),
        ([Mount(f"{link}/diary", "/x")], "", "cat /x"),
        ([homes], "", f"cat {within}/diary"),
        ([homes], within, "cat diary"),
        ([homes], f"/proc/self/root{within}", "cat diary"),
        ([homes, Mount("", f"{within}/new")], "", "false"),
    ]:
        host.again()
        job = {"container": Container(image, mounts), "workdir": workdir}
        assert host.run(script, user=user.pw_name, **job).exit_code
        assert "diary of" not in host.output
    host.again()
    own = {"container": Container(image, [homes]), "workdir": f"/homes/{user.pw_name}/project"}
    assert host.run("cat diary", user=user.pw_name, **own).exit_code == 0


def test_nor_can_an_image_file_be_borrowed(host, apptainer, users):
    host.options.engine, image = apptainer
    os.link(image, private := Path(users[1].pw_dir, "private.sif"))
    job = {"container": Container(str(private)), "workdir": "", "user": users[0].pw_name}
    assert host.run("echo ran", **job).exit_code
    assert "permission denied" in host.output


def test_a_replica_cannot_steer_what_the_agent_writes_for_it(host, pair):
    user, theirs, _ = pair

    async def act():
        script = f"touch info/x; mv info old; ln -s {theirs} info; echo up; sleep 60"
        await host.launch(script, user=user.pw_name, workdir="")
        assert await host.enter("id -un > /dev/stdout") == (0, f"{user.pw_name}\n")
        host.order(start=host.starts("", attempt=3, launches=[]))
        host.order(stop=[Stop(LAUNCH, 1000, "a reason")])
        await host.ended()

    host.with_agent(act)
    assert "info/x': Permission denied" in host.output
    assert Path(host.traces.home).stat().st_mode & 0o777 == 0o700
    host.again()
    host.run("true")  # which removes the earlier folder, link and all
