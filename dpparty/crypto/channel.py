"""An ordered stream of bytes between the two owners, over any transport.

Every size in the protocol is public, so the stream carries no lengths: the reader says how many
bytes it expects, and a peer cannot make it hold more than that and one frame.
"""

import math
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpparty.errors import ProtocolError

MAX_FRAME_BYTES = 1 << 18

Scalar = TypeVar("Scalar", bound=np.generic)


class Transport(Protocol):
    """Carries frames in order. Both calls raise `ProtocolError` when the peer is gone.

    `send` may block for flow control, but not before eight frames are under way.
    """

    def send(self, frame: bytes) -> None: ...

    def receive(self) -> bytes: ...


class Channel:
    """Gathers small writes into frames, which leave when full or when this side must listen."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._outgoing = bytearray()
        self._incoming = memoryview(b"")
        self._awaits_reply = False
        self.bytes_sent = 0
        self.bytes_received = 0
        self.round_trips = 0

    def send(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while len(rest) >= (room := MAX_FRAME_BYTES - len(self._outgoing)):
            self._outgoing += rest[:room]
            rest = rest[room:]
            self.flush()
        self._outgoing += rest

    def flush(self) -> None:
        """Send what is gathered. Whoever speaks last must call this."""
        if self._outgoing:
            self._transport.send(bytes(self._outgoing))
            self.bytes_sent += len(self._outgoing)
            self._outgoing.clear()
            self._awaits_reply = True

    def receive(self, size: int) -> memoryview:
        if size <= len(self._incoming):
            return self._take(size)
        self.flush()
        self.round_trips += self._awaits_reply
        self._awaits_reply = False
        parts = [self._take(size)]
        while size := size - len(parts[-1]):
            frame = self._transport.receive()
            if not 0 < len(frame) <= MAX_FRAME_BYTES:
                raise ProtocolError("The other owner sent a frame of a size that is not allowed.")
            self.bytes_received += len(frame)
            self._incoming = memoryview(frame)
            parts.append(self._take(size))
        return memoryview(b"".join(parts))

    def send_array(self, array: NDArray[Any]) -> None:
        self.send(array.tobytes())

    def receive_array(self, shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
        """The peer's `send_array`, read-only."""
        return np.ndarray(shape, dtype, self.receive(math.prod(shape) * np.dtype(dtype).itemsize))

    def send_integers(self, integers: list[int], bits: int) -> None:
        self.send(b"".join(integer.to_bytes((bits + 7) // 8) for integer in integers))

    def receive_integers(self, count: int, bits: int) -> list[int]:
        return [int.from_bytes(self.receive((bits + 7) // 8)) for _ in range(count)]

    def exchange(self, array: NDArray[Scalar]) -> NDArray[Scalar]:
        """Swap small arrays (under eight frames) of one shape and type."""
        self.send_array(array)
        self.flush()
        return self.receive_array(array.shape, array.dtype.type)

    def _take(self, size: int) -> memoryview:
        taken, self._incoming = self._incoming[:size], self._incoming[size:]
        return taken
