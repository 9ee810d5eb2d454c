"""How well predicted class probabilities fit rows whose class is known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Evaluation:
    rows: int
    accuracy: float
    auc: float | None
    """Each class against the rest, averaged; None when the rows are all of one class."""
    majority_class: str
    majority_accuracy: float
    """The accuracy of always answering the commonest class among these rows."""


def score_cells(
    probabilities: NDArray[np.float64], truth: NDArray[np.int64], classes: tuple[str, ...]
) -> Evaluation:
    """Score `probabilities[cell, class]` against the test rows counted in `truth[cell, class]`."""
    rows, class_rows = int(truth.sum()), truth.sum(axis=0)
    correct = truth[np.arange(len(truth)), probabilities.argmax(axis=1)].sum()
    areas = [
        _area_under_curve(probabilities[:, k], truth[:, k], truth.sum(axis=1) - truth[:, k])
        for k in range(len(classes))
        if 0 < class_rows[k] < rows
    ]
    return Evaluation(
        rows=rows,
        accuracy=float(correct / rows),
        auc=float(np.mean(areas)) if areas else None,
        majority_class=classes[class_rows.argmax()],
        majority_accuracy=float(class_rows.max() / rows),
    )


def _area_under_curve(
    scores: NDArray[np.float64], positives: NDArray[np.int64], negatives: NDArray[np.int64]
) -> float:
    """The chance that a positive row outranks a negative one, a tie counting half."""
    _, rank = np.unique(scores, return_inverse=True)
    above, below = np.bincount(rank, positives), np.bincount(rank, negatives)
    return float(above @ (np.cumsum(below) - below / 2) / (above.sum() * below.sum()))
