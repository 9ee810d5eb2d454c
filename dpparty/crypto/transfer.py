"""Oblivious-transfer extension: semi-honest SoftSpokenOT (Roy, 2022) with k = 4.

In each transfer the sender gets a block q, and the receiver gets q ⊕ choice·Δ. Garbling uses the
blocks as they are. Hashed, they are two independent pads, of which the receiver knows one.

Δ is cut into 32 digits of four bits. For each digit the receiver holds 16 random streams r_x and
the sender all but the one at x = its digit. The receiver sums u = ⊕ r_x and v_j = ⊕ x_j·r_x; the
sender sums w_j = ⊕ (x ⊕ digit)_j·r_x = v_j ⊕ digit_j·u, which does not need the missing stream.
The receiver then says how each digit's u differs from the first, and all 128 rows share one u.
That makes batches of transfers on random choices; one more bit fixes each choice (Beaver, 1995).

Cost: 4 bytes a transfer, all from receiver to sender.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from dpparty.crypto import base_transfer
from dpparty.crypto.blocks import (
    CHUNK,
    KEY_BYTES,
    Bits,
    Blocks,
    Offset,
    TweakedHash,
    Words,
    chunks,
    from_bits,
    masks,
    to_bits,
)
from dpparty.crypto.channel import Channel
from dpparty.crypto.randomness import random_bits, random_bytes, random_words

_ROWS = 128
_DIGIT_BITS = 4
_DIGITS = _ROWS // _DIGIT_BITS
_STREAMS = 1 << _DIGIT_BITS
_BATCH = 1 << 16
_BATCH_WORDS = _BATCH // 64
_ZEROS = bytes(_BATCH // 8)
_FROM_ZERO = modes.CTR(bytes(16))  # each seed keys one stream only
_STREAM_BITS = to_bits(np.arange(_STREAMS), _DIGIT_BITS)


class _Extension:
    """What both ends do alike: expand the streams, and hand out each transfer once."""

    def __init__(self, channel: Channel, seeds: Blocks, hash_key: bytes) -> None:
        self._channel = channel
        self._streams = [[_stream(seed.tobytes()) for seed in digit] for digit in seeds]
        self._hash = TweakedHash(hash_key)
        self._used = _BATCH

    def _extend(self) -> None:
        raise NotImplementedError

    def _take(self, count: int) -> Iterator[tuple[slice, slice]]:
        """Pairs of places: in the caller's transfers, and in the current batch."""
        done = 0
        while done < count:
            if self._used == _BATCH:
                self._extend()
                self._used = 0
            size = min(count - done, _BATCH - self._used)
            self._used += size
            done += size
            yield slice(done - size, done), slice(self._used - size, self._used)

    def _sum_streams(self) -> tuple[Words, Words]:
        """Each digit's u, and its rows v_j."""
        totals = np.empty((_DIGITS, _BATCH_WORDS), np.uint64)
        rows = np.empty((_DIGITS, _DIGIT_BITS, _BATCH_WORDS), np.uint64)
        group = 4
        expanded = np.empty((group, _STREAMS, _BATCH_WORDS), np.uint64)
        targets = [row.data for row in expanded.view(np.uint8).reshape(group * _STREAMS, -1)]
        for digits in chunks(_DIGITS, group):
            streams = [stream for digit in self._streams[digits] for stream in digit]
            for stream, target in zip(streams, targets, strict=True):
                stream.update_into(_ZEROS, target)
            for bit in reversed(range(_DIGIT_BITS)):
                upper = expanded[:, 1 << bit : 2 << bit]
                np.bitwise_xor.reduce(upper, axis=1, out=rows[digits, bit])
                expanded[:, : 1 << bit] ^= upper
            totals[digits] = expanded[:, 0]
        return totals, rows


