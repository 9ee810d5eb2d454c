from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dpparty.release.estimate import estimate_counts, project


@given(st.lists(st.integers(-6, 9), min_size=1, max_size=4), st.integers(0, 8))
def test_projection_is_the_nearest_table_by_brute_force(values, total):
    tables = np.array([t for t in product(range(total + 1), repeat=len(values)) if sum(t) == total])
    result = project(np.array(values), total)
    assert result.min() >= 0 and result.sum() == total
    assert ((result - values) ** 2).sum() == ((tables - values) ** 2).sum(axis=1).min()


@given(
    arrays(np.int64, st.tuples(st.integers(1, 30), st.just(3)), elements=st.integers(-99, 10**12)),
    st.lists(st.integers(-(10**9), 10**12), min_size=3, max_size=3),
)
def test_estimates_are_not_negative_and_keep_the_total(noisy, totals):
    estimate = estimate_counts(noisy, totals, Fraction(1, 20))
    assert estimate.min() >= 0 and estimate.sum() == max(noisy.sum(), 0)


def test_a_table_that_is_already_consistent_is_left_alone():
    noisy = np.array([[5, 0], [7, 3]])
    assert (estimate_counts(noisy, [12, 3], Fraction(1, 20)) == noisy).all()


def test_the_noisy_totals_bring_class_sizes_nearer_to_the_truth():
    rng, truth = np.random.default_rng(0), np.zeros((4000, 5), np.int64)
    truth[:100] = 100
    plain, combined = [], []
    for _ in range(30):
        noisy = truth + rng.laplace(0, 2.5, truth.shape).round().astype(np.int64)
        totals = (10_000 + rng.laplace(0, 50, 5)).astype(int).tolist()
        plain.append(noisy.sum(axis=0) - 10_000)
        combined.append(estimate_counts(noisy, totals, Fraction(1, 20)).sum(axis=0) - 10_000)
    assert np.square(combined).mean() < np.square(plain).mean() / 2
