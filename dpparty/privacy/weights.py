"""The integer weights of one draw, and the proof of its ε, in exact arithmetic.

A candidate whose score is g below the best has the exponent t = min(m·g, 32·2^f - 1), and the ideal
weight 2^(-t/2^f). The bits of t are cut in three, from the top:

    step        5 + b bits   picks the proposal weight w = P[j]·2^(31-k), where step = k·2^b + j
    remainder                x, for the Taylor polynomial T(x), about 2^(-x) scaled into (0, 1)
    dropped                  bits too fine to matter

Each of N trials proposes a candidate in proportion to w, and all but the last accept it with
probability T. With W = w·T, and q ≤ (1 - τ)^(N-1) for τ = min T, the winner's law is

    (1 - q)·W/ΣW + q·w/Σw.

Adding a row moves every gap within [δ - Δ, δ] for one δ in 0..Δ, and the clamp only narrows that.
So the log of a candidate's probability moves by at most the sum of

    m·Δ·ln2/2^f                               for the ideal weights,
    2η                                        where η is the spread of ln W + t·ln2/2^f over all t,
    ln[(1 + q(1/τ - 1)) / (1 - q(1 - τ))]     since w/Σw is between τ and 1/τ times W/ΣW,
    2·ln[(1 + β)/(1 - β)]                     since a trial proposes within 1 ± β of w/Σw.

Every quantity below is a fraction rounded against us, and ln(1 + x) is bounded by x.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import count
from math import ceil, factorial, floor

import gmpy2

from dpparty.crypto.polynomial import shift_polynomial
from dpparty.crypto.randomness import STATISTICAL_BITS

MIN_DRAW_EPSILON = Fraction(1, 100_000)
MAX_SENSITIVITY = 1024
MAX_CANDIDATES = 1 << 17
RANGE_BITS = 5
"""No weight is below 2^(-2^5) of the best: rounding one to zero breaks ε (Ilvento, 2020)."""

_HALVINGS = 1 << RANGE_BITS
_SUM_BITS = 63  # running sums of weights are compared as signed 64-bit shares
_FINE_BITS = 3  # b, wherever the proposal weights fit those 63 bits
_RATE_BITS = 8  # m has this many bits, so it rounds away under 1/128 of the rate
_MIN_SLACK = Fraction(1, 10**6)  # keeps the remainder within 23 bits, for its 40-bit mask
_EPSILON_GRID = 10**12

# ln 2 = Σ 1/(k·2^k), and the terms after the hundredth add up to less than 2^-100.
_LN2_ERROR = Fraction(1, 2**80)
_LN2_BELOW = floor(sum(Fraction(1, k << k) for k in range(1, 101)) * 2**81) * _LN2_ERROR / 2
_LN2_ABOVE = _LN2_BELOW + _LN2_ERROR


@dataclass(frozen=True)
class DrawPlan:
    """The public integers of a draw, and the ε that they prove."""

    epsilon: Fraction
    candidates: int
    multiplier: int  # m
    fraction_bits: int  # f
    dropped_bits: int
    remainder_bits: int
    proposal: tuple[int, ...]  # w, for each step
    taylor: tuple[int, ...]  # the coefficients of T·2^taylor_bits, lowest first
    taylor_bits: int
    trials: int  # N

    @property
    def rate(self) -> float:
        """For people: the law is close to exp(rate·score)."""
        return float(self.multiplier * _LN2_BELOW / 2**self.fraction_bits)

    def total_bits(self, candidates: int) -> int:
        """The width of a sum of proposal weights."""
        return (candidates * self.proposal[0]).bit_length()

    def random_bits(self, candidates: int) -> int:
        """ℓ, the width of a trial's random fraction. It keeps β = Σw/(min w·2^ℓ) under 2^-40."""
        return (candidates * self.proposal[0] // self.proposal[-1]).bit_length() + STATISTICAL_BITS


@lru_cache(maxsize=256)
def plan_draw(epsilon: Fraction, sensitivity: int, candidates: int) -> DrawPlan:
    """Fit a draw among at most `candidates` into `epsilon`.

    The scores must be monotone, up to a term common to all candidates: a new row raises each by 0
    to `sensitivity`. About 1% of ε goes to the approximations, half of it to the trials.
    """
    if not (
        epsilon >= MIN_DRAW_EPSILON
        and 1 <= sensitivity <= MAX_SENSITIVITY
        and 1 <= candidates <= MAX_CANDIDATES
    ):
        raise ValueError(f"No draw fits ε = {epsilon}, Δ = {sensitivity}, {candidates} candidates")
    slack = max(min(epsilon, Fraction(1)) / 100, _MIN_SLACK)
    spread = slack / 12  # η has three parts, and counts twice

    fine_bits, proposal, proposal_spread = _fit_proposal(spread, candidates)
    fraction_bits = max(fine_bits + 1, _RATE_BITS - _bits_for(_rate(epsilon - slack, sensitivity)))
    kept_bits = min(fraction_bits, max(fine_bits + 1, _bits_for(_LN2_ABOVE / spread)))
    dropped_bits = fraction_bits - kept_bits
    dropped_spread = _LN2_ABOVE * (2**dropped_bits - 1) / 2**fraction_bits
    taylor, taylor_bits, taylor_spread, tau = _fit_taylor(spread, fine_bits, kept_bits)
    trials = next(n for n in count(2) if _trials_cost(tau, n) <= slack / 2)

    beta = Fraction(1, 2**STATISTICAL_BITS)
    overhead = (
        2 * (proposal_spread + dropped_spread + taylor_spread)
        + _trials_cost(tau, trials)
        + 2 * _log_ratio(beta)
    )
    # Rounded up to a decimal grid, so that sums of ε stay short; the rate leaves room for that.
    overhead += Fraction(1, _EPSILON_GRID)
    multiplier = floor(_rate(epsilon - overhead, sensitivity) * 2**fraction_bits)
    bound = multiplier * sensitivity * _LN2_ABOVE / 2**fraction_bits + overhead
    return DrawPlan(
        epsilon=Fraction(floor(bound * _EPSILON_GRID), _EPSILON_GRID),
        candidates=candidates,
        multiplier=multiplier,
        fraction_bits=fraction_bits,
        dropped_bits=dropped_bits,
        remainder_bits=kept_bits - fine_bits,
        proposal=proposal,
        taylor=taylor,
        taylor_bits=taylor_bits,
        trials=trials,
    )


def _rate(epsilon: Fraction, sensitivity: int) -> Fraction:
    """The most that m/2^f may be. From 32 on, a gap of 1 already meets the clamp."""
    return min(epsilon / (sensitivity * _LN2_ABOVE), Fraction(_HALVINGS))


def _fit_proposal(spread: Fraction, candidates: int) -> tuple[int, tuple[int, ...], Fraction]:
    """b, the weights w, and the spread of their rounding errors."""
    wanted = _bits_for(2 / spread)
    precision = min(wanted, _SUM_BITS - (_HALVINGS - 1) - candidates.bit_length())
    if precision >= wanted - 1:  # one bit short is a far smaller cost than four times the trials
        fine_bits, error = _FINE_BITS, Fraction(1, 2 ** (precision - 1))
    else:
        fine_bits, precision, error = 0, 0, Fraction(0)  # whole powers of two are exact
    steps = 1 << fine_bits
    # P[j] = ⌊2^(precision - j/2^b)⌋: less than 1 too small, and at least 2^(precision - 1).
    fine = [int(gmpy2.iroot(1 << (precision * steps - j), steps)[0]) for j in range(steps)]
    return fine_bits, tuple(p << k for k in reversed(range(_HALVINGS)) for p in fine), error


def _fit_taylor(
    spread: Fraction, fine_bits: int, kept_bits: int
) -> tuple[tuple[int, ...], int, Fraction, Fraction]:
    """T's coefficients and width, the spread of its log error, and a lower bound τ on T.

    T(x) = A·Σ z^j/j! for z = -(x - middle)·ln2/2^kept_bits, each coefficient rounded.
    """
    middle = 1 << (kept_bits - fine_bits - 1)
    reach = _LN2_ABOVE / 2 ** (fine_bits + 1)  # |z| at most
    growth = _exp_above(reach)
    # Lagrange's remainder, relative to e^z. Degree 2 is the least that has a secret product.
    degree, remainder = next(
        (d, error)
        for d in count(2)
        if (error := reach ** (d + 1) / factorial(d + 1) * growth) <= spread * 3 / 7
    )
    rounding = Fraction(sum(middle**j for j in range(degree + 1)), 2) * growth
    # Whole bytes, so that draws of similar budgets share one stock of Paillier products.
    width = -(-_bits_for(32 * rounding * growth / spread) // 8) * 8
    amplitude = floor((2**width - 1) / (growth * (1 + spread)))  # A
    error = remainder + rounding / amplitude + 2 * growth**2 * _LN2_ERROR

    slope = -_LN2_BELOW / 2**kept_bits
    centred = [round(amplitude * slope**j / factorial(j)) for j in range(degree + 1)]
    coefficients = tuple(shift_polynomial(centred, -middle))
    return coefficients, width, _log_ratio(error), amplitude * (1 - error) / (growth * 2**width)


def _trials_cost(tau: Fraction, trials: int) -> Fraction:
    none_accepted = (1 - tau) ** (trials - 1)
    return (1 + none_accepted * (1 / tau - 1)) / (1 - none_accepted * (1 - tau)) - 1


def _log_ratio(error: Fraction) -> Fraction:
    """At least ln[(1 + error)/(1 - error)]."""
    return 2 * error / (1 - error)


def _exp_above(x: Fraction) -> Fraction:
    """At least e^x, for x in [0, 1]: the series' tail is below its last term."""
    series = sum(x**j / factorial(j) for j in range(10)) + x**9 / factorial(9)
    return Fraction(ceil(series * 2**40), 2**40)


def _bits_for(value: Fraction) -> int:
    """The least n, perhaps negative, for which value < 2^n."""
    bits = value.numerator.bit_length() - value.denominator.bit_length()
    return bits if value < Fraction(2) ** bits else bits + 1
