import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from dpparty.crypto import base_transfer, transfer
from dpparty.crypto.blocks import CHUNK, TweakedHash
from dpparty.crypto.channel import Channel
from dpparty.errors import ProtocolError
from tests.parties import run_both, transports


def test_the_hash_is_tmmo_under_a_key_that_changes():
    def tmmo(block, counter):
        label = b"dpparty/v1/hash-key" + bytes(16) + counter.to_bytes(8)
        aes = Cipher(algorithms.AES(hashlib.sha256(label).digest()[:16]), modes.ECB()).encryptor()

        def permute(number):
            return int.from_bytes(aes.update(number.to_bytes(16, "little")), "little")

        return permute(permute(block) ^ (counter + ((counter + 1) << 64))) ^ permute(block)

    hash_, blocks = TweakedHash(bytes(16)), np.tile(np.array([5, 7], np.uint64), (CHUNK, 1))
    for counter in (0, 2 * CHUNK):
        assert int.from_bytes(hash_(blocks)[0].tobytes(), "little") == tmmo(5 + (7 << 64), counter)


def test_no_tweak_is_used_twice():
    hash_ = TweakedHash(bytes(16))
    hashes = np.concatenate([hash_(np.zeros((size, 2), np.uint64)) for size in (1, 1, 500, 3, 500)])
    assert len(np.unique(hashes, axis=0)) == len(hashes)


def test_a_base_transfer_gives_the_chosen_key_only():
    choices = np.array([0, 1, 1, 0, 1], np.uint8)
    both, chosen = run_both(
        lambda channel, leads: (
            base_transfer.send_keys(channel, 5)
            if leads
            else base_transfer.receive_keys(channel, choices)
        )
    )
    assert (chosen == both[choices, range(5)]).all()
    assert (chosen != both[1 - choices, range(5)]).all()


@pytest.mark.parametrize("point", [bytes(32), b"\x01" + bytes(31), b"\xff" * 32])
@pytest.mark.parametrize("sends", [True, False])
def test_a_point_outside_the_group_is_refused(point, sends):
    peer, own = transports()
    peer.send(point)
    with pytest.raises(ProtocolError, match="group"):
        if sends:
            base_transfer.send_keys(Channel(own), 1)
        else:
            base_transfer.receive_keys(Channel(own), np.zeros(1, np.uint8))


@pytest.mark.parametrize("leader_sends", [True, False])
def test_extended_transfers_across_the_edges_of_batches(leader_sends):
    sizes = [1, 7, 65_400, 1, 140_000]
    choices = [np.random.default_rng(size).integers(0, 2, size, np.uint8) for size in sizes]

    def half(channel, leads):
        sender, receiver = transfer.connect(channel, leads)
        if leads == leader_sends:
            return [sender.pads(size) for size in sizes]
        return [receiver.pads(bits) for bits in choices]

    offered, chosen = run_both(half)[:: 1 if leader_sends else -1]
    for pads, got, bits in zip(offered, chosen, choices, strict=True):
        assert (got == pads[bits, np.arange(len(bits))]).all()
    words = np.concatenate([pads.ravel() for pads in offered])
    assert len(np.unique(words)) == len(words)


def test_blocks_differ_by_one_offset_that_is_new_in_each_session():
    def offset_of_a_session():
        def half(channel, leads):
            sender, receiver = transfer.connect(channel, leads)
            return sender.blocks(100) if leads else receiver.blocks(np.ones(100, np.uint8))

        (offset,) = np.unique(np.bitwise_xor(*run_both(half)), axis=0)
        return offset

    first, second = offset_of_a_session(), offset_of_a_session()
    assert first[0] & second[0] & 1
    assert (first != second).all()


def test_the_sender_sees_noise_when_every_choice_is_zero():
    def half(channel, leads):
        sender, receiver = transfer.connect(channel, leads)
        return sender.blocks(200_000) if leads else receiver.blocks(np.zeros(200_000, np.uint8))

    ends = transports()
    run_both(half, ends)
    seen = np.frombuffer(b"".join(ends[0].received), np.uint8)
    assert stats.chisquare(np.bincount(seen)).pvalue > 1e-9
