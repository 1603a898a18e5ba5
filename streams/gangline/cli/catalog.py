"""Every command, by task. Its module is imported only when it is run, so the help is quick."""

from functools import cache
from importlib import import_module

import typer
from typer.core import TyperCommand, TyperGroup

# Name: (source, summary). A source is a module of this package whose `app` has the command, or
# `module:name` for an app that is the command's own group of subcommands.
TASKS: dict[str, dict[str, tuple[str, str]]] = {
    "Start here": {
        "demo": ("cluster", "Watch a job survive a device fault, on a throwaway cluster."),
        "up": ("cluster", "Start a cluster on this machine."),
        "down": ("cluster", "Stop all that `up` started."),
        "status": ("cluster", "Show its processes, and what needs an operator."),
        "doctor": ("doctor.command", "Check this host and its cluster, and say what to do."),
        "console": ("access", "Print a link that signs you in to the browser console."),
    },
    "Run jobs": {
        "run": ("submit", "Run a command as a job, and show its output."),
        "submit": ("submit", "Queue job files, Kubernetes manifests or sbatch scripts."),
        "validate": ("submit", "Check such files, with no cluster."),
        "secret": ("secrets:app", "Keep values that only your jobs can read."),
        "reservation": ("reservations:app", "Book capacity ahead of time."),
    },
    "Follow jobs": {
        "jobs": ("jobs", "List jobs."),
        "show": ("jobs", "Show a job, its attempts, and why each ended."),
        "why": ("jobs", "Say what keeps a job waiting."),
        "logs": ("logs", "Print a job's output."),
        "exec": ("sessions", "Run a command inside a running job."),
        "forward": ("sessions", "Reach a job's port from this machine."),
        "queues": ("nodes", "Show each queue against its guarantee and limit."),
    },
    "Change jobs": {
        "cancel": ("job_orders", "End jobs."),
        "update": ("job_orders", "Change a job's time limit, priority or queue."),
        "hold": ("job_orders", "Keep jobs from starting."),
        "unhold": ("job_orders", "Let held jobs start."),
        "requeue": ("job_orders", "Stop jobs and queue them again."),
    },
    "Look after nodes": {
        "nodes": ("nodes", "List nodes, or show one with its faults and history."),
        "cordon": ("nodes", "Place nothing new on nodes."),
        "drain": ("nodes", "Move the jobs off nodes, at once or a few nodes at a time."),
        "decommission": ("nodes", "Drain nodes and shut their agents down."),
        "uncordon": ("nodes", "Open nodes to work again."),
        "fault": ("nodes", "Publish or clear a fault."),
        "reset": ("nodes", "Reset a faulty device."),
        "release": ("nodes", "End the isolation of a node or device."),
        "confirm-outage": ("nodes", "Give up nodes that went silent together."),
    },
    "Share a cluster": {
        "login": ("access", "Use a cluster from this machine."),
        "logout": ("access", "Forget the login."),
        "whoami": ("access", "Show which cluster you use, and as whom."),
        "token": ("access:token_app", "Create, list and revoke tokens."),
        "hosts": ("hosts:app", "List and revoke enrolled hosts."),
        "policy": ("policy:app", "Show or change queues, time-outs and fault codes."),
        "webhooks": ("webhooks", "Check and test notifications."),
    },
    "Account and experiment": {
        "report": ("report", "Print accounts of usage, or flat tables."),
        "audit": ("audit:app", "Verify, export and replay the journal."),
        "tail": ("tail", "Print a Kafka topic, decoded."),
        "simulate": ("simulate", "Play a scenario or a trace in virtual time."),
        "torture": ("torture", "Test the control plane's logic against seeded crashes."),
    },
    "Deploy": {
        "agent": ("agent", "Run this host as a node."),
        "init": ("parts", "Create the topics on your own Kafka."),
        "serve": ("parts:serve_app", "Run one part of the control plane."),
        "backup": ("backup", "Save the private Kafka and the cluster's secrets."),
        "restore": ("backup", "Put a backup into this home."),
        "settings": ("settings.command", "Show the settings in force, and their sources."),
        "completion": ("completion", "Print the tab completion for bash, zsh or fish."),
    },
}
COMMANDS = {name: entry for commands in TASKS.values() for name, entry in commands.items()}


@cache
def load(name: str) -> TyperCommand | TyperGroup:
    module, _, group = COMMANDS[name][0].partition(":")
    app = getattr(import_module(f"gangline.cli.{module}"), group or "app")
    holder = typer.Typer(rich_markup_mode=None)
    holder.add_typer(app, name=name if group else None)
    command = typer.main.get_group(holder).commands[name]
    assert isinstance(command, TyperCommand | TyperGroup)
    return command
