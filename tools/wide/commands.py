"""Every command that talks to a cluster, as a process of its own."""

import json
import os
import shlex
import subprocess

from typer.core import TyperGroup

from gangline.cli import catalog
from gangline.local.parts import GANGLINE
from gangline.reports.columns import COLUMNS
from tools.wide.filling import QUEUES, job

LEFT_OUT = {
    "start or stop a cluster": [
        *("demo", "up", "down", "agent", "init", "backup", "restore"),
        *(f"serve {part}" for part in catalog.load("serve").commands),
    ],
    "need an agent": ["logs", "exec", "forward", "reset", "decommission"],
    "need an outage, TLS or a webhook": ["confirm-outage", "hosts revoke", "webhooks"],
    "talk to no cluster": ["validate", "simulate", "torture", "completion", "settings"]
    + [f"secret {each}" for each in catalog.load("secret").commands],
    "read the whole journal; `--only replay` times them": [
        f"audit {each}" for each in ("verify", "export", "state", "history")
    ],
    "runs the simulator": ["audit what-if"],
}
KIND, REPLAY = "command", "replay"
PATIENCE_S = 120

READS = [
    *("status", "doctor", "console", "whoami", "token list", "hosts", "policy show"),
    *("jobs", "jobs --user u7", "jobs --search needle", "jobs --array sweep"),
    *("show giant", "show sweep", "why last", "queues", "nodes", "nodes node-3"),
    *("reservation list", "report usage", "tail faults"),
    *(f"report {name}" for name in COLUMNS),
]
# In an order that leaves the cluster as it was.
CHANGES = [
    "submit --dry-run jobs.json",
    "submit jobs.json",
    "run --detach --name one --replicas 4 --devices 8 --priority -3 {json} -- train",
    *("update one --time-limit 1h", "hold one", "unhold one", "cancel one", "requeue one"),
    "cancel --search one",
    *("cordon node-[0-63]", "drain node-3 --deadline 1d", "uncordon node-[0-63]"),
    *("fault node-70 --device 0 --code xid-13 --once", "release node-70 --device 0"),
    f"reservation add mine --devices 16 --queue {QUEUES[0]} --from 'in 20d' --for 2h",
    *("reservation update mine --for 3h", "reservation delete mine"),
    *("policy apply policy.json", "token create --user guest"),
]
# Each reads the whole journal, beside which printing is nothing, so they are run only once.
REPLAYS = [
    "audit verify",
    "audit export --to journal.avro",
    "audit state",
    "audit history --job last",
]


def every_command():
    def below(words, command):
        if not isinstance(command, TyperGroup):
            return [words]
        return [
            each
            for name, inner in command.commands.items()
            for each in below(f"{words} {name}", inner)
        ]

    return {each for name in catalog.COMMANDS for each in below(name, catalog.load(name))}


class _Commands:
    def __init__(self, home, watch, folder, kind):
        self._home, self._watch, self._folder, self._kind = home, watch, folder, kind
        self.covered = set()

    def __call__(self, line, flag="", home=None, **values):
        """`{json}` is where the flag goes, if not at the end."""
        line = line.replace("{json}", flag) if "{json}" in line else f"{line} {flag}"
        words = shlex.split(line.format(**values))
        self.covered |= {words[0], " ".join(words[:2])}
        with self._watch.timing(self._kind, " ".join(["gangline", *line.split()])):
            done = subprocess.run(
                [*GANGLINE, *words],
                cwd=self._folder,
                env=os.environ | {"GANGLINE_HOME": str(home or self._home.path)},
                capture_output=True,
                timeout=PATIENCE_S,
            )
            # The doctor's status says what it found on this host.
            if done.returncode and not (words[0] == "doctor" and done.stdout):
                raise RuntimeError(done.stderr.decode().strip().rpartition("\n")[2])


def time_commands(home, watch, folder):
    """Returns the commands that it ran."""
    client, run = home.client(), _Commands(home, watch, folder, KIND)
    (folder / "policy.json").write_text(json.dumps(client.policy()))
    waiting = [job(f"one-{n}", replicas=4, devices=8, priority=-3) for n in range(20)]
    (folder / "jobs.json").write_text(json.dumps(waiting))
    for flag in ("", "--json"):
        for line in READS + CHANGES:
            run(line, flag)
        token = client.request("POST", "tokens", body={"user": "guest"})
        run("login {url} --token {token}", flag, folder, url=client.url, token=token["token"])
        run("logout", flag, folder)
        run("token revoke {id}", flag, id=token["id"])
    run("report summary --format csv")
    return run.covered


def time_replays(home, watch, folder):
    run = _Commands(home, watch, folder, REPLAY)
    for line in REPLAYS:
        run(line, "--json")
    return run.covered
