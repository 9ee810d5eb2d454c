import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.toolbox import spectral

seeds = st.integers(0, 2**32)


@given(st.integers(20, 400), st.integers(1, 60), seeds)
def test_pure_noise_lies_within_the_bounds(rows, columns, seed):
    noise = np.random.default_rng(seed).normal(0, 3, (rows, columns))
    assert spectral.spectral_filter(noise, np.full(columns, 3.0))[1].is_noise.all()


def test_the_bounds_tend_to_marchenko_and_pastur_s():
    assert spectral.noise_bounds(4 * 10**8, 10**8) == pytest.approx((0.25, 2.25), rel=1e-3)


@given(st.integers(1, 5), st.floats(0.01, 2), st.sampled_from([(1000, 20), (60, 200)]), seeds)
def test_sigma_is_estimated(rank, sigma, shape, seed):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    estimate = spectral.estimate_sigma(signal + random.normal(50, sigma, shape))
    assert estimate == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("law", spectral.NOISE_LAWS)
def test_two_humps_are_recovered_from_under_the_noise(law):
    random = np.random.default_rng(0)
    true = random.choice([-1, 1], 10_000) + random.normal(0, 0.4, 10_000)
    noisy = true + spectral.NOISE_LAWS[law].rvs(10_000, random)
    edges, shares = spectral.reconstruct_distribution(noisy, 1, law)
    truth, before = (np.histogram(values, edges)[0] / 10_000 for values in (true, noisy))
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert np.abs(shares - truth).sum() < 0.4 * np.abs(before - truth).sum()


@pytest.mark.parametrize(("value", "sigma"), [(0, 1), (1e18, 1), (1, 1e30), (1, 1e-30)])
def test_a_constant_column_has_a_distribution(value, sigma):
    _, shares = spectral.reconstruct_distribution(np.full(30, float(value)), sigma, "gaussian")
    assert shares.sum() == pytest.approx(1)
