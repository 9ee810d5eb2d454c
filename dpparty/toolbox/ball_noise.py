"""The noisy minimax filter's mechanism: bound a row's norm, then add Laplace-type noise.

Contract. `privatize` is ε-locally private: for any two rows, the chance of any output differs by
a factor of at most e^ε. It needs the operating system's random bits to be uniform, and NumPy's
log, cos and sqrt to be right to within 100 units in the last place.

Proof. A row becomes an integer vector x with ‖x‖ ≤ M, which is checked in integers, so two rows
are at most 2M apart. Let ξ be a real vector with density ∝ exp(−‖ξ‖/s), where s ≥ 2M/ε. By the
triangle inequality, the densities of x + ξ and x′ + ξ differ by at most exp(‖x − x′‖/s) ≤ e^ε.
The output is a function of round(x + ξ) = x + round(ξ), so it keeps that bound.

Floating point. round(ξ) is sampled exactly. ξ is a function of uniform real numbers, of which we
draw only the first bits. Those confine ξ to a small box; while the box straddles a rounding
boundary, we draw more bits of the same numbers and work at higher precision. So there are no gaps
and no cut-off tail for Mironov's attack to find, and the noise is made without seeing the rows.
"""

import math
import secrets
from collections.abc import Callable
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from dpparty.errors import InputError
from dpparty.privacy.budget import float_above

Floats = NDArray[np.float64]

BOUNDS: dict[str, Callable[[Floats], Floats]] = {  # a row's new norm, from its old one
    "hard": lambda norm: np.minimum(norm, 1),
    "soft": np.tanh,
    "normalize": np.ones_like,
}
MIN_EPSILON = Fraction(1, 10**6)
_STEPS_PER_SCALE = 2**14
_MAX_RADIUS = 2**24  # squared norms stay within 64 bits
_FLOAT_BITS = 53
_SLACK = 2**12  # in last places: covers the functions' errors and all rounding in between
_VALUES_PER_BATCH = 2**18


def bound_norm(rows: Floats, bound: str) -> Floats:
    """Bring each row into the unit ball, keeping its direction."""
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        bounded: Floats = rows / norms * BOUNDS[bound](norms)
    return np.nan_to_num(bounded, nan=0, posinf=0, neginf=0)


def privatize(rows: Floats, epsilon: Fraction, bound: str) -> Floats:
    """Each row, bounded, plus noise with density ∝ exp(−ε‖ξ‖/2), on a fine grid."""
    radius, scale = calibrate(epsilon)
    points = grid_points(bound_norm(rows, bound), radius)
    batch = max(_VALUES_PER_BATCH // rows.shape[1], 1)
    for start in range(0, len(points), batch):
        part = points[start : start + batch]
        part += rounded_noise(len(part), rows.shape[1], scale)
    return points / radius


def calibrate(epsilon: Fraction) -> tuple[int, float]:
    """The proof's M and s, in steps of the grid."""
    if epsilon < MIN_EPSILON:
        raise InputError(f"ε must be at least {float(MIN_EPSILON):f}.")
    radius = min(math.ceil(epsilon * _STEPS_PER_SCALE / 2), _MAX_RADIUS)
    return radius, float_above(2 * radius / epsilon)


def grid_points(bounded: Floats, radius: int) -> NDArray[np.int64]:
    """Integer rows whose norm is at most `radius`, whatever floating point did before."""
    points = (np.clip(bounded, -1, 1) * (radius * (1 - 1e-9))).astype(np.int64)
    points[np.square(points).sum(axis=1) > radius**2] = 0
    return points


def rounded_noise(count: int, dimensions: int, scale: float) -> NDArray[np.int64]:
    """`count` draws of round(ξ), where ξ has density ∝ exp(−‖ξ‖/scale)."""
    shape = (2, count, 2 * dimensions + 1)
    words = np.frombuffer(secrets.token_bytes(8 * math.prod(shape)), np.uint64).reshape(shape)
    return round_exactly(words >> np.uint64(64 - _FLOAT_BITS), scale)


def round_exactly(leading_bits: NDArray[np.uint64], scale: float) -> NDArray[np.int64]:
    """round(ξ) for uniform numbers that start with these 53 bits."""
    step = 2.0**-_FLOAT_BITS
    with np.errstate(all="ignore"):  # a uniform number near 0 gives NaN, which is undecided
        low, high = _enclose(leading_bits * step, step, scale, np)
        low, high = np.rint(low), np.rint(high)
        noise: NDArray[np.int64] = low.astype(np.int64)
    for row in np.flatnonzero(~(low == high).all(axis=1)):
        noise[row] = _refine(leading_bits[:, row], scale)
    return noise


def _refine(leading_bits: NDArray[np.uint64], scale: float) -> list[int]:
    known, bits = leading_bits.astype(object), _FLOAT_BITS
    while True:
        known = np.frompyfunc(lambda value: value << 64 | secrets.randbits(64), 1, 1)(known)
        bits += 64
        with gmpy2.context(precision=bits), np.errstate(all="ignore"):
            functions = SimpleNamespace(
                log=np.frompyfunc(gmpy2.log, 1, 1),
                cos=np.frompyfunc(gmpy2.cos, 1, 1),
                sqrt=np.frompyfunc(gmpy2.sqrt, 1, 1),
                pi=gmpy2.const_pi(),
            )
            step = gmpy2.exp2(-bits)
            low, high = (
                [gmpy2.rint(value) for value in side]
                for side in _enclose(known * step, step, scale, functions)
            )
        if low == high:
            return [int(value) for value in low]


def _enclose(uniforms: NDArray[Any], step: Any, scale: float, f: Any) -> tuple[Any, Any]:
    """Bounds on ξ, when each true uniform number is at most `step` above the one given.

    With G normal in d + 1 dimensions and N in d, ξ = scale·‖G‖·N has the wanted density (a gamma
    mixture of normals). Each normal is Box and Muller's √(−2 ln U)·cos(2πV).
    """
    u, v = uniforms
    longest, shortest = f.sqrt(-2 * f.log(u)), f.sqrt(-2 * f.log(u + step))
    normal = longest * f.cos(v * (2 * f.pi))
    error = longest - shortest + longest * (_SLACK * step)
    d = u.shape[-1] // 2
    length = f.sqrt((normal[..., d:] ** 2).sum(axis=-1, keepdims=True))
    length_error = error[..., d:].sum(axis=-1, keepdims=True)
    normal, error = normal[..., :d], error[..., :d]
    reach = length_error * (abs(normal) + error) + length * error
    return (length * normal - reach) * scale, (length * normal + reach) * scale
