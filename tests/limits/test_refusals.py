"""Input past each limit, given to the real command or decoder under caps on memory and CPU time."""

import json
import resource
import subprocess
import sys
from pathlib import Path

from gangline.model import limits
from tests.support.cluster import GANGLINE

MEMORY_BYTES, CPU_S = 512 << 20, 10


def capped(*command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))

    env = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, env=env, capture_output=True, text=True, preexec_fn=cap)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def job(**keys):
    return json.dumps({"name": "a", "command": ["true"]} | keys)


def laughs():
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(20)]
    return "\n".join(["a0: &a0 x", *lines])


def stages():
    groups = ", ".join(f"{n:02}{'g' * 126}: 1" for n in range(32))
    scaling = f"{{family: f, group: 00{'g' * 126}, stages: [&s {{{groups}}}{', *s' * 999}]}}"
    return f"{{name: a, command: [x], scaling: {scaling}}}"


FILES = {
    "limit of 16 MiB": lambda: "#" * (limits.FILE_BYTES + 1),
    "deeper than the limit of 32": lambda: "[" * 100,
    "nest": lambda: "[" * 1_000_000,
    "limit of 1,000,000 values": laughs,
    "limit of 100,000 jobs": lambda: f"[&j {{}}{',*j' * limits.JOBS_PER_SUBMISSION}]",
    "longer than 128": lambda: job(name="n" * 1_000_000),
    "from 1 to 20,000": lambda: job(replicas=10**12),
    "1 to 32 roles": lambda: job(roles={f"r{n}": {} for n in range(33)}),
    "from 0 to 128": lambda: job(devices=129),
    "limit of 64 KiB": lambda: job(env={"A": "x" * limits.PROGRAM_BYTES}),
    "limit of 128 MiB": lambda: job(replicas=20_000, env={"A": "x" * 10_000}),
    "limit of 256 KiB": lambda: job(require={"rack": [f"{n:0100}" for n in range(3000)]}),
    "the limit is 896 KiB": stages,
    "100,000 members": lambda: job(array="0-2000000000"),
    "limit of 1,000 jobs": lambda: job(after=[f"j{n}" for n in range(1001)]),
    "more than 20,000 nodes": lambda: job(nodes="n[0-99999999][0-99999999]"),
    "to 3650d": lambda: job(time_limit="9999w"),
    "limit of 36 KiB": lambda: "#!/bin/sh\n" + "#SBATCH -N 1\n" * 10_000,
}


def test_files_past_each_limit_are_refused_with_that_limit(tmp_path):
    files = [tmp_path / f"file-{number}-" for number in range(len(FILES))]
    for file, make in zip(files, FILES.values(), strict=True):
        file.write_text(make())
    done = capped(GANGLINE, "validate", *files)
    assert done.returncode == 1
    for file, cause in zip(files, FILES, strict=True):
        (line,) = [each for each in done.stderr.splitlines() if str(file) in each]
        assert cause in line and len(line) < 500


def test_a_file_that_never_ends_is_refused():
    assert "limit of 16 MiB" in capped(GANGLINE, "validate", "/dev/zero").stderr


def test_avro_and_json_that_promise_too_much_are_refused():
    done = capped(sys.executable, "-m", "tests.limits.hostile_messages")
    told = json.loads(done.stdout)
    assert len(told) > 15
    assert {cause: said for cause, said in told if cause not in said} == {}
