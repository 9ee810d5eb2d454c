from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from dpparty.privacy import mechanism
from dpparty.privacy.mechanism import MAX_SCORE, TwoPartySelector
from dpparty.privacy.weights import MAX_CANDIDATES, MIN_DRAW_EPSILON, plan_draw
from tests.crypto.halves import integers_of, split
from tests.parties import run_both, transports
from tests.privacy.law import exact_law, exponent, weight_and_chance

SIGNIFICANCE = 1e-6
PLANS = {
    "usual": plan_draw(Fraction(1, 25), 1, 64),
    "small ε": plan_draw(Fraction(1, 500), 8, 400),
    "least ε": plan_draw(MIN_DRAW_EPSILON, 1024, MAX_CANDIDATES),
    "huge ε": plan_draw(Fraction(1000), 1, 64),
    "many candidates": plan_draw(Fraction(1, 25), 1, 100_000),
}


@pytest.fixture
def selecting(paillier_keys):
    def run(half, ends=None):
        return run_both(
            lambda c, leads: half(TwoPartySelector(c, leads, paillier_keys), leads), ends
        )

    return run


@pytest.fixture
def draw(selecting):
    def run(draws, plan, bound=10**6, ends=None):
        shares = [split(scores, seed) for seed, scores in enumerate(draws)]
        first, second = selecting(
            lambda own, leads: own.draw([pair[leads] for pair in shares], bound, plan), ends
        )
        assert first == second
        return first

    return run


def fit(winners, law):
    expected = np.array(law, float) * len(winners)
    return stats.chisquare(np.bincount(winners, minlength=len(law)), expected).pvalue


@pytest.mark.parametrize("repeats", [400, pytest.param(4000, marks=pytest.mark.slow)])
def test_winners_follow_the_exact_law_and_not_that_of_twice_the_epsilon(draw, repeats):
    scores, epsilon = [500, 497, 500, 494, 498], Fraction(1, 2)
    winners = draw([scores] * repeats, plan_draw(epsilon, 1, 5))
    ideal = np.exp(float(epsilon) * np.array(scores))
    assert fit(winners, exact_law(plan_draw(epsilon, 1, 5), scores)) > SIGNIFICANCE
    assert fit(winners, ideal / ideal.sum()) > SIGNIFICANCE
    assert fit(winners, exact_law(plan_draw(2 * epsilon, 1, 5), scores)) < SIGNIFICANCE


def test_the_taylor_polynomial_decides_acceptance(draw):
    # A real T is too near 1 for its effect to show in a quick test, so this one is far from it.
    plan = replace(
        PLANS["usual"],
        multiplier=255,
        remainder_bits=9,
        taylor=(2**18 - 1, -1020, 1),
        taylor_bits=18,
        trials=3,
    )
    scores = [2, 1, 0]
    winners = draw([scores] * 400, plan)
    assert fit(winners, exact_law(plan, scores)) > SIGNIFICANCE
    assert fit(winners, exact_law(replace(plan, trials=1), scores)) < SIGNIFICANCE


def test_one_candidate_ties_and_gaps_of_a_million(draw):
    million = 10**6
    cases = [[-million], [million] * 3, [-million, million], [0, -million, 0, -million, -million]]
    winners = np.reshape(draw(cases * 40, PLANS["usual"]), (-1, 4)).T
    assert [set(column) for column in winners.tolist()] == [{0}, {0, 1, 2}, {1}, {0, 2}]


def test_candidates_go_through_in_parts(draw, monkeypatch):
    monkeypatch.setattr(mechanism, "_CANDIDATES_AT_ONCE", 21)
    draws = [[MAX_SCORE if i == best else -i for i in range(30)] for best in (0, 13, 29)]
    assert draw(draws, PLANS["usual"], MAX_SCORE) == [0, 13, 29]


@pytest.mark.parametrize("name", PLANS)
def test_secret_weights_and_chances_are_exactly_those_of_the_plan(selecting, name):
    plan = PLANS[name]
    clamp = (32 << plan.fraction_bits) // plan.multiplier
    gaps = [0, 1, clamp // 3, clamp, clamp + 1, 2 * MAX_SCORE]
    scores = split([[MAX_SCORE - gap] for gap in gaps])

    def half(own, leads):
        weights, remainders = own._weigh(scores[leads], MAX_SCORE, plan)
        return weights[:, 0], integers_of(own._taylor(remainders, plan)[..., 0])

    (weights_a, chances_a), (weights_b, chances_b) = selecting(half)
    one = 2**plan.taylor_bits
    chances = [Fraction((a + b) % one, one) for a, b in zip(chances_a, chances_b, strict=True)]
    expected = [weight_and_chance(plan, exponent(plan, gap)) for gap in gaps]
    assert list(zip((weights_a + weights_b).tolist(), chances, strict=True)) == expected


@pytest.mark.parametrize("steered", [True, False])
def test_a_random_value_is_uniform_even_if_one_owner_brings_no_randomness(selecting, steered):
    totals = split([7] * 100)

    def half(own, leads):
        if leads == steered:
            inputs = own._gates.shared_input
            own._gates.shared_input = lambda bits: inputs(bits * 0)
        return own._random_values(totals[leads], PLANS["usual"], 2)

    values = np.add(*selecting(half)).astype(int).ravel()
    assert fit(values, [1 / 7] * 7) > SIGNIFICANCE


def test_the_follower_gets_each_remainder_under_a_fresh_wide_mask(selecting):
    def half(own, leads):
        seen = []
        own._polynomials.evaluate = lambda _, points, width: (
            seen.extend(points) or [0] * len(points)
        )
        own._taylor(np.zeros((200, 1), np.uint64), PLANS["least ε"])
        return seen

    _, points = selecting(half)
    assert len(set(points)) == 200
    assert max(points).bit_length() >= PLANS["least ε"].remainder_bits + 40


def test_different_scores_give_the_same_messages_sizes(draw):
    def sizes(scores):
        ends = transports()
        draw([scores, scores[:7]], PLANS["usual"], ends=ends)
        return [[len(frame) for frame in end.received] for end in ends]

    assert sizes([0] * 40) == sizes([(-1) ** i * 25_000 * i for i in range(40)])


def test_scores_that_do_not_fit_the_plan_are_a_programming_error(draw):
    with pytest.raises(ValueError, match="do not fit"):
        draw([[0] * 65], PLANS["usual"])
