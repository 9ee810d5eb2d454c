"""The channel's frames, and the selection's messages, which carry no lengths or types."""

from fractions import Fraction
from functools import partial
from types import SimpleNamespace

from dpparty.crypto.channel import MAX_FRAME_BYTES, Channel
from dpparty.errors import ProtocolError
from dpparty.privacy.mechanism import TwoPartySelector
from dpparty.protocol.request import Request
from dpparty.protocol.topdown import noisy_counts, select
from tests.parties import run_both, transports
from tests.protocol.small import mixed_study, random_rows, snapshot_of
from tests.robustness.target import Target

SIZES = (0, 1, 2, 4, 7, 100, MAX_FRAME_BYTES - 1, MAX_FRAME_BYTES, MAX_FRAME_BYTES + 1)


def replaying(frames):
    """A channel whose peer sends these frames, whatever it hears, and then hangs up."""
    frames = iter(frames)

    def receive():
        for frame in frames:
            return frame
        raise ProtocolError("The other owner hung up.")

    return Channel(SimpleNamespace(send=lambda frame: None, receive=receive))


class Frames(Target):
    """Even bytes give the sizes of the frames that arrive, and odd ones the sizes of the reads."""

    seeds = (bytes([5, 3, 1, 4, 2, 0]), bytes([7, 1, 7, 8, 6, 6]))
    STREAM = memoryview(bytes(range(251)) * 20_000)

    def parse(self, data):
        sizes = [SIZES[byte % len(SIZES)] for byte in data[:32]]
        arrivals, reads = sizes[::2], sizes[1::2]
        channel = replaying(
            bytes(self.STREAM[sum(arrivals[:n]) :][:size]) for n, size in enumerate(arrivals)
        )
        for n, size in enumerate(reads):
            assert bytes(channel.receive(size)) == bytes(self.STREAM[sum(reads[:n]) :][:size])
            assert channel.bytes_received < sum(reads[: n + 1]) + MAX_FRAME_BYTES


class Selection(Target):
    """A recorded selection is played to an owner with fresh secrets, so all of it is wrong.

    The first byte picks the side. Each four after it overwrite a stretch: frame, place, size, byte.
    """

    seeds = (b"\0", b"\1")

    def __init__(self, folder, keys):
        super().__init__(folder, keys)
        study = mixed_study()
        self._half = partial(self._select, study, snapshot_of(study, random_rows(study, 200, 0)))
        ends = transports()
        run_both(self._half, ends)
        self._heard = [end.received for end in ends]

    def _select(self, study, snapshot, channel, leads):
        selector = TwoPartySelector(channel, leads, self.keys)
        selection = select(study, Request(Fraction(1), "grid", 1), snapshot, channel, selector)
        assert noisy_counts(selection, snapshot).shape == (selection.cut.cells, 2)

    def restructure(self, data, random):
        edit = random.randbytes(3) + random.choice((b"\0", b"\xff", b"\x7f", b"\x80", b"\1"))
        return data[: 1 + 4 * random.randrange(3)] + edit

    def parse(self, data):
        side = sum(data[:1]) % 2
        frames = [bytearray(frame) for frame in self._heard[side]]
        for at in range(1, min(len(data), 64) - 3, 4):
            number, place, size, byte = data[at : at + 4]
            frame = frames[number % len(frames)]
            start = max(place - 128, 0) * len(frame) // 128
            stretch = slice(start, start + (1 << size % 19))
            frame[stretch] = bytes([byte]) * len(frame[stretch])
        self._half(replaying(map(bytes, frames)), side == 0)
