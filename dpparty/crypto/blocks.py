"""Arrays of 128-bit blocks, and the hash that oblivious transfer and garbling put them through."""

import hashlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

if sys.byteorder != "little":
    raise ImportError("dpparty sends arrays as they lie in memory, so it needs a little-endian CPU")

Bits = NDArray[np.uint8]
Words = NDArray[np.uint64]
Blocks = NDArray[np.uint64]
"""The last axis holds a block's two words."""

KEY_BYTES = 16
CHUNK = 1 << 13
"""Blocks that are worked on together: few enough for every temporary to stay in the cache."""

_MASKS = np.array([[0, 0], [2**64 - 1, 2**64 - 1]], np.uint64)


def chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def to_bits(words: NDArray[Any], width: int) -> Bits:
    """The low bits of each word along a new first axis, lowest first."""
    places = np.arange(width, dtype=np.uint8).reshape(-1, *[1] * words.ndim)
    bits: Bits = ((words >> places) & 1).astype(np.uint8, copy=False)
    return bits


def from_bits(bits: NDArray[Any]) -> Words:
    """Σ bits[i]·2^i modulo 2^64, so it also turns shares of bits into shares of the word."""
    places = np.arange(len(bits), dtype=np.uint64).reshape(-1, *[1] * (bits.ndim - 1))
    words: Words = (bits << places).sum(axis=0, dtype=np.uint64)
    return words


def masks(bits: NDArray[Any]) -> Blocks:
    """A block of ones for each 1, and of zeros for each 0."""
    return _MASKS.take(bits, axis=0)


class Offset:
    """The secret Δ by which the two blocks of every transfer, and of every wire, differ."""

    def __init__(self, block: Blocks) -> None:
        self._multiples = _MASKS & block
        # NumPy is slow at broadcasting along an axis of length two.
        self._repeated = np.tile(block, CHUNK)

    def times(self, bits: NDArray[Any]) -> Blocks:
        return self._multiples.take(bits, axis=0)

    def pairs(self, blocks: Blocks) -> Blocks:
        """At most `CHUNK` blocks, and the same XOR Δ, along a new first axis."""
        pairs = np.empty((2, *blocks.shape), np.uint64)
        pairs[0] = blocks
        np.bitwise_xor(blocks, self._repeated[: blocks.size].reshape(blocks.shape), out=pairs[1])
        return pairs


class TweakedHash:
    """H(x, i) = π(π(x) ⊕ i) ⊕ π(x), where π is AES under a public key, new in each release.

    This is TMMO, tweakable circular correlation robust when π is a random permutation (Guo, Katz,
    Wang and Yu, 2020, section 7.4). The tweak is a counter that callers cannot set, so none serves
    two calls; both owners make the same calls in the same order, so their counters agree.

    One guess at Δ can be tested against every hash made under one key, so the key changes often.
    """

    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._next_tweak = self._key_expires = 0

    def __call__(self, blocks: Blocks) -> Blocks:
        return self.alternatives(blocks[np.newaxis])[0]  # type: ignore[no-any-return]

    def alternatives(self, blocks: Blocks) -> Blocks:
        """Hash, under one tweak, the blocks along the first axis: the peer holds one of them."""
        if self._next_tweak >= self._key_expires:
            self._change_key()
        permuted = self._permute(blocks.reshape(len(blocks), -1))
        hashed = self._permute(permuted ^ self._tweaks(permuted.shape[1])) ^ permuted
        return hashed.reshape(blocks.shape)

    def _change_key(self) -> None:
        key = hashlib.sha256(b"dpparty/v1/hash-key" + self._seed + self._next_tweak.to_bytes(8))
        self._aes = Cipher(algorithms.AES128(key.digest()[:KEY_BYTES]), modes.ECB()).encryptor()
        self._key_expires = self._next_tweak + 2 * CHUNK  # a tweak is two words

    def _tweaks(self, words: int) -> Words:
        self._next_tweak += words
        return np.arange(self._next_tweak - words, self._next_tweak, dtype=np.uint64)

    def _permute(self, words: Words) -> Words:
        return np.ndarray(
            words.shape, np.uint64, self._aes.update(words.ravel().view(np.uint8).data)
        )
