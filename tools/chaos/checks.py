"""What must hold after a campaign. Nothing here uses Gangline's own code."""

import copy
import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass

from tools.chaos.outsider import decode


@dataclass
class Evidence:
    journal: list  # decoded records
    requests: list  # the ids on `jobs`
    commands: list  # as bytes
    acknowledged: dict  # the id that the API gave for each name
    cancelled: set  # names
    runs: list  # "NAME RANK", written by the replicas themselves
    views: dict  # for each API, its rows of "jobs" and "nodes"

    def events(self, kind):
        return [
            fields
            for record in self.journal
            for name, fields in record["events"]
            if name.endswith(f".{kind}")
        ]

    def jobs(self):
        """By id: its name, how it ended, and how often it was placed."""
        outcomes = {each["job"]: each["outcome"] for each in self.events("JobEnding")}
        placed = Counter(each["job"] for each in self.events("GangPlaced"))
        return {
            (job := each["job"]): (each["spec"]["name"], outcomes.get(job), placed[job])
            for each in self.events("JobSubmitted")
        }


def jobs_ended_once(found):
    answers = Counter(each["request"] for each in found.events("RequestAnswered"))
    for request in {*found.requests, *answers}:
        if answers[request] != 1:
            yield f"request {request} was answered {answers[request]} times"
    jobs, ended = found.jobs(), Counter(each["job"] for each in found.events("JobEnded"))
    named = Counter(each["spec"]["name"] for each in found.events("JobSubmitted"))
    for name, job in found.acknowledged.items():
        if job not in jobs or jobs[job][0] != name:
            yield f"{name} was acknowledged as job {job}, which the journal does not bear out"
    for each in found.events("JobRejected"):
        yield f"{each['name']} was rejected: {each['reason']}"
    for job, (name, outcome, _) in jobs.items():
        if (named[name], ended[job]) != (1, 1):
            yield f"{name} was submitted {named[name]} times and ended {ended[job]} times"
        elif outcome != ("cancelled" if name in found.cancelled else "succeeded"):
            yield f"{name} {outcome}"


def commands_sent_once(found):
    sequences, sent = defaultdict(list), {}
    for data in found.commands:
        command = decode(data)
        sequences[command["node"]].append(command["sequence"])
        sent[command["pool"], command["step"], command["node"]] = data
    for node, numbers in sequences.items():
        if numbers != list(range(1, len(numbers) + 1)):
            yield f"the commands of {node} are not numbered 1 to {len(numbers)}"
    for record in found.journal:
        step = record["pool"], record["step"]
        for name, fields in record["events"]:
            if name.endswith(".CommandsIssued"):
                joined = b"".join(sent.pop((*step, node), b"") for node in fields["nodes"])
                if hashlib.sha256(joined).digest() != record["commands"]:
                    yield f"the commands of pool and step {step} are not those of the journal"
    for place in sent:
        yield f"the journal knows no command for pool, step and node {place}"


def replicas_ran_once(found):
    runs = Counter(found.runs)
    yield from (f"{replica} ran {count} times" for replica, count in runs.items() if count > 1)
    for each in found.events("JobSubmitted"):
        if (name := each["spec"]["name"]) in found.acknowledged and name not in found.cancelled:
            ranks = range(sum(role["replicas"] for role in each["spec"]["roles"]))
            yield from (f"{name} {rank} never ran" for rank in ranks if not runs[f"{name} {rank}"])


def no_job_restarted(found):
    """Every job of a campaign is healthy, and so is every node."""
    for name, _, placed in found.jobs().values():
        if placed > 1:
            yield f"{name} was placed {placed} times"
    for each in found.events("PresenceChanged"):
        if each["presence"] == "lost":
            yield f"{each['node']} was given up"


def views_equal_journal(found):
    jobs = {(job, *rest) for job, rest in found.jobs().items()}
    nodes = {each["node"] for each in found.events("NodeRegistered")}
    for api, view in found.views.items():
        rows = [(r["id"], r["name"], r["state"], len(r["attempts"])) for r in view["jobs"]]
        if len(rows) != len(jobs) or set(rows) != jobs:
            yield f"{api} has {len(rows)} jobs, and differs in {list(set(rows) ^ jobs)[:4]}"
        if differing := {row["name"] for row in view["nodes"]} ^ nodes:
            yield f"{api} differs in nodes {sorted(differing)[:4]}"
        if view["jobs"] != next(iter(found.views.values()))["jobs"]:
            yield f"{api} differs from another replica"


CHECKS = [
    jobs_ended_once,
    commands_sent_once,
    replicas_ran_once,
    no_job_restarted,
    views_equal_journal,
]


def _repeat(kind):
    def sabotage(found):
        record = {"pool": 0, "step": 0, "events": [(f".{kind}", found.events(kind)[0])]}
        found.journal = [*found.journal, record]

    return sabotage


def _change(field, how):
    return lambda found: setattr(found, field, how(getattr(found, field)))


def _stale_row(views):
    views = copy.deepcopy(views)
    next(iter(views.values()))["jobs"][0]["state"] = "running"
    return views


# Each is a harm that one check exists to notice.
SABOTAGES = {
    "a job is lost": (jobs_ended_once, _change("acknowledged", lambda ids: ids | {"x": "0"})),
    "a request is lost": (jobs_ended_once, _change("requests", lambda ids: [*ids, "x"])),
    "a job is doubled": (jobs_ended_once, _repeat("JobSubmitted")),
    "a job ends twice": (jobs_ended_once, _repeat("JobEnded")),
    "a last command is lost": (commands_sent_once, _change("commands", lambda sent: sent[:-1])),
    "a command is doubled": (commands_sent_once, _change("commands", lambda s: [*s, s[-1]])),
    "a replica never runs": (replicas_ran_once, _change("runs", lambda runs: runs[1:])),
    "a replica runs twice": (replicas_ran_once, _change("runs", lambda runs: [*runs, runs[0]])),
    "a job is restarted": (no_job_restarted, _repeat("GangPlaced")),
    "a view is stale": (views_equal_journal, _change("views", _stale_row)),
}


def unnoticed_sabotages(found):
    """Do each harm to a copy of the evidence, to show that the checks can fail."""
    unnoticed = []
    for harm, (check, sabotage) in SABOTAGES.items():
        sabotage(harmed := copy.copy(found))
        if set(check(harmed)) <= set(check(found)):
            unnoticed.append(harm)
    return unnoticed
