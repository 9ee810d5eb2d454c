"""`perturb`: distort an image, and measure how little that may protect it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dpparty.errors import InputError
from dpparty.toolbox.distortions import METHODS
from dpparty.toolbox.files import check_output, write_whole
from dpparty.toolbox.image_files import Pixels, as_pixels, encode_image, read_image

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Perturbed:
    method: str
    privacy_level: float
    """The paper's Var(A − Y) / Var(A). It measures change, not privacy."""
    rmse: float
    """In pixel values."""
    relative_rmse: float
    """With the image scaled to run from 0 to 1."""
    recovered_with_secret: float
    recovered_without_secret: float
    """The share of the image's variance that an attack explains. Better attacks may exist."""
    pixels: Pixels = field(repr=False)
    guess_with_secret: Floats = field(repr=False)
    guess_without_secret: Floats = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if np.isscalar(value)}


def perturb(
    image: str | Path | NDArray[np.integer],
    method: str = "project-edge",
    *,
    out: str | Path | None = None,
) -> Perturbed:
    """Distort a PNG or DICOM file, or an array. This has no formal guarantee.

    The result keeps the image's shape and depth. `out` (.png or .dcm) gets its pixels alone.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    check_output(out, [image], ".png", ".dcm")
    pixels = as_pixels(image) if isinstance(image, np.ndarray) else read_image(Path(image))
    low, width = int(pixels.min()), int(pixels.max()) - int(pixels.min())
    if not width:
        raise InputError("Every pixel has the same value, so there is nothing to distort.")

    original = (pixels.astype(np.float64) - low) / width
    seen, with_secret, without_secret = (np.empty_like(original) for _ in range(3))
    random = np.random.default_rng()  # seeded by the operating system
    for frame, channel in np.ndindex(len(pixels), pixels.shape[3]):
        plane = np.s_[frame, :, :, channel]
        distorted = METHODS[method](original[plane], random)
        seen[plane] = np.rint(distorted.plane * width) / width  # attacks get what the file holds
        with_secret[plane] = distorted.with_secret(seen[plane])
        without_secret[plane] = distorted.without_secret(seen[plane])

    output = np.rint(seen * width + low).astype(pixels.dtype)
    if out is not None:
        write_whole(out, encode_image(output, Path(out).suffix))
    error = float(np.sqrt(np.mean((original - seen) ** 2)))
    shape = image.shape if isinstance(image, np.ndarray) else pixels.squeeze().shape
    outsider = max(_explained(original, without_secret), _explained(original, seen))
    return Perturbed(
        method=method,
        privacy_level=float((original - seen).var() / original.var()),
        rmse=error * width,
        relative_rmse=error,
        recovered_with_secret=max(_explained(original, with_secret), outsider),
        recovered_without_secret=outsider,
        pixels=output.reshape(shape),
        guess_with_secret=with_secret.reshape(shape),
        guess_without_secret=without_secret.reshape(shape),
    )


def _explained(original: Floats, guess: Floats) -> float:
    """The squared correlation, which forgives a guess its brightness and contrast."""
    if not np.ptp(guess):
        return 0.0
    return float(np.corrcoef(original.ravel(), guess.ravel())[0, 1] ** 2)
