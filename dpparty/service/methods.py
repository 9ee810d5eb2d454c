"""Every method that a node serves, and who may call it.

All are served as two-way streams, which on the wire also fits a call with one message. So the
caller's role is checked, and its calls are counted, before the node waits for a single byte.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1.health_pb2 import HealthCheckRequest

from dpparty.errors import NotFinished, ProtocolError
from dpparty.service import api, charges, monitoring, records, run
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import answering
from dpparty.service.node import OWNERS_SERVICE, Node
from dpparty.service.transport import ServerStream, stream_handler
from dpparty.service.trust import Party, Role

RELEASES_SERVICE = "dpparty.v1.Releases"
RELEASES_CALLS = 128
"""At once, for all callers together. So coordinators cannot crowd out the other services."""
OTHER_CALLS = 8
"""At once, for each party."""
MAX_CALLS = RELEASES_CALLS + 8 * OTHER_CALLS
_REQUEST_SECONDS = 10

_ANYONE = (Role.COORDINATOR, Role.OWNER)
_COORDINATOR = (Role.COORDINATOR,)
_OWNER = (Role.OWNER,)

Answer = Callable[[Node, Party, ServerStream], None]


def _replying(kind: type[Message], replies: Callable[[Node, Party, Any], Iterator[Any]]) -> Answer:
    """An ordinary protobuf method: one request, then one reply or several."""

    def answer(node: Node, caller: Party, stream: ServerStream) -> None:
        try:
            with stream.deadline(_REQUEST_SECONDS):
                request = kind.FromString(stream.receive())
        except DecodeError:
            raise ProtocolError("The request is malformed.") from None
        for reply in replies(node, caller, request):
            stream.send(reply.SerializeToString())

    return answer


_METHODS: dict[str, dict[str, tuple[tuple[Role, ...], Answer]]] = {
    RELEASES_SERVICE: {
        "Describe": (_ANYONE, _replying(wire.Empty, api.describe)),
        "GetStudy": (_COORDINATOR, _replying(wire.StudyName, api.get_study)),
        "Submit": (_COORDINATOR, _replying(wire.SignedRequest, api.submit)),
        "Watch": (_COORDINATOR, _replying(wire.ReleaseId, api.watch)),
        "Fetch": (_COORDINATOR, _replying(wire.ReleaseId, api.fetch)),
        "List": (_COORDINATOR, _replying(wire.ReleaseId, api.list_releases)),
    },
    OWNERS_SERVICE: {
        "Sync": (_OWNER, partial(Node.answer, half=records.answer_sync)),
        "Compare": (_OWNER, partial(Node.answer, half=charges.answer_compare)),
        "Run": (_OWNER, partial(Node.answer, half=run.follow)),
    },
    "grpc.health.v1.Health": {
        "Check": (_ANYONE, _replying(HealthCheckRequest, monitoring.answer_check)),
        "Watch": (_ANYONE, _replying(HealthCheckRequest, monitoring.answer_watch)),
    },
}


def handlers(node: Node) -> list[grpc.GenericRpcHandler]:
    calls: Counter[str] = Counter()
    lock = threading.Lock()

    @contextmanager
    def counted(service: str, caller: Party) -> Iterator[None]:
        is_shared = service == RELEASES_SERVICE
        key, limit = (service, RELEASES_CALLS) if is_shared else (caller.fingerprint, OTHER_CALLS)
        with lock:
            if calls[key] >= limit:
                raise NotFinished(f"{node.home.name} has too many calls open.")
            calls[key] += 1
        try:
            yield
        finally:
            with lock:
                calls[key] -= 1

    def handler(service: str, method: str) -> "grpc.RpcMethodHandler[bytes, bytes]":
        roles, answer = _METHODS[service][method]

        def handle(stream: ServerStream, context: grpc.ServicerContext) -> None:
            with answering(node.home, context, *roles) as caller, counted(service, caller):
                answer(node, caller, stream)

        return stream_handler(handle)

    return [
        grpc.method_handlers_generic_handler(service, {m: handler(service, m) for m in methods})
        for service, methods in _METHODS.items()
    ]
