"""The options of sbatch and srun, and what becomes of each."""

from typing import NamedTuple


class Options(NamedTuple):
    """The long names that one command takes. A flag's value, if any, must be attached."""

    flags: list[str]
    valued: list[str]
    other_names: dict[str, str]


def _pairs(text: str) -> dict[str, str]:
    return {short: name for pair in text.split() for short, name in [pair.split("=")]}


def _each(reasons: dict[str, str]) -> dict[str, str]:
    return {name: reason for names, reason in reasons.items() for name in names.split()}


_SHARED_NAMES = (
    "A=account c=cpus-per-task D=chdir e=error G=gpus J=job-name k=no-kill m=distribution N=nodes "
    "n=ntasks O=overcommit o=output p=partition Q=quiet s=oversubscribe t=time v=verbose "
    "w=nodelist x=exclude tasks-per-node=ntasks-per-node"
)

# The job runs as well without these; a note says that they do nothing.
IGNORED = _each(
    {
        "mail-type mail-user": "Gangline sends no mail; the operator can set up webhooks",
        "qos nice priority": "the queue decides the job's share and urgency",
        "comment wckey": "the job does not keep it",
        "hint threads-per-core cores-per-socket sockets-per-node ntasks-per-core ntasks-per-socket "
        "extra-node-info mem-bind cpu-freq gpu-freq gres-flags core-spec thread-spec": (
            "Gangline neither binds tasks to cores nor sets clock rates"
        ),
        "switches contiguous spread-job use-min-nodes network": "Gangline chooses the nodes",
        "oversubscribe overcommit": "the job gets what it asks for, to itself",
        "time-min": "the job always gets its whole --time",
        "tmp": "nodes are not chosen by their free disk space",
        "no-kill": "a job that loses a node starts again",
        "get-user-env propagate": "the job starts from the node's own limits and a few variables",
        "profile acctg-freq": "Gangline does not profile jobs",
        "parsable quiet verbose wait test-only": "`submit` has --json, --wait and --dry-run",
    }
)

REFUSED = _each(
    {
        "begin deadline": "a job cannot name its hour; use --hold or a reservation",
        "clusters cluster-constraint": "a job runs on the cluster that it is submitted to",
        "licenses": "there are no cluster-wide counts; --gres takes what nodes offer",
        "wrap": "put the command in the script",
        "input": "redirect the input in the script",
        "uid gid": "a job runs as its submitter",
        "nodefile": "list the nodes with --nodelist",
        "export-file": "set the variables in the script",
        "gpus-per-socket": "use --gpus-per-node",
        "container container-image container-mounts container-name container-workdir": (
            "write a job file with `image`, or call the container engine from the script"
        ),
        "bb bbf": "there are no burst buffers",
        "reboot": "a job cannot reboot its nodes",
    }
)

_SBATCH_FLAGS = (
    "exclusive hold requeue no-requeue contiguous spread-job use-min-nodes oversubscribe "
    "overcommit no-kill get-user-env propagate parsable quiet verbose wait test-only reboot nice"
)
_HONOURED = (
    "account array chdir constraint cpus-per-gpu cpus-per-task dependency distribution error "
    "exclude export gpu-bind gpus gpus-per-node gpus-per-task gres job-name kill-on-invalid-dep "
    "mem mem-per-cpu mem-per-gpu mincpus nodelist nodes ntasks ntasks-per-gpu ntasks-per-node "
    "open-mode output partition prefer reservation signal time wait-all-nodes"
)
SBATCH = Options(
    _SBATCH_FLAGS.split(),
    [
        *_HONOURED.split(),
        *(name for name in IGNORED | REFUSED if name not in _SBATCH_FLAGS.split()),
    ],
    _pairs(
        f"{_SHARED_NAMES} a=array B=extra-node-info b=begin C=constraint d=dependency F=nodefile "
        "H=hold i=input L=licenses M=clusters q=qos S=core-spec W=wait workdir=chdir"
    ),
)

_SRUN_FLAGS = (
    "label unbuffered overlap exclusive exact kill-on-bad-exit quiet verbose overcommit "
    "oversubscribe no-kill"
)
_SRUN_HONOURED = (
    "chdir error exclude export gpu-bind gpus gpus-per-node gpus-per-task gres mpi nodelist nodes "
    "ntasks ntasks-per-node open-mode output relative wait cpus-per-task jobid job-name"
)
# Within the job's own limits, a step has none.
SRUN_IGNORED = (
    *("cpu-bind", "cpu_bind", "mem-bind", "accel-bind", "hint", "threads-per-core", "distribution"),
    *("mem", "mem-per-cpu", "mem-per-gpu", "cpus-per-gpu", "account", "partition"),
)
SRUN = Options(
    _SRUN_FLAGS.split(),
    [*_SRUN_HONOURED.split(), *SRUN_IGNORED],
    _pairs(f"{_SHARED_NAMES} K=kill-on-bad-exit l=label r=relative u=unbuffered W=wait"),
)


def take_option(words: list[str], options: Options) -> tuple[str, str]:
    """Remove one option from the front, as getopt would. Gives its long name and its value."""
    word = words.pop(0)
    if long := word.startswith("--"):
        typed, equals, value = word[2:].partition("=")
    else:
        typed, equals, value = word[1:2], "", word[2:]
    known = [*options.flags, *options.valued]
    name = options.other_names.get(typed, typed)
    if long and name not in known and options is SBATCH:
        fitting = [each for each in known if each.startswith(typed)]
        name = fitting[0] if len(fitting) == 1 else name
    if name not in known:
        raise ValueError(f"{word.partition('=')[0][:40]}: is not an option that Gangline supports")
    if name in options.flags:
        if not long and value[:1].isalpha():
            words.insert(0, f"-{value}")
            value = ""
    elif not value:
        if equals or not words:
            raise ValueError(f"--{name}: needs a value")
        value = words.pop(0)
    return name, value
