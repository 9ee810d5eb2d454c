import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.crypto.channel import MAX_FRAME_BYTES, Channel
from dpparty.errors import ProtocolError
from tests.parties import run_both, transports

SIZES = st.sampled_from([0, 1, 7, MAX_FRAME_BYTES - 1, MAX_FRAME_BYTES, 5 * MAX_FRAME_BYTES + 3])


@given(st.lists(SIZES, max_size=6))
def test_messages_of_any_size_arrive_whole_in_bounded_frames(sizes):
    messages = [np.random.default_rng(i).bytes(size) for i, size in enumerate(sizes)]
    ends = transports()
    sender, receiver = map(Channel, ends)
    for message in messages:
        sender.send(message)
    sender.flush()
    assert [bytes(receiver.receive(size)) for size in sizes] == messages
    assert all(len(frame) <= MAX_FRAME_BYTES for frame in ends[1].received)
    assert sender.bytes_sent == receiver.bytes_received == sum(sizes)


def test_each_wait_for_a_reply_is_a_round_trip():
    def half(channel, leads):
        got = [channel.exchange(np.array([i, leads]))[1] for i in range(3)]
        return got, channel.round_trips

    assert run_both(half) == [([0, 0, 0], 3), ([1, 1, 1], 3)]


@pytest.mark.parametrize("size", [0, MAX_FRAME_BYTES + 1])
def test_an_empty_or_oversized_frame_is_refused(size):
    peer, own = transports()
    peer.send(bytes(size))
    with pytest.raises(ProtocolError, match="size"):
        Channel(own).receive(1)
