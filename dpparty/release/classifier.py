"""A classifier read off a release. It follows scikit-learn's conventions without needing it."""

import re
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpparty.errors import InputError
from dpparty.privacy.noise import variance
from dpparty.release.contents import NOISES_PER_COUNT, Contents
from dpparty.release.metrics import Evaluation, score_cells
from dpparty.release.smoothing import class_probabilities

if TYPE_CHECKING:
    from dpparty.tables.snapshot import TableInput


class Classifier:
    """Gives each raw row the smoothed class shares of its cell."""

    _estimator_type = "classifier"  # for scikit-learn before 1.6

    def __init__(self, release: Contents) -> None:
        self._release = release
        self.cell_probabilities = class_probabilities(
            release.grid, NOISES_PER_COUNT * variance(release.noise_scale)
        )
        """By cell and class, in the order of the rows of `release.csv`."""
        self._classes = _as_pandas_reads(release.study.classes)
        self._order = np.argsort(self._classes)
        self.classes_ = self._classes[self._order]
        """The columns of `predict_proba`. They are sorted, as scikit-learn's metrics assume."""

    def predict_proba(self, rows: "TableInput") -> NDArray[np.float64]:
        return self.cell_probabilities[:, self._order][self._locate(rows, False)[0]]

    def predict(self, rows: "TableInput") -> NDArray[Any]:
        answers: NDArray[Any] = self._classes[self.cell_probabilities.argmax(axis=1)]
        return answers[self._locate(rows, False)[0]]

    def score(self, rows: "TableInput", y: ArrayLike) -> float:
        """The accuracy against `y`, which holds values of `classes_`."""
        return float(np.mean(self.predict(rows) == np.asarray(y)))

    def evaluate(self, rows: "TableInput") -> Evaluation:
        """Accuracy and AUC on rows that hold their own target. Rows without one are left out."""
        cells, classes = self._locate(rows, True)
        study, size = self._release.study, self.cell_probabilities.size
        counted = (cells * study.target.size + classes)[classes >= 0]
        if not len(counted):
            name = study.target.name
            raise InputError(f"There is nothing to score: no test row has a value in {name!r}.")
        truth = np.bincount(counted, minlength=size).reshape(self.cell_probabilities.shape)
        return score_cells(self.cell_probabilities, truth, study.classes)

    def fit(self, *_: object, **__: object) -> Self:
        """Does nothing, like scikit-learn's `FrozenEstimator`: the release was the training."""
        return self

    def _locate(self, rows: "TableInput", need_target: bool) -> tuple[NDArray[np.int64], Any]:
        from dpparty.release.frames import locate

        return locate(self._release, rows, need_target)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True, string=True),
        )

    def __sklearn_clone__(self) -> Self:
        return self


def _as_pandas_reads(classes: tuple[str, ...]) -> NDArray[Any]:
    """Class names in the type that `read_csv` gives them, so that predictions equal raw values."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in classes):
        return np.array([int(name) for name in classes])
    if sorted(name.lower() for name in classes) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in classes])
    return np.array(classes, object)
