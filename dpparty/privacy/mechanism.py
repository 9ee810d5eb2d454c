"""The distributed exponential mechanism (Alhadidi, Mohammed, Fung and Debbabi, 2012).

`weights.py` defines the law and proves its ε; this file samples it without showing either owner a
score, a weight, a random value or an acceptance. Which messages are sent, and their sizes, follow
from the plan and the number of candidates alone. The leader garbles and the follower evaluates.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from dpparty.crypto import circuits, transfer
from dpparty.crypto.blocks import Bits, chunks, from_bits, to_bits
from dpparty.crypto.channel import Channel
from dpparty.crypto.garbling import Evaluator, Garbler, Gates, Wires
from dpparty.crypto.paillier import PaillierKeys
from dpparty.crypto.polynomial import PolynomialEvaluator
from dpparty.crypto.randomness import random_bits, random_words
from dpparty.crypto.shares import Arithmetic
from dpparty.crypto.shares import Shares as Shares
from dpparty.errors import ProtocolError
from dpparty.privacy.weights import RANGE_BITS, DrawPlan

MAX_SCORE = 1 << 44
_CANDIDATES_AT_ONCE = 1 << 13


class Selector(Protocol):
    """All that the top-down loop does with secrets. Own counts are shares of joint counts."""

    leads: bool
    """True at one owner only: the one that adds a public constant to its share."""

    def maximum(self, shares: Shares, bound: int) -> Shares:
        """Shares of the largest value along the last axis, for values in [0, bound]."""

    def draw(self, scores: Sequence[Shares], bound: int, plan: DrawPlan) -> list[int]:
        """The winner of an independent draw among each array of scores in [-bound, bound]."""


class TwoPartySelector:
    """One owner's half, for one release. Making it sets up fresh secrets with the other owner."""

    def __init__(self, channel: Channel, leads: bool, keys: PaillierKeys) -> None:
        self._channel, self.leads = channel, leads
        self._polynomials = PolynomialEvaluator(channel, leads, keys)
        sender, receiver = transfer.connect(channel, leads)
        self._arithmetic = Arithmetic(channel, leads, sender, receiver)
        self._gates: Gates = Garbler(channel, sender) if leads else Evaluator(channel, receiver)
        channel.flush()

    def maximum(self, shares: Shares, bound: int) -> Shares:
        return self._arithmetic.maximum(shares, bound)

    def draw(self, scores: Sequence[Shares], bound: int, plan: DrawPlan) -> list[int]:
        """Eight round trips for the batch, and more to restock Paillier or past 8,192 candidates.

        Arrays run [trial,] candidate, draw.
        """
        sizes = np.array([len(draw) for draw in scores])
        if not (1 <= sizes.min() <= sizes.max() <= plan.candidates and 0 <= bound <= MAX_SCORE):
            raise ValueError("The scores do not fit the draw's plan")
        # Shorter draws repeat their candidates, which changes no gap; the repeats weigh nothing.
        padded = np.stack([np.resize(draw, sizes.max()) for draw in scores], axis=1)
        weights, remainders = self._weigh(padded, bound, plan)
        weights *= np.arange(len(padded))[:, np.newaxis] < sizes

        proposed = self._propose(weights, plan)
        chosen_remainders = self._arithmetic.select(proposed[:-1], remainders).sum(axis=1)
        chances = self._taylor(chosen_remainders, plan)
        winners = self._open_first_accepted(proposed, chances, plan)
        if (winners >= sizes).any():
            raise ProtocolError("The draw chose no candidate: the other owner did not follow it.")
        return [int(winner) for winner in winners]

    def _weigh(self, scores: Shares, bound: int, plan: DrawPlan) -> tuple[Shares, Shares]:
        """Shares of each candidate's proposal weight, and of the remainder that T is taken at."""
        gates, exponent_bits = self._gates, plan.fraction_bits + RANGE_BITS
        scaled = (scores + np.uint64(bound * self.leads)) * np.uint64(plan.multiplier)
        width = max((2 * bound * plan.multiplier).bit_length(), exponent_bits + 1)
        parts = list(chunks(len(scores), max(_CANDIDATES_AT_ONCE // scores.shape[1], 1)))

        @lru_cache(maxsize=1)  # only one part's wires are held; the others go in a second time
        def wires(part: int) -> Wires:
            return self._to_wires(to_bits(scaled[parts[part]], width))

        leaders = [circuits.largest(gates, wires(part)) for part in range(len(parts))]
        best = circuits.largest(gates, np.concatenate(leaders, axis=1))

        weights, remainders = np.empty_like(scores), np.empty_like(scores)
        proposal = np.array(plan.proposal, np.uint64)
        for part in reversed(range(len(parts))):
            gaps = circuits.subtract(gates, best, wires(part))
            exponents = circuits.saturate(gates, gaps, exponent_bits)[plan.dropped_bits :]
            remainders[parts[part]] = gates.to_shares(exponents[: plan.remainder_bits])
            weights[parts[part]] = gates.look_up(exponents[plan.remainder_bits :], proposal)
        return weights, remainders

    def _propose(self, weights: Shares, plan: DrawPlan) -> Bits:
        """For each trial, shares of a 1 at one candidate, picked in proportion to its weight."""
        running = weights.cumsum(axis=0)
        values = self._random_values(running[-1], plan, len(weights))
        margins = values[:, np.newaxis] - running
        passed = self._arithmetic.is_negative(margins, plan.total_bits(len(weights)))
        passed[:, 1:] ^= passed[:, :-1].copy()
        return passed

    def _random_values(self, totals: Shares, plan: DrawPlan, candidates: int) -> Shares:
        """The random-value protocol: for each trial, shares of ⌊R·total/2^ℓ⌋.

        R is the XOR of both owners' ℓ random bits, so neither can learn or steer it.
        """
        own_bits = random_bits(plan.random_bits(candidates), plan.trials, len(totals))
        fractions = self._gates.shared_input(own_bits)
        total = self._to_wires(to_bits(totals[np.newaxis], plan.total_bits(candidates)))
        return self._gates.to_shares(circuits.scale(self._gates, total, fractions))

    def _taylor(self, remainders: Shares, plan: DrawPlan) -> Bits:
        """The bits of this owner's share of T(remainder), modulo 2^taylor_bits."""
        # The shares must add up without wrapping, or the carry would enter T. So the leader's
        # becomes minus a 63-bit mask, and the follower's the remainder (23 bits) plus that mask.
        if self.leads:
            masks = random_words(*remainders.shape) >> np.uint64(1)
            self._channel.send_array(remainders + masks)
            points = [-mask for mask in masks.ravel().tolist()]
        else:
            masked = remainders + self._channel.receive_array(remainders.shape, np.uint64)
            points = masked.ravel().tolist()
        values = self._polynomials.evaluate(plan.taylor, points, plan.taylor_bits)
        return to_bits(np.array(values, object).reshape(remainders.shape), plan.taylor_bits)

    def _open_first_accepted(self, proposed: Bits, chances: Bits, plan: DrawPlan) -> Shares:
        """Open the candidate of the first accepted trial, or else of the last, and nothing more."""
        gates, candidates = self._gates, proposed.shape[1]
        numbers = np.bitwise_xor.reduce(proposed * np.arange(candidates)[:, np.newaxis], axis=1)
        picks = gates.shared_input(to_bits(numbers, candidates.bit_length()))
        coins = gates.shared_input(random_bits(*chances.shape))
        accepted = circuits.less(gates, coins, self._to_wires(chances))
        winner = picks[:, -1]
        for trial in reversed(range(plan.trials - 1)):
            winner = circuits.choose(gates, accepted[trial], picks[:, trial], winner)
        return from_bits(gates.reveal(winner))

    def _to_wires(self, share_bits: Bits) -> Wires:
        """The sum of both owners' shares, modulo 2^width."""
        return circuits.add(self._gates, *self._gates.inputs(share_bits))
