"""The noisy minimax filter as a scikit-learn transformer, and its file."""

import json
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from dpparty.errors import InputError
from dpparty.privacy.budget import parse_epsilon
from dpparty.study.columns import Public
from dpparty.toolbox.ball_noise import BOUNDS, privatize
from dpparty.toolbox.files import write_whole
from dpparty.toolbox.minimax import Floats, Labels, learn_projection

FORMAT_VERSION = 1
MAX_CLASSES = 1000
MAX_FITTED_ROWS = 50_000
"""A larger table's projection is learned from a random sample of this size."""
NOISE_PLACES = ("after", "before")


class MinimaxFilter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A linear projection that keeps `y` predictable and `private` not, then optional noise.

    dimensions: outputs; by default one fewer than y's classes.
    privacy_weight: how much the adversary's loss counts against the analyst's.
    epsilon: each `transform` is ε-locally private for the rows it is given, with fresh noise.
        None adds no noise and guarantees nothing. The rows given to `fit` are never protected.
    bound: how a row is brought into the unit ball: "hard", "soft" or "normalize".
    noise: whether the noise comes "after" the projection or "before" it.
    """

    def __init__(
        self,
        dimensions: int | None = None,
        *,
        privacy_weight: float = 10.0,
        epsilon: float | str | Fraction | None = None,
        bound: str = "hard",
        noise: str = "after",
    ) -> None:
        self.dimensions = dimensions
        self.privacy_weight = privacy_weight
        self.epsilon = epsilon
        self.bound = bound
        self.noise = noise

    def fit(self, X: ArrayLike, y: ArrayLike, *, private: ArrayLike) -> Self:
        features = validate_data(self, X, dtype=np.float64)
        rows, width = features.shape
        task, secret = _labels(y, "task", rows), _labels(private, "private", rows)
        dimensions = self.dimensions
        if dimensions is None:
            dimensions = max(min(int(task.max()), width - 1), 1)
        if not 1 <= dimensions < width:
            raise InputError(
                f"The dimensions must be at least 1 and fewer than the features ({width}), "
                "or the filter removes nothing."
            )
        if not 0 <= self.privacy_weight <= 1e6:
            raise InputError("The privacy weight must be from 0 to 1,000,000.")
        scaler = StandardScaler().fit(features)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        used = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_FITTED_ROWS])
        self.projection_ = learn_projection(
            self.standardize(features[used]),
            task[used],
            secret[used],
            dimensions,
            self.privacy_weight,
        )
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        if self.bound not in BOUNDS:
            raise InputError(f"The bound must be one of: {', '.join(BOUNDS)}.")
        if self.noise not in NOISE_PLACES:
            raise InputError(f"The noise must come {' or '.join(NOISE_PLACES)} the filter.")
        features = self.standardize(validate_data(self, X, dtype=np.float64, reset=False))
        if self.noise == "before":
            return self._add_noise(features) @ self.projection_
        return self._add_noise(features @ self.projection_)

    def standardize(self, features: Floats) -> Floats:
        return np.asarray((features - self.mean_) / self.scale_)

    def save(self, path: str | Path) -> None:
        """Write what was learned as JSON. ε, the bound and the noise's place are not part of it."""
        check_is_fitted(self)
        stored = _Stored(
            format_version=FORMAT_VERSION,
            columns=list(getattr(self, "feature_names_in_", ())),
            mean=self.mean_.tolist(),
            scale=self.scale_.tolist(),
            projection=self.projection_.tolist(),
        )
        write_whole(path, stored.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, path: str | Path, *, epsilon: float | str | Fraction | None) -> Self:
        stored = _Stored.read(Path(path))
        model = cls(len(stored.projection[0]), epsilon=epsilon)
        model.mean_, model.scale_ = np.array(stored.mean), np.array(stored.scale)
        model.projection_ = np.array(stored.projection)
        model.n_features_in_ = len(stored.mean)
        if stored.columns:
            model.feature_names_in_ = np.array(stored.columns, object)
        return model

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        check_is_fitted(self)
        return np.array([f"filtered_{j + 1}" for j in range(self.projection_.shape[1])], object)

    def _add_noise(self, rows: Floats) -> Floats:
        if self.epsilon is None:
            return rows
        # Coordinates have about unit variance, so this brings a typical row to norm 1.
        typical = math.sqrt(rows.shape[1])
        return privatize(rows / typical, parse_epsilon(self.epsilon), self.bound) * typical


class _Stored(Public):
    format_version: int
    columns: list[str]
    mean: list[float] = Field(min_length=1)
    scale: list[float]
    projection: list[list[float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        lengths = {len(part) for part in (self.columns or self.mean, self.scale, self.projection)}
        widths = {len(row) for row in self.projection}
        if lengths != {len(self.mean)} or len(widths) != 1 or 0 in widths or min(self.scale) <= 0:
            raise ValueError("its parts don't fit together")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = json.loads(path.read_bytes())
            newer = data["format_version"] > FORMAT_VERSION
            stored = None if newer else cls.model_validate(data)
        except OSError as error:
            raise InputError(f"Cannot read the filter {path}: {error.strerror}.") from None
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(
                f"{path} is not a filter, or is damaged. Make one with `dpparty filter fit`."
            ) from None
        if stored is None:
            raise InputError(f"{path} was written by a newer dpparty. Upgrade to use it.")
        return stored


def _labels(values: ArrayLike, role: str, rows: int) -> Labels:
    if np.shape(values) != (rows,):
        raise InputError(f"The {role} labels must be one for each of the {rows:,} rows.")
    codes, classes = pd.factorize(np.asarray(values))
    if codes.min() < 0:
        raise InputError(f"The {role} label of data row {codes.argmin() + 1} is empty. Fill it in.")
    if not 2 <= len(classes) <= min(MAX_CLASSES, rows // 2):
        raise InputError(
            f"The {role} column has {len(classes):,} distinct values in {rows:,} rows. It must be "
            f"a label with 2 to {MAX_CLASSES:,} classes, and at least twice as many rows."
        )
    return codes
