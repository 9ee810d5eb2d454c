"""`filter`: fit a minimax filter on a table, apply it, and measure what it keeps and hides."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dpparty.errors import InputError
from dpparty.privacy.budget import parse_epsilon
from dpparty.tables.snapshot import TableInput
from dpparty.toolbox.files import check_output
from dpparty.toolbox.frames import numbers, numeric_columns, read_rows, table_files, write_csv
from dpparty.toolbox.plots import PLOT_FORMATS, plot_tradeoff
from dpparty.toolbox.spectral import components
from dpparty.toolbox.transformer import NOISE_PLACES, MinimaxFilter

EPSILONS = (1, 3, 10, 30, 100, 1000)
MAX_SCORED_ROWS = 20_000
"""`tradeoff` trains and scores its classifiers on at most this many rows each."""


@dataclass(frozen=True)
class Examples:
    features: pd.DataFrame
    task: np.ndarray
    private: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features.iloc[rows], self.task[rows], self.private[rows])


def fit_filter(
    table: TableInput,
    task: str,
    private: str,
    *,
    columns: Sequence[str] | None = None,
    dimensions: int | None = None,
    privacy_weight: float = 10.0,
    split: str | None = None,
    out: str | Path | None = None,
) -> MinimaxFilter:
    """Learn a filter of `columns`, by default all other numeric ones. It does not hide these rows.

    `split` names a column of "train" and "test"; only the former are used.
    """
    check_output(out, table_files(table))
    examples, is_train = _read(table, task, private, columns, split)
    if is_train is not None:
        examples = examples.take(np.flatnonzero(is_train))
    model = MinimaxFilter(dimensions, privacy_weight=privacy_weight)
    model.fit(examples.features, examples.task, private=examples.private)
    if out is not None:
        model.save(out)
    return model


def apply_filter(
    model: MinimaxFilter | str | Path,
    table: TableInput,
    *,
    epsilon: float | str | Fraction | None,
    bound: str = "hard",
    noise: str = "after",
    out: str | Path | None = None,
) -> pd.DataFrame:
    """The filtered features alone, row for row: each ε-locally private, or noiseless for None."""
    check_output(out, [model, *table_files(table)], ".csv")
    loaded = model if isinstance(model, MinimaxFilter) else MinimaxFilter.load(model, epsilon=None)
    columns = list(getattr(loaded, "feature_names_in_", ()))
    if not columns:
        raise InputError("This filter was fitted without column names. Fit it on a DataFrame.")
    features = pd.DataFrame(
        numbers(read_rows(table, columns), columns, gaps=False), columns=columns
    )
    noisy = copy.copy(loaded).set_params(epsilon=epsilon, bound=bound, noise=noise)
    filtered = pd.DataFrame(noisy.transform(features), columns=noisy.get_feature_names_out())
    if out is not None:
        write_csv(filtered, out)
    return filtered


def tradeoff(
    table: TableInput,
    task: str,
    private: str,
    *,
    columns: Sequence[str] | None = None,
    dimensions: int | None = None,
    privacy_weight: float = 10.0,
    split: str | None = None,
    epsilons: Sequence[float | str | Fraction] = EPSILONS,
    bound: str = "hard",
    plot: str | Path | None = None,
) -> pd.DataFrame:
    """Test accuracy of classifiers trained afresh on each method's output, a row for each.

    Without `split`, a random third of the rows is the test set. The scores are exact functions of
    the rows, and not private.
    """
    check_output(plot, table_files(table), *PLOT_FORMATS)
    levels = sorted(parse_epsilon(epsilon) for epsilon in epsilons)
    examples, is_train = _read(table, task, private, columns, split)
    order = np.random.default_rng(0).permutation(len(examples.task))
    in_train = np.arange(len(order)) % 3 > 0 if is_train is None else is_train[order]
    if in_train.all():
        raise InputError(f"No row has 'test' in the column {split!r}.")
    train, test = examples.take(order[in_train]), examples.take(order[~in_train])

    minimax = MinimaxFilter(dimensions, privacy_weight=privacy_weight, bound=bound)
    minimax.fit(train.features, train.task, private=train.private)
    pca = _as_pca(minimax, train.features)
    train, test = (part.take(np.arange(len(part.task))[:MAX_SCORED_ROWS]) for part in (train, test))

    def score(transform: Any) -> dict[str, float]:
        known, unseen = transform(train.features), transform(test.features)
        linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
        forest = ExtraTreesClassifier(50, min_samples_leaf=2, max_leaf_nodes=1000, random_state=0)
        return {
            "task": linear.fit(known, train.task).score(unseen, test.task),
            "private": linear.fit(known, train.private).score(unseen, test.private),
            "private_nonlinear": forest.fit(known, train.private).score(unseen, test.private),
        }

    guess = _commonest_share(test.private)
    scores: list[dict[str, object]] = [
        {"method": "guess", "task": _commonest_share(test.task)}
        | {"private": guess, "private_nonlinear": guess},
        {"method": "unfiltered", **score(np.asarray)},
    ]
    for method, model in (("minimax", minimax), ("pca", pca)):
        scores.append({"method": method, **score(model.transform)})
        for noise in NOISE_PLACES:
            for epsilon in levels:
                found = score(model.set_params(epsilon=epsilon, noise=noise).transform)
                scores.append(
                    {"method": method, "noise": noise, "epsilon": float(epsilon), **found}
                )
    result = pd.DataFrame(
        scores, columns=["method", "noise", "epsilon", "task", "private", "private_nonlinear"]
    )
    if plot is not None:
        plot_tradeoff(result, task, private, plot)
    return result


def _read(
    table: TableInput, task: str, private: str, columns: Sequence[str] | None, split: str | None
) -> tuple[Examples, np.ndarray | None]:
    labels = [task, private, *([split] if split else [])]
    frame = read_rows(table, [*labels, *(columns or ())])
    columns = list(columns or numeric_columns(frame.drop(columns=labels)))
    features = pd.DataFrame(numbers(frame, columns, gaps=False), columns=columns)
    for name in labels:
        if (empty := frame[name].isna().to_numpy()).any():
            raise InputError(f"In data row {empty.argmax() + 1}, {name!r} is empty. Fill it in.")
    examples = Examples(features, _classes(frame[task]), _classes(frame[private]))
    if not split:
        return examples, None
    parts = frame[split].astype(str).str.lower()
    if set(parts) not in ({"train"}, {"train", "test"}):
        raise InputError(f"The column {split!r} must hold 'train' and 'test', and nothing else.")
    return examples, (parts == "train").to_numpy()


def _classes(labels: pd.Series) -> np.ndarray:
    """`Yes`, `yes` and `yes.` are one class."""
    return pd.factorize(labels.astype(str).str.casefold().str.removesuffix("."))[0]


def _as_pca(minimax: MinimaxFilter, features: pd.DataFrame) -> MinimaxFilter:
    """The same steps with the leading principal components, scaled to a mean variance of 1."""
    variances, axes = components(minimax.standardize(features.to_numpy()))
    dimensions = minimax.projection_.shape[1]
    pca = copy.copy(minimax)
    pca.projection_ = axes[:dimensions].T / (np.sqrt(variances[:dimensions].mean()) or 1)
    return pca


def _commonest_share(labels: np.ndarray) -> float:
    return float(np.bincount(labels).max() / len(labels))
