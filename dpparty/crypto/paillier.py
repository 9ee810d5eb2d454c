"""Paillier encryption (Paillier, 1999) on `phe`, with integers only and explicit randomizers."""

from collections.abc import Callable
from functools import lru_cache

import gmpy2
from phe import paillier

from dpparty.crypto.randomness import random_below, random_integer
from dpparty.errors import ProtocolError

KEY_BITS = 3072
PLAINTEXT_BITS = KEY_BITS - 1
CIPHERTEXT_BITS = 2 * KEY_BITS
_WINDOW_BITS = 7
_AHEAD_OWN, _AHEAD_PEER = 64, 3  # enough for a default release


class PaillierKeys:
    """A key pair that lives in one process's memory, and the key holder's fast encryption.

    A randomizer is hˣ for one random n-th power h and a fresh x wider than h's order (after
    Damgård, Jurik and Nielsen), worked out modulo p² and q² from tables. That hides a plaintext
    from whoever lacks the factors. It would hide nothing from the key holder: see `PeerKey`.
    """

    def __init__(self) -> None:
        self._public, self._private = paillier.generate_paillier_keypair(n_length=KEY_BITS)
        self.modulus: int = self._public.n
        root = 1 + random_below(self.modulus - 1)
        self._mod_p = _FixedBase(root, self.modulus, self._private.p)
        self._mod_q = _FixedBase(root, self.modulus, self._private.q)
        self._p_square_inverse = gmpy2.invert(self._mod_p.square, self._mod_q.square)
        self._randomizers = _Stock(self._new_randomizer)
        self.peer_key = lru_cache(maxsize=4)(PeerKey)

    def prepare(self, peer_modulus: int | None = None) -> None:
        """For an idle node: make randomizers for this key, or for the peer's if it will lead."""
        if peer_modulus is None:
            self._randomizers.fill(_AHEAD_OWN)
        else:
            self.peer_key(peer_modulus).randomizers.fill(_AHEAD_PEER)

    def encrypt(self, plaintext: int) -> int:
        bare = self._public.raw_encrypt(plaintext, r_value=1)
        return int(bare * self._randomizers.take() % self._public.nsquare)

    def decrypt(self, ciphertext: int) -> int:
        return int(self._private.raw_decrypt(ciphertext))

    def _new_randomizer(self) -> gmpy2.mpz:
        exponent = random_integer(KEY_BITS + 128)
        mod_p, mod_q = self._mod_p.power(exponent), self._mod_q.power(exponent)
        lift = (mod_q - mod_p) * self._p_square_inverse % self._mod_q.square
        return mod_p + lift * self._mod_p.square


class PeerKey:
    """The other owner's public key, for computing on its ciphertexts."""

    def __init__(self, modulus: int) -> None:
        if modulus.bit_length() != KEY_BITS or modulus % 2 == 0:
            raise ProtocolError(f"The other owner's Paillier key is not of {KEY_BITS} bits.")
        self._public = paillier.PaillierPublicKey(modulus)
        self._square = gmpy2.mpz(self._public.nsquare)
        self.randomizers = _Stock(self._new_randomizer)

    def combine(self, ciphertexts: list[int], factors: list[int], constant: int) -> int:
        """A fresh encryption of `constant + Σ factor·plaintext`, which shows no factor."""
        result = self._public.raw_encrypt(constant, r_value=1)
        for ciphertext, factor in zip(ciphertexts, factors, strict=True):
            result = result * gmpy2.powmod(ciphertext, factor, self._square) % self._square
        return int(result * self.randomizers.take() % self._square)

    def _new_randomizer(self) -> gmpy2.mpz:
        """sⁿ for a fresh uniform s. Never from a fixed base, since the peer knows the factors."""
        root = 1 + random_below(self._public.n - 1)
        # The list form releases the GIL, so the node's other threads go on.
        return gmpy2.powmod_base_list([root], self._public.n, self._square)[0]


class _Stock:
    """Randomizers made ahead. They stay in memory, and each is handed out once."""

    def __init__(self, make: Callable[[], gmpy2.mpz]) -> None:
        self._make = make
        self._ready: list[gmpy2.mpz] = []

    def fill(self, count: int) -> None:
        while len(self._ready) < count:
            self._ready.append(self._make())

    def take(self) -> gmpy2.mpz:
        try:
            return self._ready.pop()
        except IndexError:
            return self._make()


class _FixedBase:
    """Powers of rootⁿ modulo prime², at one multiplication for each window of the exponent."""

    def __init__(self, root: int, modulus: int, prime: int) -> None:
        self.square = gmpy2.mpz(prime) ** 2
        self._order = prime - 1  # of every n-th power
        base = gmpy2.powmod(root, modulus, self.square)
        self._windows = []
        for _ in range(0, prime.bit_length(), _WINDOW_BITS):
            powers = [gmpy2.mpz(1)]
            for _ in range(1 << _WINDOW_BITS):
                powers.append(powers[-1] * base % self.square)
            base = powers.pop()
            self._windows.append(powers)

    def power(self, exponent: int) -> gmpy2.mpz:
        exponent %= self._order
        result = gmpy2.mpz(1)
        for powers in self._windows:
            result = result * powers[exponent & (len(powers) - 1)] % self.square
            exponent >>= _WINDOW_BITS
        return result
