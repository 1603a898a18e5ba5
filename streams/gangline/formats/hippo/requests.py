"""One request, for the slots of one tag, as the document of a native job."""

import re
import shlex
from enum import IntEnum
from typing import Any, NamedTuple

from gangline.formats import fields as f
from gangline.formats.hippo import messages as m
from gangline.formats.hippo.options import option_shape
from gangline.formats.hippo.resources import Type, take_resources
from gangline.formats.shapes import shape_document
from gangline.model import limits
from gangline.model.hippo import MASTER_TAG, PRODUCTION, VARIABLE_PREFIX
from gangline.model.jobs import JOB_ID
from gangline.model.shapes import HOST, Rules, Shape
from gangline.model.units import parse_whole
from gangline.model.validation import Problem

# What Hippo has no field for may be given under the key of a job file, or of a scenario's job.
_NATIVE_KEYS = (
    *("command", "workdir", "env", "secrets", "framework", "min_replicas", "restart", "retries"),
    *("time_limit", "grace", "preemptible", "at", "runs_for"),
)
_NO_COUNTERPART = {
    "declarations": "a replica adds nothing to its node",
    "useCpuset": "CPUs are not pinned",
    "requestNs": "there are no namespaces",
    **dict.fromkeys(
        ("useHostWorkDir", "errorMsg", "fedPayloads", "launchSignature", "packageChecksum"),
        "is not used",
    ),
}
_UNUSED_IN_LAUNCH = (
    *("requiredPackages", "requiredDatas", "preDeployPackages", "requirementId", "extendInfos"),
)
_UNUSED_IN_PROCESS = (
    *("isDaemon", "processName", "instanceId", "restartInterval", "procStopSig", "otherInfos"),
)


class Level(IntEnum):
    UNDEFINE = -1
    SYSTEM = 0
    PROD = PRODUCTION
    NONPROD_PLATFORM = 33
    NONPROD_MASTER = 64
    NONPROD_WORKER = 128
    TEST = 256


AllocateMode = IntEnum("AllocateMode", "MACHINE SLOT AUTO", start=0)
CpusetMode = IntEnum("CpusetMode", "NONE SHARE RESERVED EXCLUSIVE", start=0)
SpreadLevel = IntEnum("SpreadLevel", "UNLIMIT HOST FRAME RACK ASW PSW", start=0)


class Application(NamedTuple):
    """What an allocate request says for all its tags."""

    id: str
    queue: str
    native: dict[str, Any]
    prohibited: dict[str, list[str]]  # hosts by tag, with "" for all
    notes: m.Notes


class Request(NamedTuple):
    name: str
    document: dict[str, Any] | None  # None if it wants no slot
    notes: m.Notes
    minor_priority: int


def take_native(fields: f.Fields) -> dict[str, Any]:
    parsers = dict.fromkeys(_NATIVE_KEYS, m.anything) | {"env": f.text_map}
    given = {key: fields.take(key, parse, None) for key, parse in parsers.items()}
    return {key: value for key, value in given.items() if value is not None}


def take_request(fields: f.Fields, application: Application) -> Request:
    notes = list(application.notes)
    tag, count = fields.need("tag", f.word, "tag"), fields.need("count", m.int32, 0)
    name, role = _names(fields.take("applicationId", f.word, application.id), tag, notes)
    mode = fields.take("allocateMode", m.enum(AllocateMode), None)
    hosts = f.each(lambda value: m.host_of(f.word(value)))
    rules = Rules(
        nodes=fields.take("specifiedIps", hosts, []),
        exclude_nodes=fields.take("prohibitedIps", hosts, [])
        + [
            host
            for whose in dict.fromkeys(["", tag])
            for host in application.prohibited.get(whose, [])
        ],
        max_per=_take_caps(fields, notes, whole_node=mode is AllocateMode.MACHINE),
    )
    shapes, queues = [], [fields.take("queue", f.word, "")]
    for option in m.repeated(fields, "options"):
        resources = take_resources(option, "resources")
        shapes.append(option_shape(resources, rules, option, notes))
        queues += [each.name for each in resources if each.type is Type.QUEUE_NAME]
    first, *others = shapes or [Shape(rules=rules)]
    queue, *more = list(dict.fromkeys(filter(None, queues))) or [application.queue]
    if more:
        notes.append(Problem("QUEUE_NAME", f"a job has one queue, here {queue[:60]!r}"))
    major, minor = _take_priority(fields, notes)
    layers = [application.native, _take_launch(fields, notes), take_native(fields)]
    carried = _take_carried(fields, notes) | {"ALLOCATEMODE": "" if mode is None else mode.name}
    m.pass_over(fields, notes, _NO_COUNTERPART)
    if not count:
        return Request(name, None, [Problem("count", "is 0, so there is no job")], minor)
    notes = list(dict.fromkeys(notes))
    carried["NOT_HONOURED"] = ", ".join(note.field for note in notes)[: limits.TEXT_LENGTH]
    env = {VARIABLE_PREFIX + key: value for key, value in carried.items() if value}
    document = {
        "name": name,
        "queue": queue,
        "priority": Level.PROD - major,
        # Slots are granted, lost and replaced one by one.
        "min_replicas": 1,
        "restart": "replica",
        **{key: value for layer in layers for key, value in layer.items()},
        "env": env | {key: text for layer in layers for key, text in layer.get("env", {}).items()},
        "replicas": count,
        **shape_document(first, Shape()),
        # One too many is enough to have it refused.
        "alternatives": [shape_document(each, first) for each in others[: limits.ALTERNATIVES + 1]],
        "roles": {role: {}},
    }
    return Request(name, document, notes, minor)


