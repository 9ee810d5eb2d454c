"""All that the protocol sees of a table: counts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

    from dpparty.study.cut import Cut, Split

Counts: TypeAlias = NDArray[np.int64]
TableInput: TypeAlias = Union[str, Path, "pd.DataFrame"]  # a data file or a source file (.toml)


class Snapshot(Protocol):
    """One owner's rows at one moment, with one sample of each person's rows."""

    def count(self, cut: Cut) -> Counts:
        """The rows in each cell and class, as [cells, classes]."""

    def count_splits(self, cut: Cut, splits: Sequence[Split]) -> list[Counts]:
        """For each split, its rows as [other cells, children, classes].

        The other cells are those of `cut` over all columns but the split's own, in C order.
        The cut's nodes for the split's own column play no part.
        """
