"""Class probabilities for each cell, from its noisy counts and those of cells like it.

A small cell's own shares are mostly chance and noise. So an additive (multinomial logistic) model
is fitted to the whole table, and each cell moves from it toward its own shares as far as its size
justifies. This uses only the release, and so spends no ε.
"""

import numpy as np
from numpy.typing import NDArray

from dpparty.release.estimate import Counts, project

Floats = NDArray[np.float64]

# The results change little within a factor of 4 of each of these.
_RIDGE = 2.5
_MOST_ROWS_A_CELL = 50
"""What a cell can weigh in the additive model, which is only roughly true of any one cell."""
_PASSES = 15
_SPREADS = 2.0 ** -np.arange(13)


def class_probabilities(grid: Counts, noise_variance: float) -> Floats:
    """From `grid[node of each split column..., class]` to probabilities by cell and class."""
    classes = grid.shape[-1]
    totals = grid.sum(axis=-1, keepdims=True)
    sizes = project(totals.ravel(), max(int(totals.sum()), 0)).reshape(totals.shape)
    seen, rows = sizes > 0, np.maximum(sizes, 1.0)

    # The shares may be negative: cutting them off at zero would bias the fit.
    shares = (grid - (totals - sizes) / classes) / rows
    weights = seen / (1 / _MOST_ROWS_A_CELL + 1 / rows + 2 * classes * noise_variance / rows**2)
    prior = _additive_model(shares, weights)

    residuals = seen * (grid - totals * prior) / rows
    chance = prior * (1 - prior) + 1e-12
    noise = noise_variance * ((1 - prior) ** 2 + (classes - 1) * prior**2)
    error = chance / rows + noise / rows**2
    spread = _spread(*(values[seen[..., 0]] for values in (residuals, chance, error)))
    result = prior + residuals * spread * chance / (spread * chance + error)
    # No lower than if the cell had shown none of the class, so no class is ever impossible.
    result = np.maximum(result, prior / (1 + spread * sizes)).reshape(-1, classes)
    probabilities: Floats = result / result.sum(axis=1, keepdims=True)
    return probabilities


def _additive_model(shares: Floats, weights: Floats) -> Floats:
    """Ridge logistic regression on each axis's nodes, by Newton steps on one axis at a time."""
    classes, axes = shares.shape[-1], range(shares.ndim - 1)
    terms = [(tuple(axes), _RIDGE / 50)]  # the intercept
    terms += [(tuple(other for other in axes if other != axis), _RIDGE) for axis in axes]
    effects = [np.zeros(1) for _ in terms]
    fitted = np.full(shares.shape, 1 / classes)
    for _ in range(_PASSES):
        for term, (others, ridge) in enumerate(terms):
            slope = (weights * (shares - fitted)).sum(others, keepdims=True) - ridge * effects[term]
            # Twice the diagonal bounds the Hessian, so steps for all classes can be taken at once.
            curve = 2 * (weights * fitted * (1 - fitted)).sum(others, keepdims=True) + ridge
            step = np.clip(slope / curve, -1, 1)
            effects[term] = effects[term] + step
            fitted *= np.exp(step)
            fitted /= fitted.sum(axis=-1, keepdims=True)
    return fitted


def _spread(residuals: Floats, chance: Floats, error: Floats) -> float:
    """How far cells truly stray from the additive model, in units of `chance` (empirical Bayes)."""
    variances = (spread * chance + error for spread in _SPREADS)
    deviance = np.array([(residuals**2 / each + np.log(each)).sum() for each in variances])
    free = 1 - 1 / residuals.shape[-1]  # a cell's residuals add up to zero
    posterior = np.exp((deviance.min() - deviance) * free / 2)
    return float(np.exp(np.average(np.log(_SPREADS), weights=posterior)))