def _names(application: str, tag: str, notes: m.Notes) -> tuple[str, str]:
    """The job's and the role's, from which the reports work out the two again."""

    def valid(field: str, given: str) -> str:
        if (name := re.sub(r"[^A-Za-z0-9._-]", "-", given).lstrip("._-") or field) != given:
            notes.append(Problem(field, f"is spelled {name[: limits.NAME_LENGTH]}"))
        return name

    role = valid("tag", MASTER_TAG if tag == f"__{MASTER_TAG}__" else tag)
    if application:
        return f"{valid('applicationId', application)}.{role}", role
    return f"hippo.{role}" if JOB_ID.fullmatch(role) else role, role


def _take_caps(fields: f.Fields, notes: m.Notes, *, whole_node: bool) -> dict[str, int]:
    caps = {
        level.lower(): min(most, limits.REPLICAS_PER_JOB)
        for level in ("Host", "Frame", "Rack", "ASW", "PSW")
        if (most := fields.take(f"maxInstancePer{level}", m.int32, 0))
    }
    spread = fields.take("spreadLevel", m.enum(SpreadLevel), None)
    strictly = fields.take("strictly", f.flag, False)
    if strictly and spread is not SpreadLevel.UNLIMIT:
        caps.setdefault(spread.name.lower() if spread else HOST, 1)
    elif spread and spread.name.lower() not in caps:
        notes.append(Problem("spreadLevel", "replicas are packed unless it is `strictly`"))
    if whole_node:
        caps[HOST] = 1
        notes.append(Problem("allocateMode", "one replica a node, but other jobs may share it"))
    return caps


def _take_priority(fields: f.Fields, notes: m.Notes) -> tuple[int, int]:
    priority = m.inner(fields, "priority")
    major = priority.take("majorPriority", _major, Level.PROD)
    if minor := priority.take("minorPriority", f.within(parse_whole, 0, 15), 0):
        notes.append(Problem("minorPriority", "orders only requests that are sent together"))
    priority.finish()
    return Level.PROD if major == Level.UNDEFINE else major, minor


def _major(value: object) -> int:
    if f.word(value)[:1].isalpha():
        return m.enum(Level)(value)
    return f.within(parse_whole, Level.UNDEFINE, limits.PRIORITY)(value)


def _take_carried(fields: f.Fields, notes: m.Notes) -> dict[str, str]:
    """What decides nothing here, but the reports show."""
    if group := fields.take("groupId", f.word, ""):
        notes.append(Problem("groupId", "is only reported; quotas belong to queues"))
    if cpuset := fields.take("cpusetMode", m.enum(CpusetMode), None):
        notes.append(Problem("cpusetMode", "is only reported; CPUs are not pinned"))
    if tags := dict(m.parameters(fields, "metaTags")):
        notes.append(Problem("metaTags", "META_TAG_WORKDIR is only reported, and the rest unused"))
    configs = dict(
        each.partition("=")[::2] for each in fields.take("containerConfigs", f.words, [])
    )
    if configs:
        notes.append(Problem("containerConfigs", "replicas are plain processes"))
    return {
        "GROUPID": group,
        "REQUIREMENTID": fields.take("requirementId", f.word, ""),
        "CPUSETMODE": cpuset.name if cpuset else "",
        "WORKDIRTAG": tags.get("META_TAG_WORKDIR", ""),
        "SHARE_CPU": configs.get("CPU_RESERVED_TO_SHARE_NUM", ""),
    }


def _take_launch(fields: f.Fields, notes: m.Notes) -> dict[str, Any]:
    launch, programs = m.inner(fields, "launchTemplate"), []
    for process in m.repeated(launch, "processes"):
        command = process.need("cmd", lambda value: shlex.split(f.text(value)), list[str]())
        command += [word for pair in m.parameters(process, "args") for word in pair if word]
        program: dict[str, Any] = {"command": command, "env": dict(m.parameters(process, "envs"))}
        if (seconds := process.take("stopTimeout", m.int32, None)) is not None:
            program["grace"] = f"{seconds}s"
        if (restarts := process.take("restartCountLimit", m.int32, None)) is not None:
            program["retries"] = restarts
        m.pass_over(process, notes, dict.fromkeys(_UNUSED_IN_PROCESS, "is not used"))
        programs.append(program)
    if len(programs) > 1:
        notes.append(Problem("processes", "only the first is run"))
    m.pass_over(launch, notes, dict.fromkeys(_UNUSED_IN_LAUNCH, "is not used"))
    launch.finish()
    return programs[0] if programs else {}
