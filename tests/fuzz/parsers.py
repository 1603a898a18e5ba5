"""Every parser of ours, with good input to start from. Each may only return or refuse."""

import contextlib
import json
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

from gangline.agent.devices import ascend, ascend_links
from gangline.agent.health.checks import parse_check
from gangline.agent.health.xids import XidParser
from gangline.formats import fields as f
from gangline.formats.documents import parse_documents, parse_json
from gangline.formats.jobs import brief_document, read_jobs
from gangline.formats.policy import parse_policy
from gangline.formats.reservations.definition import take_reservation
from gangline.formats.reservations.moments import Clock
from gangline.formats.sbatch import read_sbatch
from gangline.formats.scenario import parse_scenario
from gangline.formats.traces import TraceOptions, read_trace
from gangline.model import units
from gangline.model.base import Refused
from gangline.model.node_ranges import expand_nodes, fold_nodes
from gangline.model.requests import AddReservation, ApplyPolicy, SubmitJob
from gangline.reports.usage.periods import read_period
from gangline.webhooks.endpoints import read_endpoints
from gangline.wire.codec import Decoder, encode
from tests.fuzz.mutations import changed_document, changed_text

# One JSON list to a line: the parser, and an input from its own tests.
SEEDS = {}
for line in Path(__file__).with_name("seeds.jsonl").read_text().splitlines():
    name, seed = json.loads(line)
    SEEDS.setdefault(name, []).append(seed)

NOW = 1_800_000_000_000
_DECODER = Decoder()


def _travels(request):
    """What a parser accepts must reach the decider as it is."""
    assert _DECODER.decode(encode(request), type(request)) == request


def _submit(spec):
    _travels(SubmitJob("r", "ada", spec))
    try:
        sent = json.loads(json.dumps(brief_document(spec)))
        assert read_jobs([sent], "request", "").specs == [spec]
    except Refused as refusal:
        raise AssertionError("the API would refuse what the command accepted") from refusal


def jobs(documents, _):
    for spec in read_jobs([documents], "file", "/work").specs[:3]:
        _submit(spec)


def sbatch(text, _):
    _submit(read_sbatch(text, "job.sbatch", "/work", {"HOME": "/home/ada"})[0])


def policy(document, _):
    _travels(ApplyPolicy("r", "ada", parse_policy(document, "file")))


def reservation(document, _):
    spec = take_reservation(fields := f.Fields(document, []), Clock(NOW, UTC))
    if not fields.problems:
        _travels(AddReservation("r", "ada", spec))


def scenario(document, _):
    parse_scenario(document, "file", [])


def trace(content, file):
    if not isinstance(content, str):
        content = "\n".join(map(json.dumps, content if isinstance(content, list) else [content]))
    file.write_text(content)
    read_trace(file, TraceOptions(node_names=["n0", "n1"]))


def webhooks(document, file):
    file.touch(0o600)
    file.write_text(json.dumps(document))
    read_endpoints(file)


def syntax(text, _):
    for parse in (parse_json, parse_documents):
        with contextlib.suppress(Refused):
            parse(text.encode(), "file")


def quantity(text, _):
    for kind in ("whole", "cpu", "memory", "amount", "devices", "duration"):
        with contextlib.suppress(ValueError):
            assert isinstance(getattr(units, f"parse_{kind}")(text), int)


def nodes(text, _):
    with contextlib.suppress(ValueError):
        fold_nodes(expand_nodes(text, most=1000))


def date(text, _):
    with contextlib.suppress(ValueError):
        Clock(NOW, ZoneInfo("Europe/Paris")).read(text, NOW)
    with contextlib.suppress(Refused):
        read_period(text, None, None, NOW, NOW - 1000).shown()
    read_period("2020-01-01", text, None, NOW).shown()


def check(text, _):
    with contextlib.suppress(ValueError):
        parse_check(text)


def kernel_log(text, _):
    parser = XidParser()
    for line in text.splitlines():
        parser.feed(line)


def npu_smi(text, _):
    ascend_links.link_of("", text)
    if rows := ascend.parse_info(text):
        ascend.product_of(rows)


PARSERS = [
    *(jobs, sbatch, policy, reservation, scenario, trace, webhooks, syntax),
    *(quantity, nodes, date, check, kernel_log, npu_smi),
]


def changed_input(rng, parser):
    seeds = SEEDS[parser.__name__]
    seed = rng.choice(seeds)
    alike = [each for each in seeds if isinstance(each, str) == isinstance(seed, str)]
    return (changed_text if isinstance(seed, str) else changed_document)(rng, seed, alike)