class TransferSender(_Extension):
    def __init__(self, channel: Channel, delta: Bits, base_keys: Blocks) -> None:
        """`base_keys` are those of 128 transfers in which this side chose NOT `delta`."""
        hash_key = bytes(channel.receive(KEY_BYTES))
        sealed = channel.receive_array((_DIGITS, _DIGIT_BITS, _STREAMS, 2), np.uint64)
        opened = sealed ^ _seed_pads(base_keys)
        # Stream number y is the receiver's x = y ⊕ digit, opened at a bit where y is 1. Stream 0
        # opens to garbage, which enters no row.
        digits = from_bits(delta.reshape(_DIGITS, _DIGIT_BITS).T).astype(np.intp)[:, np.newaxis]
        places = np.arange(_DIGITS)[:, np.newaxis], _STREAM_BITS.argmax(axis=0)
        super().__init__(channel, opened[*places, np.arange(_STREAMS) ^ digits], hash_key)
        self._row_masks = masks(delta.reshape(_DIGITS, _DIGIT_BITS))[..., :1]
        self.offset = Offset(from_bits(delta.reshape(2, 64).T))

    def blocks(self, count: int) -> Blocks:
        """The block that each transfer gives for the choice 0."""
        blocks = np.empty((count, 2), np.uint64)
        for wanted, stock in self._take(count):
            size = stock.stop - stock.start
            flips = self._channel.receive_array(((size + 7) // 8,), np.uint8)
            shifts = self.offset.times(np.unpackbits(flips, count=size))
            np.bitwise_xor(self._batch[stock], shifts, out=blocks[wanted])
        return blocks

    def pads(self, count: int) -> Blocks:
        """The pads for the choices 0 and 1: [2, count] blocks."""
        blocks, pads = self.blocks(count), np.empty((2, count, 2), np.uint64)
        for chunk in chunks(count, CHUNK):
            pads[:, chunk] = self._hash.alternatives(self.offset.pairs(blocks[chunk]))
        return pads

    def _extend(self) -> None:
        self._channel.flush()
        _, rows = self._sum_streams()
        differences = self._channel.receive_array((_DIGITS - 1, 1, _BATCH_WORDS), np.uint64)
        rows[1:] ^= differences & self._row_masks[1:]
        self._batch = _transpose(rows)


class TransferReceiver(_Extension):
    def __init__(self, channel: Channel, base_keys: Blocks) -> None:
        """`base_keys` are both keys of 128 transfers that this side sent."""
        hash_key, seeds = random_bytes(KEY_BYTES), random_words(_DIGITS, _STREAMS, 2)
        # Seed x is sealed once for each of its bits j, under key x_j of base transfer j. The keys
        # chosen by NOT digit therefore open every seed but that at x = digit.
        pads = np.where(masks(_STREAM_BITS), _seed_pads(base_keys[1]), _seed_pads(base_keys[0]))
        channel.send(hash_key)
        channel.send_array(seeds[:, np.newaxis] ^ pads)
        channel.flush()
        super().__init__(channel, seeds, hash_key)

    def blocks(self, choices: Bits) -> Blocks:
        """The chosen block of one transfer for each bit."""
        flat, blocks = choices.ravel(), np.empty((choices.size, 2), np.uint64)
        for wanted, stock in self._take(choices.size):
            self._channel.send_array(np.packbits(flat[wanted] ^ self._choices[stock]))
            blocks[wanted] = self._batch[stock]
        return blocks.reshape(*choices.shape, 2)

    def pads(self, choices: Bits) -> Blocks:
        pads = self.blocks(choices.ravel())
        for chunk in chunks(choices.size, CHUNK):
            pads[chunk] = self._hash(pads[chunk])
        return pads.reshape(*choices.shape, 2)

    def _extend(self) -> None:
        self._channel.flush()  # so that the sender starts on its streams too
        totals, rows = self._sum_streams()
        self._channel.send_array(totals[1:] ^ totals[0])
        self._channel.flush()
        self._choices = to_bits(totals[0], 64).ravel()
        self._batch = _transpose(rows)


def connect(channel: Channel, leads: bool) -> tuple[TransferSender, TransferReceiver]:
    """Set up fresh transfers in both directions. The first direction seeds the second."""
    delta = random_bits(_ROWS)
    delta[0] = 1  # so that a wire's two labels differ in their lowest bit
    choices = delta ^ np.uint8(1)
    if leads:
        sender = TransferSender(channel, delta, base_transfer.receive_keys(channel, choices))
        return sender, TransferReceiver(channel, sender.pads(_ROWS))
    receiver = TransferReceiver(channel, base_transfer.send_keys(channel, _ROWS))
    return TransferSender(channel, delta, receiver.pads(choices)), receiver


def _stream(seed: bytes) -> CipherContext:
    return Cipher(algorithms.AES128(seed), _FROM_ZERO).encryptor()


def _seed_pads(keys: Blocks) -> Blocks:
    """Stretch each base key into a pad for each seed of its digit."""
    labelled = (b"dpparty/v1/seed-pads" + key.tobytes() for key in keys)
    pads = b"".join(hashlib.shake_128(key).digest(_STREAMS * KEY_BYTES) for key in labelled)
    return np.ndarray((_DIGITS, _DIGIT_BITS, _STREAMS, 2), np.uint64, pads)


def _transpose(rows: Words) -> Blocks:
    """Turn 128 rows of bits into a block for each column, in the order of `to_bits(row, 64)`."""
    blocks = np.empty((64, _BATCH_WORDS, 2), np.uint64)
    moved = np.empty(32 * _BATCH_WORDS, np.uint64)
    for word, square in enumerate(rows.reshape(2, 64, _BATCH_WORDS)):
        # Swap the off-diagonal quarters of each 64 × 64 square of bits, then of its quarters...
        for size in (32, 16, 8, 4, 2, 1):
            upper, lower = square.reshape(-1, 2, size * _BATCH_WORDS).swapaxes(0, 1)
            moved = np.right_shift(upper, size, out=moved.reshape(upper.shape))
            moved ^= lower
            moved &= (2**64 - 1) // (2**size + 1)
            lower ^= moved
            moved <<= size
            upper ^= moved
        blocks[..., word] = square
    return blocks.reshape(_BATCH, 2)
