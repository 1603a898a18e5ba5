"""Complete a replica's variables with what only its account and its secrets can tell."""

import os
import re

from gangline.agent.launching.accounts import Account
from gangline.agent.launching.order import Order
from gangline.model.base import Refused
from gangline.model.programs import Program

# All that a replica inherits. The agent's own environment names its Kafka credentials.
_OF_THE_HOST = ("LANG", "LC_ALL", "TZ")
_OF_THE_ACCOUNT = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR")
_REFERENCE = re.compile(r"\$\$|\$\(([^()]+)\)")
_MOST_EXPANDED = 1_000_000


def inherited(order: Order, account: Account) -> dict[str, str]:
    ours = order.agent_env
    names = _OF_THE_HOST + _OF_THE_ACCOUNT if account.is_ours else _OF_THE_HOST
    env = {name: ours[name] for name in names if name in ours}
    if account.is_ours:
        return env
    with account.rights():
        folders = ours.get("PATH", os.defpath).split(os.pathsep)
        path = [each for each in folders if os.access(each, os.X_OK, effective_ids=True)]
    return env | _identity(account) | {"SHELL": account.shell, "PATH": os.pathsep.join(path)}


def _identity(account: Account) -> dict[str, str]:
    return {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}


def complete(
    order: Order, account: Account, hidden: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The command and the whole environment."""
    program = order.program
    # An image has its own PATH and locales.
    base = _identity(account) if program.container else inherited(order, account)
    return merge(program, base | order.defaults, order.fixed, hidden)


def merge(
    program: Program, defaults: dict[str, str], fixed: dict[str, str], hidden: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """`hidden` are the values of its secrets."""
    env = defaults | program.env | hidden | fixed
    aliases = {name: of for name, of in program.aliases.items() if name not in fixed}
    env |= {name: env.get(of, "") for name, of in aliases.items()}
    if not program.expand:
        return program.command, env
    secret = {*hidden, *(name for name, of in aliases.items() if of in hidden)}
    room = _MOST_EXPANDED

    def expand(text: str, known: dict[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            nonlocal room
            replacement = known.get(found[1], found[0]) if found[1] else "$"
            # Variables that each repeat the one before would grow without bound.
            if (room := room - len(replacement)) < 0:
                raise Refused(f"{found[0]}: variables expand past {_MOST_EXPANDED} characters")
            return replacement

        return _REFERENCE.sub(value, text)

    for name, value in program.env.items():
        if name not in hidden and name not in aliases and name not in fixed:
            env[name] = expand(value, env)
            if not secret.isdisjoint(_REFERENCE.findall(value)):
                secret.add(name)
    # Anyone on the node can read arguments.
    public = {name: value for name, value in env.items() if name not in secret}
    return [expand(word, public) for word in program.command], env
