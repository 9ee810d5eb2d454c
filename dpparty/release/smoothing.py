"""Class probabilities for each cell, from noisy counts."""

import numpy as np
from numpy.typing import NDArray

from dpparty.release.estimate import Counts


def class_probabilities(grid: Counts, noise_variance: float) -> NDArray[np.float64]:
    counts = np.maximum(grid.reshape(-1, grid.shape[-1]), 0) + 1 + noise_variance**0.5
    shares: NDArray[np.float64] = counts / counts.sum(axis=1, keepdims=True)
    return shares
