"""Every secret random value of the two-party protocol. All come from the operating system."""

import math
import secrets

import numpy as np
from numpy.typing import NDArray

STATISTICAL_BITS = 40
"""A mask is at least this much wider than what it hides."""


def random_bytes(size: int) -> bytes:
    return secrets.token_bytes(size)


def random_integer(bits: int) -> int:
    """Uniform in [0, 2^bits)."""
    return secrets.randbits(bits)


def random_below(limit: int) -> int:
    return secrets.randbelow(limit)


def random_words(*shape: int) -> NDArray[np.uint64]:
    return np.ndarray(shape, np.uint64, random_bytes(8 * math.prod(shape)))


def random_bits(*shape: int) -> NDArray[np.uint8]:
    count = math.prod(shape)
    packed = np.frombuffer(random_bytes((count + 7) // 8), np.uint8)
    return np.unpackbits(packed, count=count).reshape(shape)
