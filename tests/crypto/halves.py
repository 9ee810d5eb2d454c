"""Run one function as both owners, on freshly set-up transfers."""

import numpy as np

from dpparty.crypto import transfer
from dpparty.crypto.blocks import to_bits
from dpparty.crypto.garbling import Evaluator, Garbler
from dpparty.crypto.shares import Arithmetic
from tests.parties import run_both


def on_gates(half, ends=None):
    def run(channel, leads):
        sender, receiver = transfer.connect(channel, leads)
        return half(Garbler(channel, sender) if leads else Evaluator(channel, receiver), leads)

    return run_both(run, ends)


def on_shares(half):
    def run(channel, leads):
        return half(Arithmetic(channel, leads, *transfer.connect(channel, leads)), leads)

    return run_both(run)


def split(values, seed=0):
    """Additive shares modulo 2^64, indexed by `leads`."""
    values = np.array(values, np.int64).view(np.uint64)
    mask = np.random.default_rng(seed).integers(0, 2**64, values.shape, np.uint64)
    return values - mask, mask


def bits_of(integers, width):
    return to_bits(np.array(integers, object), width)


def integers_of(bits):
    return [sum(int(bit) << place for place, bit in enumerate(lane)) for lane in bits.T]
