"""Yao's garbled circuits with free XOR and half-gates (Zahur, Rosulek and Evans, 2015).

A circuit is ordinary code that both owners run, a whole array of gates at a time. For each wire
the garbler holds the label that means 0, and the evaluator the label of the true value; they differ
by value·Δ. So `a ^ b` is XOR, an all-zero label is the constant 0, and a label's lowest bit, its
colour, is an XOR share of the value. Gates stream to the evaluator as they are garbled.
"""

from abc import ABC, abstractmethod

import numpy as np

from dpparty.crypto.blocks import (
    CHUNK,
    KEY_BYTES,
    Bits,
    Blocks,
    TweakedHash,
    Words,
    chunks,
    from_bits,
    masks,
)
from dpparty.crypto.channel import Channel
from dpparty.crypto.randomness import random_bytes, random_words
from dpparty.crypto.transfer import TransferReceiver, TransferSender

Wires = Blocks


class Gates(ABC):
    """One owner's half of each gate."""

    @abstractmethod
    def inputs(self, own: Bits) -> tuple[Wires, Wires]:
        """Wires for the garbler's bits and for the evaluator's. One round trip."""

    @abstractmethod
    def invert(self, wires: Wires) -> Wires:
        """NOT, which is free."""

    @abstractmethod
    def reveal(self, wires: Wires) -> Bits:
        """Tell both owners the values."""

    def shared_input(self, own: Bits) -> Wires:
        """Wires for the XOR of both owners' bits."""
        garblers, evaluators = self.inputs(own)
        return garblers ^ evaluators

    def both(self, first: Wires, second: Wires) -> Wires:
        """AND, with `second` broadcast to the shape of `first`. 32 bytes a gate."""
        operands = np.empty((2, *first.shape), np.uint64)
        operands[0], operands[1] = first, second
        operands = operands.reshape(2, -1, 2)
        if operands.shape[1] <= CHUNK // 2:
            return self._and(operands).reshape(first.shape)
        parts = [self._and(operands[:, chunk]) for chunk in chunks(operands.shape[1], CHUNK // 2)]
        return np.concatenate(parts).reshape(first.shape)

    def look_up(self, index: Wires, table: Words) -> Words:
        """Additive shares of `table[index]`, for a public table. 8 bytes an entry."""
        flat = index.reshape(len(index), -1, 2)
        lanes = CHUNK * 2 // len(table)
        parts = [self._look_up(flat[:, chunk], table) for chunk in chunks(flat.shape[1], lanes)]
        return np.concatenate(parts).reshape(index.shape[1:-1])

    def to_shares(self, word: Wires) -> Words:
        """Additive shares modulo 2^64 of the number on these wires."""
        return from_bits(self.look_up(word[np.newaxis], np.arange(2, dtype=np.uint64)))

    @abstractmethod
    def _and(self, operands: Wires) -> Wires:
        """Figure 2 of the paper: the garbler's half-gate is at 0, the evaluator's at 1."""

    @abstractmethod
    def _look_up(self, index: Wires, table: Words) -> Words:
        """One garbled table, whose rows hold shares and are ordered by colour.

        A row's pad is the hash of the XOR of its hashed labels. Every row but the evaluator's
        takes in a hashed label that it lacks, and no two rows take in the same set of them.
        """


class Garbler(Gates):
    def __init__(self, channel: Channel, sender: TransferSender) -> None:
        key = random_bytes(KEY_BYTES)
        channel.send(key)
        self._channel, self._sender, self._hash = channel, sender, TweakedHash(key)
        self._offset = sender.offset

    def inputs(self, own: Bits) -> tuple[Wires, Wires]:
        # The garbler's own bits cost nothing: the evaluator's label is zero whatever it means.
        return self._offset.times(own), self._sender.blocks(own.size).reshape(*own.shape, 2)

    def invert(self, wires: Wires) -> Wires:
        return wires ^ self._offset.times(np.array(1))

    def reveal(self, wires: Wires) -> Bits:
        self._channel.send_array(_colours(wires).astype(np.uint8))
        return self._channel.receive_array(wires.shape[:-1], np.uint8) & np.uint8(1)

    def _and(self, operands: Wires) -> Wires:
        colours = _colours(operands)
        if_zero, if_one = self._hash.alternatives(self._offset.pairs(operands))
        rows = if_zero ^ if_one
        rows[0] ^= self._offset.times(colours[1])
        halves = if_zero ^ (masks(colours) & rows)
        rows[1] ^= operands[0]
        self._channel.send_array(rows)
        return halves[0] ^ halves[1]  # type: ignore[no-any-return]

    def _look_up(self, index: Wires, table: Words) -> Words:
        colours = _colours(index)
        by_colour = self._hash.alternatives(self._offset.pairs(index ^ self._offset.times(colours)))
        keys = by_colour[:, 0]
        for bit in range(1, len(index)):
            keys = (by_colour[:, bit, np.newaxis] ^ keys).reshape(2 << bit, -1, 2)
        entries = np.arange(len(table))[:, np.newaxis] ^ from_bits(colours.view(np.uint64)).view(
            np.int64
        )
        shares = random_words(index.shape[1])
        self._channel.send_array((table[entries] - shares) ^ self._hash.alternatives(keys)[..., 0])
        return shares


class Evaluator(Gates):
    def __init__(self, channel: Channel, receiver: TransferReceiver) -> None:
        self._channel, self._receiver = channel, receiver
        self._hash = TweakedHash(bytes(channel.receive(KEY_BYTES)))

    def inputs(self, own: Bits) -> tuple[Wires, Wires]:
        return np.zeros((*own.shape, 2), np.uint64), self._receiver.blocks(own)

    def invert(self, wires: Wires) -> Wires:
        return wires

    def reveal(self, wires: Wires) -> Bits:
        garblers = self._channel.receive_array(wires.shape[:-1], np.uint8)
        values = (garblers ^ _colours(wires).astype(np.uint8)) & np.uint8(1)
        self._channel.send_array(values)
        self._channel.flush()
        return values

    def _and(self, operands: Wires) -> Wires:
        rows = self._channel.receive_array(operands.shape, np.uint64).copy()
        rows[1] ^= operands[0]
        halves = self._hash(operands) ^ (masks(_colours(operands)) & rows)
        return halves[0] ^ halves[1]  # type: ignore[no-any-return]

    def _look_up(self, index: Wires, table: Words) -> Words:
        pads = self._hash(np.bitwise_xor.reduce(self._hash(index)))[:, 0]
        rows = self._channel.receive_array((len(table), len(pads)), np.uint64)
        row = from_bits(_colours(index).view(np.uint64))
        return rows[row, np.arange(len(pads))] ^ pads


def _colours(wires: Wires) -> np.ndarray:
    return wires.view(np.int64)[..., 0] & 1
