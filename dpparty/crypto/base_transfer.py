"""The public-key oblivious transfers that seed the extension (Chou and Orlandi, 2015).

The sender ends with two random keys for each transfer, and the receiver with the one it chose.
The group is Ed25519's subgroup of prime order; libsodium refuses to multiply any other point.
"""

import hashlib

import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from dpparty.crypto.blocks import KEY_BYTES, Bits, Blocks
from dpparty.crypto.channel import Channel
from dpparty.crypto.randomness import random_bytes
from dpparty.errors import ProtocolError

_POINT_BYTES = 32
_BAD_POINT = "The other owner sent a point that is not in the group."


def send_keys(channel: Channel, count: int) -> Blocks:
    """Both keys of each transfer: [2, count] blocks."""
    secret = _random_scalar()
    offer = sodium.crypto_scalarmult_ed25519_base_noclamp(secret)
    channel.send(offer)
    channel.flush()
    shift = _multiply(secret, offer)
    keys = []
    for index in range(count):
        answer = bytes(channel.receive(_POINT_BYTES))
        if_zero = _multiply(secret, answer)
        if_one = sodium.crypto_core_ed25519_sub(if_zero, shift)
        keys += [_key(index, offer, answer, if_zero), _key(index, offer, answer, if_one)]
    return np.ndarray((count, 2, 2), np.uint64, b"".join(keys)).swapaxes(0, 1)


def receive_keys(channel: Channel, choices: Bits) -> Blocks:
    scalars = [_random_scalar() for _ in choices]
    blinds = [sodium.crypto_scalarmult_ed25519_base_noclamp(scalar) for scalar in scalars]
    offer = bytes(channel.receive(_POINT_BYTES))
    if not sodium.crypto_core_ed25519_is_valid_point(offer):
        raise ProtocolError(_BAD_POINT)
    answers = [
        (blind, sodium.crypto_core_ed25519_add(blind, offer))[choice]
        for blind, choice in zip(blinds, choices.tolist(), strict=True)
    ]
    channel.send(b"".join(answers))
    channel.flush()
    keys = [
        _key(index, offer, answer, _multiply(scalar, offer))
        for index, (scalar, answer) in enumerate(zip(scalars, answers, strict=True))
    ]
    return np.ndarray((len(choices), 2), np.uint64, b"".join(keys))


def _random_scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(random_bytes(64))


def _multiply(scalar: bytes, point: bytes) -> bytes:
    try:
        return sodium.crypto_scalarmult_ed25519_noclamp(scalar, point)
    except CryptoError:
        raise ProtocolError(_BAD_POINT) from None


def _key(index: int, offer: bytes, answer: bytes, shared: bytes) -> bytes:
    transcript = b"dpparty/v1/base-transfer" + index.to_bytes(2) + offer + answer + shared
    return hashlib.sha256(transcript).digest()[:KEY_BYTES]
