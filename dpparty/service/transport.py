"""gRPC with mutual TLS, and a `Transport` at each end of a stream. Each message is a raw frame."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import grpc

from dpparty.crypto.channel import MAX_FRAME_BYTES
from dpparty.errors import ProtocolError
from dpparty.service.identity import TLS_NAME

# Read when the first connection or server is made. Otherwise gRPC prints each failed handshake.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

FRAMES_UNDER_WAY = 16
CLOSE_SECONDS = 10

_OPTIONS = [
    # A frozen or cut-off peer is noticed within 12 s, even while this side only waits.
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 8000),
    ("grpc.http2.ping_timeout_ms", 8000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    # A fixed window: it fills a long link from the first frame, and bounds what a peer can queue.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", FRAMES_UNDER_WAY * MAX_FRAME_BYTES),
    ("grpc.http2.max_frame_size", 2 * MAX_FRAME_BYTES),
]
_CLIENT_OPTIONS = [
    ("grpc.ssl_target_name_override", TLS_NAME),
    ("grpc.use_local_subchannel_pool", 1),  # a new connection never inherits an old one's backoff
    ("grpc.min_reconnect_backoff_ms", 5000),  # how long connecting may take
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # they keep a copy of what was sent
    ("grpc.service_config_disable_resolution", 1),
]
_SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second node would silently share the port
    ("grpc.max_concurrent_streams", 8),  # on one connection
    ("grpc.max_receive_message_length", MAX_FRAME_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.server_handshake_timeout_ms", 10_000),
]


def connect(address: str, tls_pem: str, peer_root: str) -> grpc.Channel:
    """A connection that only the holder of `peer_root` can answer."""
    pem = tls_pem.encode()
    credentials = grpc.ssl_channel_credentials(peer_root.encode(), pem, pem)
    return grpc.secure_channel(f"dns:///{address}", credentials, _OPTIONS + _CLIENT_OPTIONS)


def listen(
    address: str, certificates: Callable[[], tuple[str, str]], max_calls: int
) -> tuple[grpc.Server, int]:
    """A server, not yet started, and its port. It raises RuntimeError if it cannot listen.

    `certificates` gives this side's TLS PEM and the callers' roots, anew for each connection.
    """

    def configuration() -> grpc.ServerCertificateConfiguration:
        pem, roots = (text.encode() for text in certificates())
        return grpc.ssl_server_certificate_configuration([(pem, pem)], roots)

    credentials = grpc.dynamic_ssl_server_credentials(
        configuration(), configuration, require_client_authentication=True
    )
    server = grpc.server(
        ThreadPoolExecutor(max_calls),
        options=_OPTIONS + _SERVER_OPTIONS,
        maximum_concurrent_rpcs=max_calls,
    )
    return server, server.add_secure_port(address, credentials)


class _Stream:
    def __init__(self, frames: Iterator[bytes], call: grpc.RpcContext) -> None:
        self._frames = frames
        self._call = call

    def receive(self) -> bytes:
        try:
            return next(self._frames)
        except (StopIteration, grpc.RpcError) as error:
            raise ProtocolError("The connection broke.") from error

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """Break the stream if the block takes longer: a live peer may still say nothing."""
        timer = threading.Timer(seconds, self._call.cancel)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


class ClientStream(_Stream):
    """The caller's end. Leaving its `with` block delivers what was sent, unless by an error."""

    def __init__(self, connection: grpc.Channel, method: str) -> None:
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(FRAMES_UNDER_WAY)
        start: Any = connection.stream_stream(method)
        call = start(self._outgoing())
        super().__init__(call, call)
        call.add_done_callback(lambda _: self._room.release())

    def send(self, frame: bytes) -> None:
        if self._call.is_active():
            self._room.acquire()
        while not self._call.is_active():
            self.receive()  # raises with the peer's reason, after the frames that it had sent
        self._outbox.put(frame)

    def _outgoing(self) -> Iterator[bytes]:
        while (frame := self._outbox.get()) is not None:
            yield frame
            self._room.release()

    def __enter__(self) -> "ClientStream":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._outbox.put(None)
        if error_type is None:
            with self.deadline(CLOSE_SECONDS), suppress(ProtocolError):
                self.receive()
        self._call.cancel()


class ServerStream(_Stream):
    """The callee's end."""

    def __init__(
        self, frames: Iterator[bytes], context: grpc.ServicerContext, send: Callable[[bytes], None]
    ) -> None:
        super().__init__(frames, context)
        self._send = send

    def send(self, frame: bytes) -> None:
        if not self._call.is_active():
            raise ProtocolError("The connection broke.")
        self._send(frame)


def stream_handler(
    answer: Callable[[ServerStream, grpc.ServicerContext], None],
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """Serve a `ClientStream` with straight-line code."""

    def handle(
        frames: Iterator[bytes], context: grpc.ServicerContext, send: Callable[[bytes | None], None]
    ) -> None:
        answer(ServerStream(frames, context, send), context)
        send(None)

    # As in gRPC's own health service: the handler is given `send`, and needs no second thread.
    handle.experimental_non_blocking = True  # type: ignore[attr-defined]
    return grpc.stream_stream_rpc_method_handler(handle)
