"""What `simulate` makes of the files that it is given."""

import pytest

from gangline.sim.inputs import Sources, assemble
from tests.support.journals import simulate


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "name: a\ndevices: 2\ncommand: [train]\n"),
        ("a.json", '[{"name": "a", "devices": 2, "command": "x", "require": {"ssd": null}}]'),
        ("a.sbatch", "#!/bin/sh\n#SBATCH --gres=gpu:2\ntrain\n"),
    ],
)
def test_a_job_file_is_played_as_jobs_that_never_end(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    workload = assemble(Sources(cluster="2x8", jobs=path))
    (job,) = workload.jobs
    assert (job.spec.name, job.spec.total_devices, job.runs_for_ms) == ("a", 2, None)
    assert "no job ends by itself" in workload.notes[0]


def test_an_application_waits_on_nodes_that_have_no_cores(tmp_path):
    (nodes := tmp_path / "n").write_text('{"rack": "r", "nodes": [{"node": "a", "vcores": 0}]}')
    (jobs := tmp_path / "j").write_text('{"job.start.ms": 0, "job.tasks": [{"duration.ms": 5}]}')
    (application,) = simulate(assemble(Sources(cluster=str(nodes), jobs=jobs))).applications
    assert application.start is None
