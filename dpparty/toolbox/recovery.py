"""`audit`: what an outsider can recover from a table whose numbers had noise added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage, signal

from dpparty.errors import InputError
from dpparty.tables.snapshot import TableInput
from dpparty.toolbox import spectral
from dpparty.toolbox.files import check_output
from dpparty.toolbox.frames import numbers, numeric_columns, read_rows, table_files, write_csv
from dpparty.toolbox.plots import PLOT_FORMATS, plot_audit
from dpparty.toolbox.spectral import Floats, Spectrum

MIN_ROWS = 20
LITTLE = 0.25
"""Removing less than this share of the noise's variance is reported as little."""
_WINDOW = 11
_PCA_SHARE = 0.9


@dataclass(frozen=True)
class Distribution:
    """One column's share of the rows in each bin."""

    edges: Floats
    noisy: Floats
    recovered: Floats
    original: Floats | None

    def to_json(self) -> dict[str, object]:
        result = {key: value.tolist() for key, value in vars(self).items() if value is not None}
        if self.original is not None:  # total variation distance
            result["distance_before"] = np.abs(self.noisy - self.original).sum() / 2
            result["distance_after"] = np.abs(self.recovered - self.original).sum() / 2
        return result


@dataclass(frozen=True)
class Audit:
    columns: list[str]
    rows: int
    rows_with_gaps: int
    """Rows with an empty cell: they are left as they are."""
    sigma: dict[str, float] | None
    """The noise's standard deviation, or None if it was not given and can't be estimated."""
    sigma_estimated: bool
    columns_independent: bool
    spectrum: Spectrum | None
    expected_noise_removed: float
    """The removed variance over the noise's. It needs no original, and errs on the high side."""
    distributions: dict[str, Distribution] = field(repr=False)
    rmse: dict[str, float] | None
    """With the original: the error of the noisy rows, and after each method."""
    recovered: pd.DataFrame = field(repr=False)

    @property
    def noise_removed(self) -> dict[str, float] | None:
        """With the original: the share of the noise's variance that each method removed."""
        if self.rmse is None:
            return None
        return {name: 1 - (rmse / self.rmse["noisy"]) ** 2 for name, rmse in self.rmse.items()}

    @property
    def little_recoverable(self) -> bool:
        removed = self.noise_removed
        return (removed["spectral"] if removed else self.expected_noise_removed) < LITTLE

    def to_json(self) -> dict[str, object]:
        hidden = ("spectrum", "distributions", "recovered")
        return {key: value for key, value in vars(self).items() if key not in hidden} | {
            "noise_removed": self.noise_removed,
            "little_recoverable": self.little_recoverable,
            "eigenvalues": self.spectrum and self.spectrum.eigenvalues.tolist(),
            "noise_bounds": self.spectrum and self.spectrum.bounds,
            "distributions": {name: found.to_json() for name, found in self.distributions.items()},
        }


