import math
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from dpparty.errors import InputError
from dpparty.toolbox import ball_noise
from dpparty.toolbox.ball_noise import BOUNDS, bound_norm, calibrate, grid_points, privatize

RARE = 1e-9  # the noise is really random, so each check fails by chance this often
epsilons = st.fractions(Fraction(1, 10**6), 10**6, max_denominator=10**7)


@pytest.mark.parametrize("dimensions", [1, 2, 6, 40])
def test_length_is_gamma_and_a_wrong_scale_is_noticed(dimensions):
    noise = privatize(np.zeros((30_000, dimensions)), Fraction(3), "hard")
    lengths = np.linalg.norm(noise, axis=1)
    assert stats.kstest(lengths, stats.gamma(dimensions, scale=2 / 3).cdf).pvalue > RARE
    assert stats.kstest(lengths, stats.gamma(dimensions, scale=1.2 * 2 / 3).cdf).pvalue < RARE


def test_direction_is_uniform():
    noise = privatize(np.zeros((20_000, 3)), Fraction(1), "hard")
    for height in (noise / np.linalg.norm(noise, axis=1, keepdims=True)).T:  # Archimedes
        assert stats.kstest(height, stats.uniform(-1, 2).cdf).pvalue > RARE


def test_the_two_furthest_rows_are_told_apart_by_e_to_the_epsilon():
    beyond = [
        (privatize(np.full((100_000, 1), value), Fraction(1), "hard") > 1).mean()
        for value in (1e9, -1e9)
    ]
    assert math.log(beyond[0] / beyond[1]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("bound", BOUNDS)
@given(rows=arrays(np.float64, (4, 5)), epsilon=epsilons)
def test_the_proof_s_premises_hold_for_any_floats(bound, rows, epsilon):
    radius, scale = calibrate(epsilon)
    assert 2 * radius / Fraction(scale) <= epsilon
    for point in grid_points(bound_norm(rows, bound), radius).tolist():
        assert sum(value**2 for value in point) <= radius**2


def test_a_row_that_escaped_its_bound_is_not_released():
    assert grid_points(np.array([[0.9, 0.9], [0.6, -0.8]]), 1000).tolist() == [[0, 0], [599, -799]]


def test_the_three_bounds():
    rows = np.array([[0.3, 0.4], [3, 4], [0, 0]])
    expected = {"hard": [0.5, 1, 0], "soft": np.tanh([0.5, 5, 0]), "normalize": [1, 1, 0]}
    for bound, norms in expected.items():
        assert bound_norm(rows, bound) == pytest.approx(np.outer(norms, [0.6, 0.8]))


def test_outputs_lie_on_one_grid_whatever_the_row():
    steps = privatize(np.random.default_rng(0).normal(size=(50, 3)), Fraction(1), "soft") * 8192
    assert (steps == np.rint(steps)).all()


def test_noise_ignores_numpy_s_seed():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append(privatize(np.zeros((5, 3)), Fraction(1), "hard"))
    assert not np.array_equal(*draws)


def exact_noise(leading_bits, tail, scale):
    """ξ at 300 bits, for uniform numbers that go on as `tail` after their leading bits."""
    with gmpy2.context(precision=300):
        u, v = ([(int(word) + gmpy2.mpfr(tail)) / 2**53 for word in side] for side in leading_bits)
        normal = [
            gmpy2.sqrt(-2 * gmpy2.log(a)) * gmpy2.cos(2 * gmpy2.const_pi() * b)
            for a, b in zip(u, v, strict=True)
        ]
        d = len(normal) // 2
        length = gmpy2.sqrt(sum(value**2 for value in normal[d:]))
        return [value * length * scale for value in normal[:d]]


words = st.integers(1, 2**53 - 1) | st.sampled_from([1, 2**51, 3 * 2**51, 2**53 - 1])


@given(arrays(np.uint64, (2, 7), elements=words), st.floats(0, 1))
def test_the_float_box_holds_the_exact_value(leading_bits, tail):
    low, high = ball_noise._enclose(leading_bits * 2.0**-53, 2.0**-53, 16384.0, np)
    for a, exact, b in zip(low, exact_noise(leading_bits, tail, 16384), high, strict=True):
        assert float(a) <= exact <= float(b)


def test_more_bits_agree_with_the_fast_path():
    bits = np.random.default_rng(0).integers(0, 2**53, (2, 100, 7), dtype=np.uint64)
    fast = ball_noise.round_exactly(bits, 16384.0)
    assert [ball_noise._refine(bits[:, row], 16384.0) for row in range(100)] == fast.tolist()


def test_the_tail_goes_on_past_what_53_bits_can_reach():
    bits = np.zeros((2, 20, 3), np.uint64)
    bits[0, :, 1:] = 2**52
    noise = ball_noise.round_exactly(bits, 16384.0)[:, 0]
    assert noise.min() >= int(exact_noise(bits[:, 0], 1, 16384)[0])
    assert len(set(noise)) > 10


def test_a_vanishing_epsilon_is_refused():
    with pytest.raises(InputError, match="at least"):
        calibrate(Fraction(1, 10**7))
