import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from gangline.formats.sbatch import read_sbatch


class Nodes:
    """A script's replicas as plain processes, with the variables that an agent would give them."""

    def __init__(self, folder):
        self.folder, self.replicas = folder, []

    def start(self, script, **variables):
        spec, _ = read_sbatch(script, "job.sbatch", str(self.folder), os.environ)
        [role] = spec.roles
        gang = [
            {"node": f"n{rank}", "address": "127.0.0.1", "ranks": [rank]}
            for rank in range(role.replicas)
        ]
        (self.folder / "gang.json").write_text(json.dumps(gang, separators=(",", ":")))
        for rank in range(role.replicas):
            devices = ",".join(str(rank + index) for index in range(role.devices))
            ours = {
                "JOB_ID": "7",
                "ATTEMPT": "0",
                "RANK": str(rank),
                "REPLICAS": str(role.replicas),
                "NODE": f"n{rank}",
                "DEVICES": devices,
                "MASTER_ADDR": "127.0.0.1",
                "GANG_FILE": str(self.folder / "gang.json"),
                "STOP_FILE": str(self.folder / "stop"),
            } | variables
            self.replicas.append(
                subprocess.Popen(
                    role.program.command,
                    cwd=role.program.workdir,
                    env=role.program.env
                    | {
                        "USER": "ada",
                        "HOME": str(self.folder),
                        "TMPDIR": str(self.folder),
                        "CUDA_VISIBLE_DEVICES": devices,
                    }
                    | {f"GANGLINE_{name}": value for name, value in ours.items()},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
            )

    def processes(self):
        roots = [psutil.Process(each.pid) for each in self.replicas if each.poll() is None]
        return [process for root in roots for process in [root, *root.children(recursive=True)]]

    def warn(self, number=signal.SIGUSR1):
        """As an agent does: only those with a handler."""
        (self.folder / "stop").write_text("time limit")
        for process in self.processes():
            with contextlib.suppress(OSError, psutil.NoSuchProcess):
                status = Path(f"/proc/{process.pid}/status").read_text()
                if int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (number - 1) & 1:
                    process.send_signal(number)

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for each in self.replicas:
            each.communicate()
        self.replicas = []

    def finish(self, code=0):
        outputs = [each.communicate(timeout=60)[0] for each in self.replicas]
        assert self.replicas[0].returncode == code, outputs
        assert not any(outputs[1:]), outputs
        assert not list(self.folder.glob(".gangline-*"))
        self.codes, self.replicas = [each.returncode for each in self.replicas], []
        return outputs[0].splitlines()

    def run(self, script, code=0, **variables):
        self.start(script, **variables)
        lines = self.finish(code)
        assert not any(self.codes[1:])
        return lines


@pytest.fixture
def nodes(tmp_path):
    started = Nodes(tmp_path)
    yield started
    started.kill()
