from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dpparty.privacy.noise import add_noise, error_bar, noise_scale, variance


def fit(noise, scale):
    law = stats.dlaplace(1 / scale)
    edges = np.unique(law.ppf(np.linspace(0.05, 0.95, 10)))
    observed = np.bincount(np.searchsorted(edges, noise), minlength=len(edges) + 1)
    return stats.chisquare(observed, np.diff([0, *law.cdf(edges), 1]) * len(noise)).pvalue


@pytest.mark.parametrize("epsilon", [Fraction(2, 5), Fraction(1, 50)])
def test_noise_has_the_stated_scale_and_not_one_30_percent_off(epsilon):
    counts = np.tile(np.array([0, 2**60], np.int64), (5000, 1))
    scale = noise_scale(epsilon)
    for noise in (add_noise(counts, epsilon) - counts).T:  # empty cells too
        assert fit(noise, scale) > 1e-6
        assert fit(noise, 0.7 * scale) < 1e-6
        assert fit(noise, 1.3 * scale) < 1e-6


@given(st.fractions(Fraction(1, 10**6), 100, max_denominator=10**9))
def test_the_scale_is_rounded_up(epsilon):
    assert 1 <= Fraction(noise_scale(epsilon)) * epsilon < 1 + Fraction(1, 10**15)


@pytest.mark.parametrize("scale", [0.01, 0.4, 2.5, 30])
@pytest.mark.parametrize("noises", [1, 2, 9])
def test_error_bars_agree_with_convolution(scale, noises):
    law = stats.dlaplace(1 / scale)
    one, total = law.pmf(np.arange(-1000, 1001)), [1.0]
    for _ in range(noises):
        total = np.convolve(total, one)
    within = np.bincount(abs(np.arange(len(total)) - len(total) // 2), total).cumsum()
    assert error_bar(scale, noises) == np.searchsorted(within, 0.95)
    assert variance(scale) == pytest.approx(law.var())


def test_error_bars_of_huge_scales_and_huge_sums():
    assert error_bar(1e6, 1) == pytest.approx(1e6 * np.log(20), rel=0.002)
    assert error_bar(2.5, 10**7) == pytest.approx(1.96 * (1e7 * variance(2.5)) ** 0.5, rel=0.002)
