"""What `up` will run: on which addresses and ports, and with which certificates."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gangline.local import broker
from gangline.local.home import Cluster, Home
from gangline.local.ports import LOOPBACK, Address, choose_port, endpoint, listen
from gangline.local.tls import Certificate
from gangline.model.base import Refused
from gangline.wire.settings import Settings

# Enrolled hosts remember these, so a taken one is an error and never a reason to move.
PUBLIC_PORTS = (8420, 9093)


@dataclass(frozen=True)
class UpOptions:
    brokers: str | None = None
    nodes: int | None = None  # None runs one agent, for this host
    devices: int | None = None
    pools: int | None = None
    port: int | None = None
    broker_port: int | None = None
    listen: str | None = None  # None keeps the cluster private
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None
    label: tuple[str, ...] = ()  # for this host's agents

    def flags(self) -> list[str]:
        return [
            f"--{key.replace('_', '-')}={each}"
            for key, value in vars(self).items()
            for each in (value if isinstance(value, tuple) else [value])
            if each is not None
        ]


class Plan(NamedTuple):
    cluster: Cluster
    broker: broker.Broker | None
    api_flags: list[str]
    address: str  # of this host's agents


def plan_cluster(home: Home, options: UpOptions) -> Plan:
    theirs = Certificate.given(options.tls_cert, options.tls_key, options.tls_ca)
    if options.listen is not None:
        return _plan_shared(home, options, Address.parse(options.listen), theirs)
    if theirs:
        raise Refused("--tls-cert goes only with --listen")
    last, given = home.cluster(), Settings.from_environment(brokers=options.brokers)
    api_port = choose_port(options.port, last.api_port if last else None, "--port")
    if given.brokers:
        private, cluster = None, Cluster(given, given, api_port)
    else:
        private = _private_broker(home, options.broker_port, [api_port])
        cluster = _cluster_on(private, api_port)
    return Plan(cluster, private, [f"--port={api_port}"], LOOPBACK)


def _plan_shared(
    home: Home, options: UpOptions, address: Address, theirs: Certificate | None
) -> Plan:
    from gangline.local.authority import own_certificate

    last, given = home.cluster(), Settings.from_environment(brokers=options.brokers)
    usual = (last and last.public_ports) or PUBLIC_PORTS
    api_port, hosts_port = options.port or usual[0], options.broker_port or usual[1]
    listen(address.bind, api_port, "--port or --listen").close()
    own = own_certificate(home.folder("tls"), _names_of(address))
    shown = theirs or own
    # So that a bad file is refused before anything starts.
    shown.server_context()
    shown.authority()
    url = f"https://{endpoint(address.name, api_port)}"
    flags = [f"--host={address.bind}", f"--port={api_port}", f"--url={url}", "--shared"]
    if given.brokers:
        private, cluster = None, Cluster(given, given, api_port)
        # Hosts are never given a credential for a Kafka that they would reach unencrypted.
        brokers, brokers_ca = given.brokers if given.ssl_context() else "", given.tls_ca_file
    else:
        listen(address.bind, hosts_port, "--broker-port").close()
        private = _private_broker(home, None, [api_port, hosts_port])._replace(
            sharing=broker.Sharing(address, hosts_port, own, shown)
        )
        cluster = _cluster_on(private, api_port)
        brokers, brokers_ca = endpoint(address.name, hosts_port), str(shown.authority_file or "")
    cluster.public_ports = (api_port, hosts_port)
    cluster.agent_settings = replace(
        cluster.agent_settings, api_ca_file=str(shown.authority_file or "")
    )
    flags += [*shown.flags(), f"--host-brokers={brokers}", f"--host-brokers-ca={brokers_ca}"]
    return Plan(cluster, private, flags, address.name)


def _names_of(address: Address) -> list[str]:
    """All by which people may call the API."""
    import psutil

    names = [address.name, socket.gethostname(), "localhost", LOOPBACK]
    if address.bind != address.name:
        found = (each for interface in psutil.net_if_addrs().values() for each in interface)
        names += [each.address for each in found if each.family == socket.AF_INET]
    return names


def _private_broker(home: Home, asked: int | None, taken: list[int]) -> broker.Broker:
    last = home.cluster()
    ports = (last and last.broker_ports) or (None, None)
    port = choose_port(asked, ports[0], "--broker-port", taken)
    controller_port = choose_port(None, ports[1], "--broker-port", [*taken, port])
    return broker.Broker.private(home, port, controller_port)


def _cluster_on(private: broker.Broker, api_port: int) -> Cluster:
    owner, agent = private.settings(broker.OWNER), private.settings(broker.AGENT)
    owner = owner.with_registry_of(Settings.from_environment())
    return Cluster(owner, agent, api_port, (private.port, private.controller_port))
