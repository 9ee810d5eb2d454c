"""The "project edge" method and those its paper compares it with, and attacks on each.

A method takes one plane A, scaled to run from 0 to 1, and reads it as the paper does: a matrix
whose rows are records. Its output has A's shape and range. Secrets are fresh, and never stored.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats
from skimage.feature import canny
from skimage.restoration import denoise_tv_chambolle

Plane = NDArray[np.float64]
Attack = Callable[[Plane], Plane]

_NOISE = 0.1  # added noise's standard deviation, as a share of the image's range
_GAIN_NOISE = 0.3
_MAX_SHIFT = 0.5
_WINDOW = 5
_SMOOTHING = 0.01


@dataclass(frozen=True, repr=False)
class Distorted:
    """An output, and two attacks that guess A from it, up to brightness and contrast."""

    plane: Plane
    with_secret: Attack
    without_secret: Attack


def project_edge(image: Plane, random: np.random.Generator) -> Distorted:
    """Y = C·A, whose pixels on a Canny edge are then squared."""
    projected, unproject = _project(image, random)
    edges = canny(projected, sigma=1.0)
    return Distorted(
        _stretch(np.where(edges, projected**2, projected), len(image)),
        lambda seen: unproject(_unsquare(_shrink(seen), edges)),
        _column_profile,
    )


def projection(image: Plane, random: np.random.Generator) -> Distorted:
    projected, unproject = _project(image, random)
    return Distorted(
        _stretch(projected, len(image)), lambda seen: unproject(_shrink(seen)), _column_profile
    )


def rotation(image: Plane, random: np.random.Generator) -> Distorted:
    """Y = A·R for a random orthogonal R: the paper's equation 1."""
    turn = stats.ortho_group.rvs(image.shape[1], random_state=random)
    plane, restore = _fit_range(image @ turn)
    return Distorted(
        plane, lambda seen: restore(seen) @ turn.T, lambda seen: _column_profile(seen.T).T
    )


def translation(image: Plane, random: np.random.Generator) -> Distorted:
    """Every record moves by the same random vector: each column gains a constant."""
    shift = random.uniform(-_MAX_SHIFT, _MAX_SHIFT, image.shape[1])
    plane, restore = _fit_range(image + shift)
    return Distorted(plane, lambda seen: restore(seen) - shift, _level_columns)


def additive(image: Plane, random: np.random.Generator) -> Distorted:
    noise = random.normal(0, _NOISE, image.shape)
    plane, restore = _fit_range(image + noise)
    return Distorted(plane, lambda seen: restore(seen) - noise, _denoise)


def multiplicative(image: Plane, random: np.random.Generator) -> Distorted:
    """Each pixel times a normal number of mean 1, truncated at two standard deviations."""
    gain = stats.truncnorm.rvs(-2, 2, 1, _GAIN_NOISE, image.shape, random_state=random)
    plane, restore = _fit_range(image * gain)
    return Distorted(plane, lambda seen: restore(seen) / gain, _denoise)


def dilation(image: Plane, random: np.random.Generator) -> Distorted:
    return Distorted(_dilate(image), _erode, _erode)


def erosion(image: Plane, random: np.random.Generator) -> Distorted:
    return Distorted(_erode(image), _dilate, _dilate)


METHODS = {
    "project-edge": project_edge,
    "projection": projection,
    "rotation": rotation,
    "translation": translation,
    "additive": additive,
    "multiplicative": multiplicative,
    "dilation": dilation,
    "erosion": erosion,
}


def _project(image: Plane, random: np.random.Generator) -> tuple[Plane, Attack]:
    """C·A for a normal C with half as many rows as A, and the way back for whoever knows C."""
    rows = len(image)
    secret = random.standard_normal(((rows + 1) // 2, rows))
    plane, restore = _fit_range(secret @ image)

    def unproject(seen: Plane) -> Plane:
        # Many images have this projection: take the one that changes least from row to row.
        slope = np.diff(np.eye(rows), axis=0)
        system = secret.T @ secret + _SMOOTHING * slope.T @ slope
        return np.asarray(np.linalg.solve(system, secret.T @ restore(seen)), np.float64)

    return plane, unproject


def _fit_range(values: Plane) -> tuple[Plane, Attack]:
    """Scale to run from 0 to 1, as clipping would lose data; and the way back."""
    low, width = values.min(), np.ptp(values) or 1.0
    return (values - low) / width, lambda seen: seen * width + low


def _stretch(projected: Plane, rows: int) -> Plane:
    """Show each row twice, since the paper's measures subtract Y from A."""
    return np.repeat(projected, 2, axis=0)[:rows]


def _shrink(seen: Plane) -> Plane:
    return seen[::2]


def _unsquare(seen: Plane, edges: NDArray[np.bool_]) -> Plane:
    return np.where(edges, np.sqrt(seen), seen)


def _column_profile(seen: Plane) -> Plane:
    """A projection keeps each column's length, which is how bright that column was."""
    return np.broadcast_to(seen.std(axis=0), seen.shape)


def _level_columns(seen: Plane) -> Plane:
    """Neighbouring columns are alike, so their typical difference is that of their shifts."""
    steps = np.median(np.diff(seen, axis=1, prepend=seen[:, :1]), axis=0)
    return np.asarray(seen - np.cumsum(steps))


def _denoise(seen: Plane) -> Plane:
    return np.asarray(denoise_tv_chambolle(seen, weight=0.1))


def _dilate(plane: Plane) -> Plane:
    return np.asarray(ndimage.grey_dilation(plane, _WINDOW))


def _erode(plane: Plane) -> Plane:
    return np.asarray(ndimage.grey_erosion(plane, _WINDOW))
