"""Commands for the policy."""

from pathlib import Path
from typing import Annotated

import typer

from gangline.cli.output import AsJson, show
from gangline.local.home import Home

app = typer.Typer(help="Show or change time-outs, fault codes and queues.", no_args_is_help=True)


@app.command("show")
def show_policy(as_json: AsJson = False) -> None:
    """Print the policy, in a form that `apply` takes."""
    import yaml

    policy = Home().client().policy()
    show(
        policy,
        as_json,
        lambda _: yaml.safe_dump(policy, sort_keys=False, default_flow_style=None).rstrip(),
    )


@app.command("apply")
def apply_policy(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="A policy, or fault tables.")],
    as_json: AsJson = False,
) -> None:
    """Replace the policy, or load MindCluster's fault tables into it.

    A key that a policy file leaves out takes its default, but for `faults`, which is kept.
    """
    from gangline.formats.policy import amend_policy, read_policy_files
    from gangline.model.policy import Policy

    named = read_policy_files(files)
    # Checked here too, where a problem can be given its file's name.
    amend_policy(Policy(), named)
    documents = [document for _, document in named]
    show(Home().client().apply_policy(documents), as_json, lambda _: "policy applied")
