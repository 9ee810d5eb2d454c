"""Oblivious polynomial evaluation on Paillier: shares of T(x + y) from the owners' x and y.

The leader holds the polynomial y ↦ T(x + y), and the follower the powers of y. The constant term is
the leader's alone, and the top coefficient is public. Every other term is a coefficient times a
power, and that product takes Paillier: the follower encrypts, the leader multiplies, masks and
re-randomizes, and the follower decrypts.

Those steps run on random stand-ins, many to a ciphertext, so that one re-randomization serves
several draws. Each owner later says how its real value differs from its stand-in (Beaver, 1991),
which is a one-time pad. All arithmetic is modulo 2^width; nothing is ever truncated.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from dpparty.crypto.blocks import chunks
from dpparty.crypto.channel import Channel
from dpparty.crypto.paillier import (
    CIPHERTEXT_BITS,
    KEY_BITS,
    PLAINTEXT_BITS,
    PaillierKeys,
)
from dpparty.crypto.randomness import STATISTICAL_BITS, random_integer


class _Product(NamedTuple):
    """This owner's random factor, and its share of the product with the other's."""

    factor: int
    share: int

    def __repr__(self) -> str:
        return "<secret>"


class PolynomialEvaluator:
    """One owner's half. The follower's key is the one in use."""

    def __init__(self, channel: Channel, leads: bool, keys: PaillierKeys) -> None:
        self._channel, self._leads, self._keys = channel, leads, keys
        self._stock: defaultdict[int, list[_Product]] = defaultdict(list)
        if leads:
            self._peer_key = keys.peer_key(*channel.receive_integers(1, KEY_BITS))
        else:
            channel.send_integers([keys.modulus], KEY_BITS)

    def evaluate(self, coefficients: Sequence[int], points: list[int], width: int) -> list[int]:
        """Shares of T at each point, given T's coefficients (lowest first) and shares of points."""
        degree, modulus = len(coefficients) - 1, 1 << width
        if self._leads:
            shifted = [shift_polynomial(coefficients, point) for point in points]
            own_terms = [polynomial[0] for polynomial in shifted]
            factors = [value for polynomial in shifted for value in polynomial[1:degree]]
        else:
            own_terms = [coefficients[degree] * point**degree for point in points]
            factors = [point**power for point in points for power in range(1, degree)]
        products = self._multiply([factor % modulus for factor in factors], width)
        return [
            (term + sum(products[i * (degree - 1) : (i + 1) * (degree - 1)])) % modulus
            for i, term in enumerate(own_terms)
        ]

    def _multiply(self, factors: list[int], width: int) -> list[int]:
        """Shares of a·b = a·(b - b') + (a - a')·b' + a'·b', where a' and b' are stand-ins."""
        stand_ins = self._take(len(factors), width)
        pairs = list(zip(factors, stand_ins, strict=True))
        differences = [(factor - stand_in.factor) % (1 << width) for factor, stand_in in pairs]
        if self._leads:
            self._channel.send_integers(differences, width)
        theirs = self._channel.receive_integers(len(factors), width)
        if not self._leads:
            self._channel.send_integers(differences, width)
        return [
            (factor if self._leads else stand_in.factor) * difference + stand_in.share
            for (factor, stand_in), difference in zip(pairs, theirs, strict=True)
        ]

    def _take(self, count: int, width: int) -> list[_Product]:
        """Remove products from the stock. The first order is exact, so that one draw is quick."""
        is_first, stock = width not in self._stock, self._stock[width]
        if (lacking := count - len(stock)) > 0:
            slots = PLAINTEXT_BITS // _slot_bits(width)
            order = lacking if is_first else -(-lacking // slots) * slots
            sizes = [chunk.stop - chunk.start for chunk in chunks(order, slots)]
            stock += (
                self._lead_products(sizes, width)
                if self._leads
                else self._follow_products(sizes, width)
            )
        return [stock.pop() for _ in range(count)]

    def _lead_products(self, sizes: list[int], width: int) -> list[_Product]:
        slot_bits = _slot_bits(width)
        self._channel.flush()
        self._peer_key.randomizers.fill(len(sizes))  # while the follower encrypts
        products, replies = [], []
        for size in sizes:
            factors = [random_integer(width) for _ in range(size)]
            masks = [random_integer(slot_bits - 1) for _ in range(size)]
            packed_masks = sum(mask << (slot * slot_bits) for slot, mask in enumerate(masks))
            ciphertexts = self._channel.receive_integers(size, CIPHERTEXT_BITS)
            replies.append(self._peer_key.combine(ciphertexts, factors, packed_masks))
            products += [_Product(a, -mask) for a, mask in zip(factors, masks, strict=True)]
        self._channel.send_integers(replies, CIPHERTEXT_BITS)
        return products

    def _follow_products(self, sizes: list[int], width: int) -> list[_Product]:
        slot_bits = _slot_bits(width)
        batches = [[random_integer(width) for _ in range(size)] for size in sizes]
        for factors in batches:
            in_slots = [factor << (slot * slot_bits) for slot, factor in enumerate(factors)]
            self._channel.send_integers([self._keys.encrypt(m) for m in in_slots], CIPHERTEXT_BITS)
            self._channel.flush()
        replies = self._channel.receive_integers(len(sizes), CIPHERTEXT_BITS)
        return [
            _Product(factor, (packed >> (slot * slot_bits)) % (1 << width))
            for factors, packed in zip(batches, map(self._keys.decrypt, replies), strict=True)
            for slot, factor in enumerate(factors)
        ]


def _slot_bits(width: int) -> int:
    """A mask is 40 bits wider than the unreduced product, and a slot one bit wider still."""
    return 2 * width + STATISTICAL_BITS + 1


def shift_polynomial(coefficients: Sequence[int], offset: int) -> list[int]:
    """The coefficients of y ↦ T(offset + y)."""
    return [
        sum(
            c * comb(j, power) * offset ** (j - power)
            for j, c in enumerate(coefficients)
            if j >= power
        )
        for power in range(len(coefficients))
    ]
