"""What the threads of a serving node share, and the streams on which it talks to other owners."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from dpparty.crypto.channel import Channel
from dpparty.crypto.paillier import PaillierKeys
from dpparty.errors import ProtocolError, Refused
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import PROTOCOL_VERSION, calling
from dpparty.service.home import Home
from dpparty.service.transport import ClientStream, ServerStream
from dpparty.service.trust import Party
from dpparty.study.limits import MAX_COUNTS

OWNERS_SERVICE = "dpparty.v1.Owners"
TALK_SECONDS = 60
"""For any exchange between owners but the selection."""
MAX_MESSAGE_BYTES = 8 * MAX_COUNTS + (1 << 20)

Kind = TypeVar("Kind", bound=Message)


@dataclass
class Link:
    """One stream to another owner."""

    peer: Party
    stream: ClientStream | ServerStream
    channel: Channel

    @property
    def is_caller(self) -> bool:
        return isinstance(self.stream, ClientStream)

    def send(self, message: Message) -> None:
        encoded = message.SerializeToString()
        self.channel.send(len(encoded).to_bytes(4))
        self.channel.send(encoded)

    def receive(self, kind: type[Kind], max_bytes: int = MAX_MESSAGE_BYTES) -> Kind:
        size = int.from_bytes(self.channel.receive(4))
        if size > max_bytes:
            raise ProtocolError(f"{self.peer.name} sent a message that is too long.")
        try:
            return kind.FromString(bytes(self.channel.receive(size)))
        except DecodeError:
            raise ProtocolError(f"{self.peer.name} sent a malformed message.") from None


@dataclass
class Run:
    """The release in the run slot, from just before its charge until it is stored or has failed."""

    id: str
    progress: tuple[int, int, str] = (0, 0, "")


class Node:
    def __init__(self, home: Home, *, simulated: bool = False) -> None:
        self.home = home
        self.simulated = simulated
        self.keys = PaillierKeys()
        self.peer_moduli: dict[str, int] = {}
        self.stopping = threading.Event()
        self.is_healthy = True
        self.run_slot = threading.Lock()
        self.run: Run | None = None
        self.obstacles: dict[tuple[str, str], str] = {}
        """By peer and job: why the last try failed."""
        self.told: dict[str, tuple[object, float, float]] = {}
        """By unsettled release: what the peer last heard, when, and how soon to repeat it."""
        self.traffic: Counter[str] = Counter()
        self.changes = 0
        self._changed = threading.Condition()
        home.ledger.on_change = self.announce

    def announce(self) -> None:
        with self._changed:
            self.changes += 1
            self._changed.notify_all()

    def wait(self, changes_seen: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.changes != changes_seen, seconds)

    @contextmanager
    def call(self, peer: Party, method: str) -> Iterator[Link]:
        with (
            calling(self.home, peer) as connection,
            ClientStream(connection, f"/{OWNERS_SERVICE}/{method}") as stream,
            self._link(peer, stream) as link,
        ):
            link.send(wire.Hello(protocol_version=PROTOCOL_VERSION))
            yield link

    def answer(
        self, peer: Party, stream: ServerStream, half: Callable[["Node", Link], None]
    ) -> None:
        """The other end of `call`."""
        with self._link(peer, stream) as link:
            with stream.deadline(TALK_SECONDS):
                version = link.receive(wire.Hello).protocol_version
            if version != PROTOCOL_VERSION:
                raise Refused(
                    f"{peer.name} speaks protocol version {version}, and {self.home.name} version "
                    f"{PROTOCOL_VERSION}. The one that is behind must upgrade dpparty."
                )
            half(self, link)

    @contextmanager
    def _link(self, peer: Party, stream: ClientStream | ServerStream) -> Iterator[Link]:
        channel = Channel(stream)
        try:
            yield Link(peer, stream, channel)
            channel.flush()
        finally:
            with self._changed:
                self.traffic["bytes"] += channel.bytes_sent + channel.bytes_received
                self.traffic["round_trips"] += channel.round_trips
