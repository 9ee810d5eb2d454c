"""Two attacks on added noise: Kargupta's spectral filter, and Agrawal and Srikant's iteration."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

NOISE_LAWS = {  # each with variance 1
    "gaussian": stats.norm(),
    "uniform": stats.uniform(-math.sqrt(3), 2 * math.sqrt(3)),
    "laplace": stats.laplace(scale=math.sqrt(0.5)),
}
# The bounds are limits for large tables. An extreme singular value of a Gaussian matrix passes
# them by t with probability under exp(-t²/2), and in practice far less often.
_MARGIN = 2.0
_FALSE_LINK_CHANCE = 0.001
_BINS = 40
_MAX_ITERATIONS = 1000
_SETTLED = 0.002


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues of the noisy covariance, largest first, in units of the noise's variance."""

    eigenvalues: Floats
    bounds: tuple[float, float]

    @property
    def is_noise(self) -> NDArray[np.bool_]:
        return (self.bounds[0] <= self.eigenvalues) & (self.eigenvalues <= self.bounds[1])


def noise_bounds(rows: int, columns: int) -> tuple[float, float]:
    """Where the non-zero eigenvalues of pure noise lie: Marchenko and Pastur's (1 ± √(p/n))²."""
    root_rows, root_columns = math.sqrt(rows), math.sqrt(columns)
    lowest = max(abs(root_rows - root_columns) - _MARGIN, 0)
    return lowest**2 / rows, (root_rows + root_columns + _MARGIN) ** 2 / rows


def components(centred: Floats) -> tuple[Floats, Floats]:
    """The covariance's eigenvalues, largest first, and its eigenvectors as rows."""
    _, singular, vectors = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False)
    freedom = len(centred) - 1
    return singular[:freedom] ** 2 / freedom, vectors[:freedom]


def spectral_filter(noisy: Floats, sigma: Floats) -> tuple[Floats, Spectrum]:
    """Remove the components whose eigenvalues noise alone would explain. `sigma` is by column."""
    centred = (noisy - noisy.mean(axis=0)) / sigma
    eigenvalues, vectors = components(centred)
    spectrum = Spectrum(eigenvalues, noise_bounds(len(noisy) - 1, noisy.shape[1]))
    noise = vectors[spectrum.is_noise]
    return noisy - (centred @ noise.T) @ noise * sigma, spectrum


def dependence(noisy: Floats) -> tuple[bool, NDArray[np.bool_]]:
    """Whether the columns depend on each other at all, and which of them clearly do.

    It goes by ranks, so that two outliers in one row don't pass for a correlation.
    """
    rows, columns = noisy.shape
    ranks = stats.rankdata(noisy, axis=0) - (rows + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1)
    correlation = ranks.T @ ranks
    t = stats.t.isf(_FALSE_LINK_CHANCE / columns**2, rows - 2)
    stands_out = np.linalg.eigvalsh(correlation)[-1] > noise_bounds(rows - 1, columns)[1]
    np.fill_diagonal(correlation, 0)
    linked = np.abs(correlation).max(axis=0) > t / math.sqrt(rows - 2 + t**2)
    return bool(stands_out or linked.any()), linked


def estimate_sigma(noisy: Floats) -> float | None:
    """Peel off eigenvalues from the top until the rest fit noise of their own mean variance.

    None if they never do. The data's own independent variation is counted as noise.
    """
    eigenvalues, _ = components(noisy - noisy.mean(axis=0))
    freedom, columns = len(noisy) - 1, noisy.shape[1]
    for rank in range(1, len(eigenvalues) - 1):
        rest = eigenvalues[rank:] * freedom / (freedom - rank)
        variance = rest.sum() / (columns - rank)
        if variance < 1e-20 * eigenvalues[0]:  # only rounding is left
            break
        if rest[0] <= variance * noise_bounds(freedom - rank, columns - rank)[1]:
            return math.sqrt(variance)
    return None


def reconstruct_distribution(noisy: Floats, sigma: float, law: str) -> tuple[Floats, Floats]:
    """Bin edges, and the share of the noiseless values in each bin.

    From a uniform start, each step averages Bayes' posterior over the rows, which are binned too.
    """
    margin = max(sigma / 100, np.abs(noisy).max() * 1e-12)  # a constant column needs bins too
    observed, edges = np.histogram(noisy, _BINS, (noisy.min() - margin, noisy.max() + margin))
    middles = (edges[:-1] + edges[1:]) / 2
    chance = np.diff(NOISE_LAWS[law].cdf((edges[:, None] - middles) / sigma), axis=0)
    shares = np.full(_BINS, 1 / _BINS)
    for _ in range(_MAX_ITERATIONS):
        previous = shares
        shares = previous * ((observed / np.maximum(chance @ previous, 1e-300)) @ chance)
        shares /= len(noisy)
        # Run to the end, the iteration would start to fit the sample's accidents.
        if np.abs(shares - previous).sum() < _SETTLED:
            break
    return edges, shares
