"""Discrete Laplace noise for counts, from OpenDP's exact sampler, and its error bars."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from dpparty.privacy.budget import float_above


def noise_scale(epsilon: Fraction) -> float:
    """1/ε, rounded up."""
    return float_above(1 / epsilon)


def add_noise(counts: NDArray[np.int64], epsilon: Fraction) -> NDArray[np.int64]:
    """Add to every count, zero or not, its own noise k, with P(k) ∝ exp(-|k|/scale).

    This is ε-private when one row changes the counts by at most 1 in all. The sampler (Canonne,
    Kamath and Steinke, 2020) uses no floating point, and a generator that the system seeds.
    """
    # Imported here because an analyst needs only the error bars.
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_laplace
    from opendp.metrics import l1_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    domain, metric = vector_domain(atom_domain(T="i64")), l1_distance(T="i64")
    mechanism = make_laplace(domain, metric, scale=noise_scale(epsilon))
    return np.array(mechanism(counts.ravel().tolist()), np.int64).reshape(counts.shape)


def variance(scale: float) -> float:
    """The variance of one noise."""
    return 2 * math.exp(-1 / scale) / math.expm1(-1 / scale) ** 2


def error_bar(scale: float, noises: int, confidence: float = 0.95) -> int:
    """The least h for which a sum of `noises` noises is within ±h with that confidence.

    The sum's law comes from its characteristic function, over a window of 40 standard deviations.
    Past a deviation of 2,000 the answer is right to about a thousandth.
    """
    deviation = math.sqrt(noises * variance(scale))
    # Past this the law keeps its shape and only stretches, so work on a smaller copy.
    stretch = max(deviation / 2000, 1.0)
    if stretch > 1 and scale / stretch < 20:
        return math.ceil(NormalDist().inv_cdf((1 + confidence) / 2) * deviation)
    size = 1 << math.ceil(40 * (deviation / stretch + 1)).bit_length()
    half_angles = np.pi * np.arange(size // 2 + 1) / size
    spectrum = (1 + 2 * variance(scale / stretch) * np.sin(half_angles) ** 2) ** -float(noises)
    law = np.fft.irfft(spectrum, size)[: size // 2]
    return math.ceil(stretch * int(np.searchsorted(2 * law.cumsum() - law[0], confidence)))
