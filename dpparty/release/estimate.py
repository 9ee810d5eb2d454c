"""The `estimate` column: whole, non-negative counts with the same total as the noisy ones.

Both owners sign these numbers, so they are worked out in integers and fractions alone.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def estimate_counts(
    noisy: Counts, noisy_totals: Sequence[int], precision_ratio: Fraction
) -> Counts:
    """Project `noisy[cell, class]` on the non-negative tables with its total (or 0, if below).

    Each class was measured twice: by the sum of its cells and by its noisy total, whose ε is
    `precision_ratio` times a cell's. Their inverse-variance mean divides the total among classes.
    """
    weight = len(noisy) * precision_ratio**2
    class_sizes = [
        round((int(cells) + weight * total) / (1 + weight))
        for cells, total in zip(noisy.sum(axis=0), noisy_totals, strict=True)
    ]
    shares = project(np.array(class_sizes, np.int64), max(int(noisy.sum()), 0))
    return np.stack([project(*pair) for pair in zip(noisy.T, shares.tolist(), strict=True)], axis=1)


def project(values: Counts, total: int) -> Counts:
    """The non-negative integers that add up to `total` and are nearest to `values` in squares.

    One level comes off every value that stays above zero. Cutting negative values off alone would
    turn the noise of empty cells into people.
    """
    order = np.argsort(-values, kind="stable")
    ranked = values[order]
    excess = np.cumsum(ranked) - total
    kept = max(int(np.count_nonzero(ranked * np.arange(1, len(ranked) + 1) > excess)), 1)
    level, remainder = divmod(int(excess[kept - 1]), kept)
    result = np.zeros_like(values)
    result[order[:kept]] = ranked[:kept] - level
    result[order[kept - remainder : kept]] -= 1
    return result
