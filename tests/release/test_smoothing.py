import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dpparty.release.smoothing import class_probabilities


def noisy_table(classes, rng):
    """Cell sizes, true class shares (additive, with some interaction), and counts with noise."""
    shape = (4, 3, 3, 2, 2, 2)
    logits = rng.normal(0, 0.2, (*shape, classes))
    for axis, size in enumerate(shape):
        logits += rng.normal(0, 0.5, (size, *[1] * (len(shape) - 1 - axis), classes))
    truth = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    sizes = rng.lognormal(3, 1.3, shape).astype(np.int64)
    noise = rng.laplace(0, 2.5, (2, *truth.shape)).sum(axis=0).round().astype(np.int64)
    return sizes.reshape(-1, 1), truth.reshape(-1, classes), rng.multinomial(sizes, truth) + noise


@pytest.mark.parametrize("classes", [2, 7])
def test_probabilities_are_calibrated_and_beat_the_cells_own_shares(classes):
    sizes, truth, grid = noisy_table(classes, np.random.default_rng(0))
    smooth = class_probabilities(grid, 25)
    own = np.maximum(grid.reshape(-1, classes), 0) + 1
    own = own / own.sum(axis=1, keepdims=True)
    assert (sizes * (smooth - truth) ** 2).sum() < (sizes * (own - truth) ** 2).sum() / 2
    bins = (smooth * 10).astype(int).ravel()
    gaps = np.bincount(bins, (sizes * (smooth - truth)).ravel())
    assert abs(gaps).sum() / (sizes.sum() * classes) < 0.015


def test_large_cells_keep_what_no_additive_model_can_say():
    exclusive_or = np.array([[[400, 0], [0, 400]], [[0, 400], [400, 0]]])
    assert class_probabilities(exclusive_or, 25)[:, 1] == pytest.approx([0, 1, 1, 0], abs=0.02)


def test_an_empty_cell_follows_its_neighbours():
    grid = np.array([[[900, 100], [500, 500]], [[500, 500], [2, -3]]])
    assert class_probabilities(grid, 25)[3, 1] > 0.7


@given(
    arrays(np.int64, array_shapes(max_dims=4, max_side=3), elements=st.integers(-(10**9), 10**9)),
    st.sampled_from([0, 1e-9, 25, 1e12]),
)
def test_any_counts_give_probabilities(grid, noise_variance):
    result = class_probabilities(grid, noise_variance)
    assert (result > 0).all() and result.sum(axis=1) == pytest.approx(1)
