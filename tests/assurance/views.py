"""Runs the real protocol so that what an owner could unmask lies bare in what it receives.

An owner holds some one-time pads and lacks others. Here each hash value and each AES stream that
the reader of a message holds is zero, and those that it lacks stay random. The pads are independent
of the rows, so this is a fair slice of its view; and a check needs no idea of how pads are used.
"""

import inspect
import queue
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from dpparty.crypto.blocks import TweakedHash
from dpparty.crypto.channel import Channel
from dpparty.crypto.garbling import Evaluator
from dpparty.crypto.transfer import TransferReceiver, TransferSender, _Extension
from tests.parties import run_both

_WAIT_SECONDS = 60
_ZERO_STREAM = SimpleNamespace(update_into=lambda zeros, out: out.__setitem__(slice(None), zeros))


class Message(NamedTuple):
    kind: str
    """The function that sent it."""
    data: np.ndarray


def record(half, ends=None):
    """Both results of `half(channel, leads)`, and all messages by whether their reader leads."""
    messages = {True: [], False: []}

    def recorded(channel, leads):
        def note(data):
            frame = inspect.currentframe().f_back.f_back
            while frame.f_code.co_qualname.startswith("Channel."):
                frame = frame.f_back
            messages[not leads].append(Message(frame.f_code.co_qualname, data))

        channel.send = lambda data: (
            note(np.frombuffer(data, np.uint8)),
            Channel.send(channel, data),
        )
        channel.send_array = lambda data: (note(data.copy()), Channel.send(channel, data.tobytes()))
        return half(channel, leads)

    return run_both(recorded, ends), messages


def unmasked(half):
    """As `record`, with every pad that the reader holds taken off."""
    own = threading.local()

    def with_channel(channel, leads):
        own.channel = channel
        return half(channel, leads)

    with _held_pads_zeroed(lambda: own.channel.flush()):
        return record(with_channel)


@contextmanager
def _held_pads_zeroed(flush):
    """Each owner tells the other, outside the channel, which pads it holds."""
    told = defaultdict(queue.SimpleQueue)
    alternatives, evaluate_and, extension = (
        TweakedHash.alternatives,
        Evaluator._and,
        _Extension.__init__,
    )

    def hear(topic):
        flush()
        return told[topic].get(timeout=_WAIT_SECONDS)

    def hash_held(self, blocks):
        told["hash", self._seed].put(alternatives(self, blocks[np.newaxis])[0])
        return np.zeros_like(blocks)

    def hash_alternatives(self, blocks):
        return alternatives(self, blocks) ^ hear(("hash", self._seed))

    def hash_before_listening(self, operands):
        hash_, hashed = self._hash, self._hash(operands)
        self._hash = lambda _: hashed
        result = evaluate_and(self, operands)
        self._hash = hash_
        return result

    def without_held_streams(self, channel, seeds, hash_key):
        extension(self, channel, seeds, hash_key)
        if isinstance(self, TransferSender):
            held = {seed.tobytes() for digit in seeds for seed in digit}
            told["seeds", hash_key].put(held)
        else:
            held = hear(("seeds", hash_key))
        for digit, number in np.ndindex(seeds.shape[:2]):
            if seeds[digit, number].tobytes() in held:
                self._streams[digit][number] = _ZERO_STREAM

    with ExitStack() as stack:
        stack.enter_context(patch.object(TweakedHash, "__call__", hash_held))
        stack.enter_context(patch.object(TweakedHash, "alternatives", hash_alternatives))
        stack.enter_context(patch.object(Evaluator, "_and", hash_before_listening))
        stack.enter_context(patch.object(_Extension, "__init__", without_held_streams))
        yield


def watch_choices(channel, receiver: TransferReceiver):
    """A list that gets, for each message of `shares.py` to this owner, its choices of pads for it.

    The choices for one item are packed into a number.
    """
    choices, pending, pads, receive = [], [], receiver.pads, channel.receive_array

    def choose(bits):
        rows = bits.reshape(-1, bits.shape[-1]).astype(np.int64)
        pending.append((1 << np.arange(len(rows))) @ rows)
        return pads(bits)

    def receive_array(*form):
        if inspect.currentframe().f_back.f_code.co_qualname.startswith("Arithmetic."):
            choices.append(np.concatenate(pending))
            pending.clear()
        return receive(*form)

    receiver.pads, channel.receive_array = choose, receive_array
    return choices


def predictable_bits(samples):
    """How many independent XORs of a sample's bits are the same in all samples: its rows.

    It is 0 for uniform bits, but for a chance of 2^-(samples - bits). Bits that are never set
    don't count; `set_bits` says which those are.
    """
    first, *others = (int.from_bytes(row.tobytes()) for row in samples)
    basis = {}
    for vector in others:
        vector ^= first
        while (top := vector.bit_length()) in basis:
            vector ^= basis[top]
        if vector:
            basis[top] = vector
    return set_bits(samples).bit_count() - len(basis)


def set_bits(samples):
    return int.from_bytes(np.bitwise_or.reduce(samples).tobytes())
