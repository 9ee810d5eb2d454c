"""The `Transport` contract, over real gRPC with TLS."""

import threading
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from dpparty.crypto.channel import MAX_FRAME_BYTES, Channel
from dpparty.errors import ProtocolError
from dpparty.service.identity import make_root, make_tls_pem
from dpparty.service.transport import ClientStream, connect, listen, stream_handler


@contextmanager
def stream_to(answer):
    (server_key, server_root), (key, root) = make_root("server"), make_root("client")
    pem = make_tls_pem(server_key, server_root)
    server, port = listen("127.0.0.1:0", lambda: (pem, root), max_calls=2)
    handlers = {"Talk": stream_handler(lambda stream, _: answer(stream))}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", handlers)])
    server.start()
    try:
        with (
            connect(f"127.0.0.1:{port}", make_tls_pem(key, root), server_root) as connection,
            ClientStream(connection, "/test/Talk") as stream,
            stream.deadline(30),
        ):
            yield stream
    finally:
        server.stop(None).wait()


def test_a_message_far_past_grpcs_limit_arrives_whole():
    data = np.random.default_rng(1).bytes(20_000_000)

    def echo(stream):
        channel = Channel(stream)
        channel.send(channel.receive(len(data)))
        channel.flush()

    with stream_to(echo) as stream:
        channel = Channel(stream)
        channel.send(data)
        assert bytes(channel.receive(len(data))) == data


def test_both_ends_can_send_eight_frames_before_either_reads():
    both_sent = threading.Barrier(2, timeout=30)

    def talk(stream):
        for number in range(8):
            stream.send(bytes([number]) * MAX_FRAME_BYTES)
        both_sent.wait()
        return [stream.receive()[0] for _ in range(8)]

    with stream_to(talk) as stream:
        assert talk(stream) == list(range(8))


def test_closing_delivers_the_last_frames():
    received = []
    with stream_to(lambda stream: received.extend(stream.receive() for _ in range(40))) as stream:
        for _ in range(40):
            stream.send(bytes(MAX_FRAME_BYTES))
    assert len(received) == 40


def test_a_peer_that_is_gone_or_silent_is_an_error():
    with stream_to(lambda _: None) as stream:
        with pytest.raises(ProtocolError):
            for _ in range(1000):
                stream.send(bytes(MAX_FRAME_BYTES))
        with pytest.raises(ProtocolError):
            stream.receive()

    done = threading.Event()
    with stream_to(lambda _: done.wait(30)) as stream:
        with pytest.raises(ProtocolError), stream.deadline(0.05):
            for _ in range(1000):  # until flow control holds it
                stream.send(bytes(MAX_FRAME_BYTES))
        done.set()