def audit(
    noisy: TableInput,
    sigma: float | Mapping[str, float] | None = None,
    *,
    original: TableInput | None = None,
    columns: Sequence[str] | None = None,
    noise: str = "gaussian",
    out: str | Path | None = None,
    plot: str | Path | None = None,
) -> Audit:
    """Attack a table that had independent noise of standard deviation `sigma` added to `columns`.

    `sigma` is one number, one for each column, or None to estimate one number. The original only
    scores the attacks, and needs the same rows in the same order. `out` gets the recovered rows.
    """
    if noise not in spectral.NOISE_LAWS:
        raise InputError(f"The noise must be one of: {', '.join(spectral.NOISE_LAWS)}.")
    inputs = table_files(noisy, original)
    check_output(out, inputs, ".csv")
    check_output(plot, inputs, *PLOT_FORMATS)
    columns = list(columns or (sigma if isinstance(sigma, Mapping) else ()))
    frame = read_rows(noisy, columns)
    columns = columns or numeric_columns(frame)
    matrix = numbers(frame, columns, gaps=True)
    whole = np.isnan(matrix).sum(axis=1) == 0
    seen = matrix[whole]
    if len(seen) < MIN_ROWS:
        raise InputError(f"An audit needs {MIN_ROWS} rows without empty cells, not {len(seen)}.")
    truth = None if original is None else _read_original(original, columns, whole, seen)

    dependent, linked = spectral.dependence(seen)
    # Unless σ is known, a column that is linked to no other looks like pure noise.
    attacked = linked | (sigma is not None)
    if sigma is None:
        estimate = spectral.estimate_sigma(seen[:, attacked]) if attacked.any() else None
        sigmas = None if estimate is None else np.full(len(columns), estimate)
    else:
        sigmas = _check_sigma(sigma, columns)

    cleaned, spectrum, expected, distributions = seen.copy(), None, 0.0, {}
    if sigmas is not None:
        filtered, spectrum = spectral.spectral_filter(seen[:, attacked], sigmas[attacked])
        if dependent:  # else the filter could only flatten columns to their means
            cleaned[:, attacked] = filtered
        expected = min(float(np.square(seen - cleaned).mean() / np.square(sigmas).mean()), 1)
        for j in np.flatnonzero(attacked):
            true_column = None if truth is None else truth[:, j]
            distributions[columns[j]] = _distribution(seen[:, j], sigmas[j], noise, true_column)
    matrix[whole] = cleaned
    recovered = frame.copy()
    for j in np.flatnonzero((cleaned != seen).any(axis=0)):
        recovered[columns[j]] = matrix[:, j]
    result = Audit(
        columns=columns,
        rows=len(frame),
        rows_with_gaps=len(frame) - len(seen),
        sigma=None if sigmas is None else dict(zip(columns, sigmas.tolist(), strict=True)),
        sigma_estimated=sigma is None,
        columns_independent=not dependent,
        spectrum=spectrum,
        expected_noise_removed=expected,
        distributions=distributions,
        rmse=None if truth is None else _errors(seen, cleaned, sigmas, truth),
        recovered=recovered,
    )
    if plot is not None:
        plot_audit(result, plot)
    if out is not None:
        write_csv(recovered, out)
    return result


def _check_sigma(sigma: float | Mapping[str, float], columns: list[str]) -> Floats:
    by_column = sigma if isinstance(sigma, Mapping) else dict.fromkeys(columns, sigma)
    for name in columns:
        if not 1e-30 <= by_column.get(name, 0) <= 1e30:
            raise InputError(f"The noise's σ for {name!r} must be a number from 1e-30 to 1e30.")
    return np.array([by_column[name] for name in columns], np.float64)


def _read_original(
    original: TableInput, columns: list[str], whole: np.ndarray, seen: Floats
) -> Floats:
    try:
        frame = read_rows(original, columns)
        if len(frame) != len(whole):
            raise InputError(f"It has {len(frame):,} rows, and the noisy table has {len(whole):,}.")
        truth: Floats = numbers(frame, columns, gaps=True)[whole]
        if np.isnan(truth).any():
            raise InputError("It has an empty cell where the noisy table has a number.")
    except InputError as error:
        raise InputError(f"The original does not fit. {error}") from None
    if np.array_equal(truth, seen):
        raise InputError("The original and the noisy table hold the same numbers.")
    return truth


def _distribution(seen: Floats, sigma: float, noise: str, truth: Floats | None) -> Distribution:
    edges, recovered = spectral.reconstruct_distribution(seen, sigma, noise)

    def shares(values: Floats) -> Floats:
        return np.asarray(np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values))

    return Distribution(edges, shares(seen), recovered, None if truth is None else shares(truth))


def _errors(
    seen: Floats, cleaned: Floats, sigmas: Floats | None, truth: Floats
) -> dict[str, float]:
    def rmse(guess: Floats) -> float:
        return float(np.sqrt(np.square(guess - truth).mean()))

    mean = seen.mean(axis=0)
    centred = seen - mean
    eigenvalues, vectors = spectral.components(centred)
    kept = vectors[: np.searchsorted(eigenvalues.cumsum(), _PCA_SHARE * eigenvalues.sum()) + 1]
    with np.errstate(all="ignore"):  # SciPy divides by a constant stretch's variance
        wiener = [
            signal.wiener(column, _WINDOW, None if sigmas is None else sigmas[j] ** 2)
            for j, column in enumerate(centred.T)
        ]
    return {
        "noisy": rmse(seen),
        "spectral": rmse(cleaned),
        "pca": rmse(mean + centred @ kept.T @ kept),
        "moving_average": rmse(ndimage.uniform_filter1d(seen, _WINDOW, axis=0)),
        "wiener": rmse(mean + np.nan_to_num(np.column_stack(wiener))),
        "column_mean": rmse(mean),
    }
