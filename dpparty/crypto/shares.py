"""Comparing and selecting on additive shares modulo 2^64, by oblivious transfer.

The comparison is that of CrypTFlow2 (Rathee et al., 2020, algorithm 1): look up each digit's
result in a table, then merge the digits in a tree. Here the merges are table look-ups too, which
saves round trips. Secret bits are XOR shares.

One side talks at a time, so that flow control can never block both.
"""

from functools import cache

import numpy as np

from dpparty.crypto.blocks import CHUNK, Bits, Blocks, Words, chunks, from_bits, masks, to_bits
from dpparty.crypto.channel import Channel
from dpparty.crypto.randomness import random_bits
from dpparty.crypto.transfer import TransferReceiver, TransferSender

Shares = Words

_INDEX_BITS = 6  # a table of 64 one-bit entries is a word, and two such tables are a block
_INDICES = np.arange(1 << _INDEX_BITS, dtype=np.uint64)
_ENTRIES_WITH_BIT = from_bits(to_bits(_INDICES, _INDEX_BITS).T)
_DIGITS_AT_ONCE = 1 << 20


class Arithmetic:
    """One owner's half. Both owners make the same calls, on arrays of the same shapes."""

    def __init__(
        self, channel: Channel, leads: bool, sender: TransferSender, receiver: TransferReceiver
    ) -> None:
        self._channel, self._leads = channel, leads
        self._sender, self._receiver = sender, receiver

    def maximum(self, values: Shares, bound: int) -> Shares:
        """The largest along the last axis, of values in [0, bound]: a knockout tournament."""
        while (half := values.shape[-1] // 2) > 0:
            first, second = values[..., :half], values[..., half : 2 * half]
            lead = first - second
            winners = first - self.select(self.is_negative(lead, bound.bit_length()), lead)
            values = np.concatenate((winners, values[..., 2 * half :]), axis=-1)
        return values[..., 0]

    def is_negative(self, values: Shares, width: int) -> Bits:
        """Shares of `value < 0`, for values in [-2^width, 2^width) and a width of at most 63.

        Two round trips for up to 24 bits, and three beyond; about 9 bytes a bit.
        """
        width = max(width, 1)
        flat = values.ravel()
        signs = ((flat >> width) & 1).astype(np.uint8)
        for chunk in chunks(flat.size, _DIGITS_AT_ONCE * _INDEX_BITS // width):
            signs[chunk] ^= self._carry(flat[chunk], width)
        return signs.reshape(values.shape)

    def select(self, bits: Bits, values: Shares) -> Shares:
        """Shares of `bit·value`: each owner's share is multiplied in one correlated transfer."""
        flat_bits, flat_values = bits.ravel(), np.broadcast_to(values, bits.shape).ravel()
        if self._leads:
            own = self._offer_product(flat_bits, flat_values)
            pads = self._receiver.pads(flat_bits)[:, 0]
            corrections = self._channel.receive_array(pads.shape, np.uint64)
        else:
            pads = self._receiver.pads(flat_bits)[:, 0]
            corrections = self._channel.receive_array(pads.shape, np.uint64)
            own = self._offer_product(flat_bits, flat_values)
        return (own + pads + flat_bits * corrections).reshape(bits.shape)

    def _offer_product(self, bits: Bits, values: Shares) -> Shares:
        if_zero = bits * values
        if_one = values - if_zero
        pads = self._sender.pads(bits.size)[..., 0]
        share: Shares = if_zero - pads[0]
        self._channel.send_array(if_one - share - pads[1])
        return share

    def _carry(self, values: Shares, width: int) -> Bits:
        """Shares of the carry out of adding the low `width` bits of both owners' shares."""
        count = -(-width // _INDEX_BITS)
        digit_bits = -(-width // count)
        # Above the width, the leader's ones and the follower's zeros pass the carry on.
        low = (1 << width) - 1
        padded = values.view(np.int64) | ~low if self._leads else values.view(np.int64) & low
        places = np.arange(count)[:, np.newaxis] * digit_bits
        digits = ((padded >> places) & ((1 << digit_bits) - 1)).astype(np.uint8)
        makes, passes = self._look_up(_digit_table(digit_bits), digits, digit_bits)
        while len(makes) > 1:
            makes, passes = self._merge(makes, passes)
        return makes[0]  # type: ignore[no-any-return]

    def _merge(self, makes: Bits, passes: Bits) -> tuple[Bits, Bits]:
        """From whether each digit makes a carry and passes one on, the same for their groups."""
        last = len(makes) <= 4
        size = len(makes) if last else 3
        padding = np.zeros((-len(makes) % size, makes.shape[1]), np.uint8)
        makes = np.concatenate((makes, padding)).reshape(-1, size, makes.shape[1])
        passes = np.concatenate((passes, padding + np.uint8(self._leads))).reshape(makes.shape)
        # The top digit's own carry is XORed in for free, and the last merge needs no `passes`.
        inputs = [part for i in range(1, size) for part in (makes[:, i - 1], passes[:, i])]
        inputs += [] if last else [passes[:, 0]]
        indices = np.bitwise_or.reduce([bit << place for place, bit in enumerate(inputs)])
        carried, all_pass = self._look_up(_merge_table(size), indices, len(inputs))
        return carried ^ makes[:, -1], all_pass

    def _look_up(self, table: Blocks, indices: Bits, index_bits: int) -> Bits:
        """Shares of bit `follower's index` in both words of `table[leader's index]`.

        A 1-out-of-64 transfer from one transfer for each index bit (Naor and Pinkas, 1999): entry
        e is hidden by bit e of each pad that e's bits choose, so no bit of a pad is used twice.
        """
        flat = indices.ravel()
        hidden = np.empty((flat.size, 2), np.uint64)
        lanes = list(chunks(flat.size, CHUNK // 2))
        if self._leads:
            shares = random_bits(flat.size, 2)
            entries = _ENTRIES_WITH_BIT[:index_bits, np.newaxis, np.newaxis]
            for chunk in lanes:
                own = table.take(flat[chunk], axis=0) ^ masks(shares[chunk])[..., 0]
                pads = self._sender.pads(index_bits * len(own)).reshape(2, index_bits, -1, 2)
                chosen = (pads[0] & ~entries) | (pads[1] & entries)
                hidden[chunk] = own ^ np.bitwise_xor.reduce(chosen)
            # The follower's pads would open the entries past the index's range: none may leave.
            self._channel.send_array(hidden & np.uint64((1 << (1 << index_bits)) - 1))
        else:
            for chunk in lanes:
                pads = self._receiver.pads(to_bits(flat[chunk], index_bits))
                hidden[chunk] = np.bitwise_xor.reduce(pads)
            hidden ^= self._channel.receive_array(hidden.shape, np.uint64)
            shares = ((hidden.T >> flat) & 1).astype(np.uint8).T
        return shares.T.reshape(2, *indices.shape)


def _table(first: np.ndarray, second: np.ndarray) -> Blocks:
    """Pack two truth tables, each indexed by the leader's and then the follower's index."""
    return from_bits(np.stack((first.T, second.T), axis=-1))


@cache
def _digit_table(digit_bits: int) -> Blocks:
    total = _INDICES[:, np.newaxis] + _INDICES
    return _table(total >= 1 << digit_bits, total == (1 << digit_bits) - 1)


@cache
def _merge_table(size: int) -> Blocks:
    """The index bits are makes[0], passes[1], makes[1], ... passes[size - 1], passes[0]."""
    bits = to_bits(_INDICES[:, np.newaxis] ^ _INDICES, 2 * size - 1)
    carried, all_pass = np.zeros_like(bits[0]), bits[-1]
    for makes, passes in zip(bits[:-1:2], bits[1::2], strict=True):
        carried, all_pass = (carried ^ makes) & passes, all_pass & passes
    return _table(carried, all_pass)
