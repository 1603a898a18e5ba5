"""Choose the checks that apply to this host, and run them side by side against one deadline."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from functools import partial
from typing import NamedTuple

from gangline.cli.doctor import cluster, host, kafka
from gangline.cli.doctor.findings import Finding, Result
from gangline.cli.patience import in_background
from gangline.cli.settings import apply_settings
from gangline.local.home import Home
from gangline.local.joining import memberships
from gangline.local.parts import recorded_parts
from gangline.model.base import Refused
from gangline.wire.settings import Settings


class Probe(NamedTuple):
    check: str
    run: Callable[[], Iterable[Finding]]
    if_it_hangs: str = ""


_KAFKA_HANGS = "Kafka may be suspended, overloaded or behind a firewall, or expect TLS."
_API_HANGS = "An API waits while Kafka is away. Run `gangline doctor` on its host."


def examine(timeout_s: float) -> list[Finding]:
    probes: list[Probe] = []

    def choose() -> Iterator[Finding]:
        for each in _plan(Home()):
            if isinstance(each, Probe):
                probes.append(each)
            else:
                yield each

    # Even choosing reads the home, which may be on a mount that hangs.
    planning = Probe("home", choose, "Check the disk or mount that GANGLINE_HOME is on.")
    return _run([planning], timeout_s) + _run(probes, timeout_s)


def _plan(home: Home) -> Iterator[Probe | Finding]:
    try:
        apply_settings()
        yield Finding("settings", Result.OK, "no key or variable is misspelt")
    except Refused as refusal:
        for problem in refusal.problems:
            yield Finding("settings", Result.FAILED, problem)
    yield Probe("disk", partial(host.check_disk, home), "Check the mount.")
    yield Probe("devices", host.check_devices, "The driver hangs; read `dmesg`, and reboot.")

    given, ours, url = Settings.from_environment(), home.cluster(), home.api_url()
    parts, enrolled = recorded_parts(home), memberships(home)
    if ours.broker_ports if ours else not (given.brokers or url or enrolled):
        yield Probe("java", host.check_java, "`java -version` hangs; install Java again.")
    if parts:
        yield Probe("parts", partial(host.check_parts, home, parts))
    for node, membership in enrolled.items():
        yield Probe("agent", partial(host.check_agent, home, node))
        yield Probe("kafka", partial(kafka.check_as_agent, membership.settings), _KAFKA_HANGS)
        yield Probe("api", partial(cluster.check_way_back, membership), _API_HANGS)
    if given.brokers or (ours and (parts or not ours.broker_ports)):
        run = partial(kafka.check_kafka, home.settings(), with_lag=not url)
        yield Probe("kafka", run, _KAFKA_HANGS)
    if url:
        yield Probe("api", lambda: cluster.check_api(home.client()), _API_HANGS)
    elif ours and not parts:
        yield Finding("cluster", Result.WARNING, f"{home.path} is down", "Run `gangline up`.")
    elif not (given.brokers or enrolled or parts):
        advice = "Start one with `gangline up`, or use one with `gangline login URL`."
        yield Finding("cluster", Result.SKIPPED, "none is known here", advice)


def _run(probes: list[Probe], timeout_s: float) -> list[Finding]:
    """What a probe found before it hung or broke is kept."""
    found: list[list[Finding]] = [[] for _ in probes]

    def collect(probe: Probe, findings: list[Finding]) -> None:
        for finding in probe.run():
            findings.append(finding)

    futures = [in_background(partial(collect, *pair)) for pair in zip(probes, found, strict=True)]
    wait(futures, timeout_s)
    everything = []
    for probe, future, findings in zip(probes, futures, found, strict=True):
        done = future.done()
        everything += findings
        if not done:
            detail = f"no answer within {timeout_s:g} s"
            everything.append(Finding(probe.check, Result.FAILED, detail, probe.if_it_hangs))
        elif error := future.exception():
            everything.append(Finding(probe.check, Result.FAILED, str(error) or repr(error)))
    return everything
