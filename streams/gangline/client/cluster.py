"""One cluster, as a program sees it. Jobs go through the API, and the rest through Kafka."""

import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, cast

from gangline.client.api import File, TypedApi
from gangline.local.home import Home
from gangline.model.base import Refused
from gangline.model.faults import FaultEvent, FaultKind
from gangline.model.nodes import Registration
from gangline.wire.settings import Settings

if TYPE_CHECKING:
    from gangline.audit.verify import Tally
    from gangline.client.journal import JournalStep
    from gangline.client.link import Link
    from gangline.client.node import Node
    from gangline.client.topics import Message


def connect(
    api: str | None = None,
    token: str | None = None,
    *,
    kafka: Settings | str | None = None,
    home: File | None = None,
) -> "Cluster":
    """What is left out is found as the `gangline` command finds it. Nothing is opened until used.

    `kafka` is whole settings, or brokers to use with the other `GANGLINE_*` variables.
    """
    if token and not api:
        raise Refused("a token goes only with the address of its API")
    return Cluster(Home(Path(home) if home else None), api, token, kafka)


class Cluster(TypedApi):
    """Any thread may call its methods. What a person can put right raises `Refused`."""

    def __init__(
        self, home: Home, url: str | None, token: str | None, kafka: Settings | str | None
    ) -> None:
        super().__init__(home, url, token)
        self._settings = kafka
        self._link: Link | None = None
        self._nodes: list[Node] = []
        self._opening = threading.Lock()

    def publish_fault(
        self,
        node: str,
        code: str,
        *,
        device: int | None = None,
        kind: Literal["occur", "recover", "once"] | FaultKind = "occur",
        message: str = "",
        severity: int | None = None,
        id: str | None = None,
    ) -> FaultEvent:
        """Returns once Kafka has it. Sent again with the same `id`, it counts once."""
        from gangline.client.link import checked
        from gangline.wire.topics import Topic

        fields = node, device, code, cast(FaultKind, kind), message, severity
        fault, link = checked(FaultEvent(id or uuid.uuid4().hex, *fields)), self._kafka()
        link.run(link.send(Topic.FAULTS, fault))
        return fault

    def join(self, name: str, offer: Registration, *, state_file: File | None = None) -> "Node":
        """Be a node. With a state file, its replicas outlive a restart of this program."""
        from gangline.client.node import Node

        self._nodes.append(
            Node(self._kafka(), name, offer, Path(state_file) if state_file else None)
        )
        return self._nodes[-1]

    def journal(self, *, after: str = "", follow: bool = False) -> Iterator["JournalStep"]:
        """Every pool's steps, from the first or after a bookmark. A broken chain is refused."""
        from gangline.client.journal import JournalReader

        link = self._kafka()
        return link.iterate(JournalReader(link.bus, after).read(follow))

    def verify(self) -> list["Tally"]:
        """As `gangline audit verify`: decide every step again, and refuse at any difference."""
        from gangline.audit.live import verify_cluster

        link = self._kafka()
        return link.run(verify_cluster(link.bus.settings))

    def read(
        self,
        topic: str,
        *,
        last: int | None = None,
        follow: bool = False,
        node: str | None = None,
        key: str | None = None,
        ticks: bool = False,
    ) -> Iterator["Message"]:
        """A topic's committed records, oldest first: all of them, or the `last` that match."""
        from gangline.client.topics import TopicReader, Wanted, topic_named

        if last is not None and last < 0:
            raise Refused("last: must not be below 0")
        link = self._kafka()
        named = topic_named(topic, link.bus.settings.cluster)
        reader = TopicReader(link.bus, named, Wanted(node, key, ticks))
        return link.iterate(reader.read(last, follow))

    def close(self) -> None:
        while self._nodes:
            self._nodes.pop().close()
        if self._link:
            self._link.close()
        self._link = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _kafka(self) -> "Link":
        from gangline.client.link import Link

        with self._opening:
            given = self._settings
            self._link = self._link or Link(
                given if isinstance(given, Settings) else self._home.settings(given)
            )
            return self._link
