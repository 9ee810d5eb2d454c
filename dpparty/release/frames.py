"""A release and raw rows as data frames of labels."""

from typing import Any

import numpy as np
import pandas as pd

from dpparty.release import csv_files
from dpparty.release.contents import Contents
from dpparty.release.estimate import Counts
from dpparty.study.model import COUNT_COLUMNS
from dpparty.tables.rows import encode_rows
from dpparty.tables.snapshot import TableInput


def counts_frame(release: Contents) -> pd.DataFrame:
    features, target, _ = training_set(release)
    counts = zip(COUNT_COLUMNS, (release.noisy, release.estimate), strict=True)
    labels = pd.concat([features, target], axis=1).astype(str)
    return labels.assign(**{name: values.flatten() for name, values in counts})


def training_set(release: Contents) -> "tuple[pd.DataFrame, pd.Series[Any], pd.Series[Any]]":
    # Rows of weight 0 stay, so that an encoder fitted on them meets every label.
    cells, classes = np.divmod(np.arange(release.noisy.size), release.study.target.size)
    features = _labels(release, cells, classes)
    target = features.pop(release.study.target.name)
    return features, target, pd.Series(release.estimate.flatten(), name="estimate")


def generalize(release: Contents, rows: TableInput) -> pd.DataFrame:
    frame = _labels(release, *locate(release, rows, need_target=None))
    return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame


def locate(
    release: Contents, rows: TableInput, need_target: bool | None
) -> tuple[Counts, Counts | None]:
    """Each row's cell and class (-1 where it has none). Only the split columns are read."""
    cut, split = release.selection.cut, release.split_columns
    names = [release.study.columns[j].name for j in split]
    encoded = encode_rows(release.study, rows, need_target, columns=names)
    cells = np.zeros(len(encoded.codes), np.int64)
    for j in split:
        cells = cells * len(cut.nodes[j]) + cut.positions(j)[encoded.codes[:, j]]
    return cells, None if encoded.target is None else encoded.target.astype(np.int64)


def _labels(release: Contents, cells: Counts, classes: Counts | None) -> pd.DataFrame:
    """Categorical columns that know all their labels, so that every frame is encoded alike."""
    places = release.places(cells)
    if classes is not None:
        places[len(release.study.columns)] = classes
    unsplit = np.zeros(len(cells), np.int8)
    return pd.DataFrame(
        {
            column.name: pd.Categorical.from_codes(
                places.get(j, unsplit), pd.Index(csv_files.labels(column, nodes))
            )
            for j, (column, nodes) in enumerate(release.axes)
            if classes is not None or column is not release.study.target
        }
    )
