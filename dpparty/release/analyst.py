"""`Release`: a verified release and all that an analyst does with it."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dpparty.release import files, questions, summary
from dpparty.release.classifier import Classifier
from dpparty.release.contents import Contents
from dpparty.release.metrics import Evaluation

if TYPE_CHECKING:  # pandas takes long to import, and a coordinator does without it
    import pandas as pd

    from dpparty.tables.snapshot import TableInput


class Release(Contents):
    """Needs only its folder: no node, key or hierarchy file."""

    @classmethod
    def load(cls, folder: str | PathLike[str], fingerprints: Iterable[str] = ()) -> Self:
        """Read a folder and check its signatures. Only the fingerprints prove who signed."""
        return cls.from_files(files.read_folder(Path(folder)), fingerprints)

    def save(self, out: str | PathLike[str]) -> None:
        """Write the folder, with its report. Another release there is never overwritten."""
        files.write_folder(self.files, Path(out))

    @property
    def table(self) -> "pd.DataFrame":
        """The rows of `release.csv`, as a new frame."""
        from dpparty.release.frames import counts_frame

        return counts_frame(self)

    def generalize(self, rows: "TableInput") -> "pd.DataFrame":
        """Raw rows as the labels of `table`, row for row, with the target if the rows have it."""
        from dpparty.release.frames import generalize

        return generalize(self, rows)

    def training_set(self) -> "tuple[pd.DataFrame, pd.Series[Any], pd.Series[Any]]":
        """`X, y, sample_weight` in the labels of `generalize`. The weights are `estimate`."""
        from dpparty.release.frames import training_set

        return training_set(self)

    def count(
        self,
        where: Mapping[str, object] | None = None,
        /,
        confidence: float = 0.95,
        **conditions: object,
    ) -> questions.Count:
        """How many rows meet all conditions: `count(sex="Female", age=(40, None))`.

        A condition is a label, a value or group of the study, a `(low, high)` range that leaves out
        `high`, None for missing, or a list of these. Columns with other names go in `where`.
        Conditions that would split a cell raise `InputError`.
        """
        return questions.count(self, {**(where or {}), **conditions}, confidence)

    def classifier(self) -> Classifier:
        """A model of the target with `predict` and `predict_proba` on raw rows."""
        return Classifier(self)

    def evaluate(self, rows: "TableInput") -> Evaluation:
        """The classifier's accuracy and AUC on test rows, beside the majority class."""
        return self.classifier().evaluate(rows)

    def summary(self) -> str:
        return summary.summarize(self)

    def to_json(self) -> dict[str, Any]:
        return summary.summary_fields(self)

    def __repr__(self) -> str:
        return self.summary()
