from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import product
from math import factorial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpparty.privacy.weights import MAX_CANDIDATES, MAX_SENSITIVITY, MIN_DRAW_EPSILON, plan_draw
from tests.privacy.law import exact_law, weight_and_chance

EPSILONS = st.just(MIN_DRAW_EPSILON) | st.builds(
    lambda digits, power: Fraction(digits, 100) * Fraction(10) ** power,
    st.integers(100, 999),
    st.integers(-5, 1),
)
SENSITIVITIES = st.sampled_from([1, 2, 7, MAX_SENSITIVITY])
CANDIDATES = st.sampled_from([6, 300, 5000, MAX_CANDIDATES])


def exp_below(x):
    return sum(x**j / factorial(j) for j in range(20 + 4 * int(x)))


def worst_ratio(plan, scores, moves):
    before = exact_law(plan, scores)
    after = exact_law(plan, [score + move for score, move in zip(scores, moves, strict=True)])
    assert sum(before) == 1
    return max(max(p / q, q / p) for p, q in zip(before, after, strict=True))


@given(st.data(), EPSILONS, SENSITIVITIES, CANDIDATES)
@settings(max_examples=300)
def test_the_bound_holds_for_the_exact_law_on_neighbouring_scores(data, epsilon, delta, candidates):
    plan = plan_draw(epsilon, delta, candidates)
    clamp = (32 << plan.fraction_bits) // plan.multiplier
    gap = (
        st.integers(0, 3 * delta)
        | st.integers(0, clamp + delta)
        | st.integers(clamp - delta, clamp + delta)
    )
    scores = [0, *(-g for g in data.draw(st.lists(gap | st.just(10**9), min_size=1, max_size=5)))]
    move = st.sampled_from([0, delta]) | st.integers(0, delta)
    moves = [data.draw(move) for _ in scores]
    assert worst_ratio(plan, scores, moves) <= exp_below(plan.epsilon)


@pytest.mark.parametrize("candidates", [3, 100_000])
def test_the_bound_holds_at_every_gap_and_is_nearly_reached(candidates):
    plan = plan_draw(Fraction(1, 25), 1, candidates)
    cases = product(range(570), [(1, 0, 0), (0, 1, 0), (1, 0, 1)])
    worst = max(worst_ratio(plan, [0, -gap, -7], moves) for gap, moves in cases)
    assert exp_below(plan.epsilon * Fraction(99, 100)) < worst <= exp_below(plan.epsilon)


@given(EPSILONS, SENSITIVITIES, CANDIDATES)
@settings(max_examples=200)
def test_every_budget_fits_and_little_is_wasted(epsilon, delta, candidates):
    plan = plan_draw(epsilon, delta, candidates)
    assert plan.epsilon <= epsilon
    assert plan.rate * delta >= min(0.98 * epsilon - 1e-6, 22)
    assert plan.total_bits(candidates) <= 63
    assert 1 <= plan.remainder_bits <= 63 - 40
    assert min(plan.proposal) > 0


@given(st.data(), EPSILONS, SENSITIVITIES, CANDIDATES)
@settings(max_examples=100)
def test_weights_follow_the_exponential_within_what_the_bound_sets_aside(
    data, epsilon, delta, candidates
):
    plan = plan_draw(epsilon, delta, candidates)
    step = 1 << (plan.dropped_bits + plan.remainder_bits)
    exponents = [k * step + r for k in range(8) for r in (0, step // 2, step - 1)]
    exponents += data.draw(st.lists(st.integers(0, (32 << plan.fraction_bits) - 1)))
    with localcontext(prec=60):
        unit, errors = Decimal(2).ln() / 2**plan.fraction_bits, []
        for t in exponents:
            weight, chance = weight_and_chance(plan, t)
            assert 0 < chance < 1
            errors.append((Decimal(weight * chance.numerator) / chance.denominator).ln() + t * unit)
        assert plan.multiplier * delta * unit + 2 * (max(errors) - min(errors)) <= plan.epsilon


@pytest.mark.parametrize(
    "arguments",
    [
        (MIN_DRAW_EPSILON / 2, 1, 2),
        (1, 0, 2),
        (1, MAX_SENSITIVITY + 1, 2),
        (1, 1, MAX_CANDIDATES + 1),
    ],
)
def test_a_draw_past_the_limits_has_no_plan(arguments):
    with pytest.raises(ValueError, match="No draw fits"):
        plan_draw(*arguments)
