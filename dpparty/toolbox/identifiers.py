"""`scan`: which columns, alone or together, single people out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dpparty.errors import InputError
from dpparty.study.load import load_study
from dpparty.study.model import Study
from dpparty.tables.snapshot import TableInput
from dpparty.toolbox.apriori import Breach, Codes, row_keys, search
from dpparty.toolbox.frames import read_rows
from dpparty.toolbox.levels import ColumnLevels, study_levels


@dataclass(frozen=True)
class RareValues:
    values: tuple[str | None, ...]
    """One for each column; None is an empty cell."""
    rows: int


@dataclass(frozen=True)
class UnsafeSet:
    columns: tuple[str, ...]
    rows_at_risk: int
    rare_combinations: int
    rarest: list[RareValues]


@dataclass(frozen=True)
class SafeSet:
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Scan:
    k: int
    rows: int
    columns: tuple[str, ...]
    rows_at_risk: int
    """For an outsider who knows all the columns."""
    complete: bool
    stopped_at_size: int | None
    """Where the search is not complete: every set of up to this many columns was decided."""
    unsafe: list[UnsafeSet]
    """The smallest sets that break k-anonymity."""
    safe: list[SafeSet]
    """The largest sets that keep it."""
    levels: list[ColumnLevels]
    """With a study: each of its columns alone, at each level of its hierarchy."""

    def to_json(self) -> dict[str, object]:
        return asdict(self)


def scan(
    table: TableInput,
    k: int,
    *,
    columns: Sequence[str] | None = None,
    study: str | Path | Study | None = None,
    max_size: int | None = None,
    examples: int = 3,
) -> Scan:
    """Find the sets of columns in which some combination of values has fewer than `k` rows.

    `columns` are by default the study's, or else all. A search that would explode stops early and
    says so; `max_size` sets where it stops instead. The result quotes rare values: keep it private.
    """
    if k < 2 or examples < 0 or (max_size is not None and max_size < 1):
        raise InputError(
            "k must be at least 2, the largest size at least 1, and examples at least 0."
        )
    study = load_study(study) if isinstance(study, str | Path) else study
    if study and not columns:
        columns = [column.name for column in (*study.columns, study.target)]
    frame = read_rows(table, columns or ())
    names = tuple(columns or frame.columns)
    codes, values = _factorize(frame, names)
    found = search(codes, k, examples, max_size)

    def describe(breach: Breach) -> UnsafeSet:
        rarest = [
            RareValues(
                tuple(_text(values[j][code]) for j, code in zip(breach.columns, cell, strict=True)),
                rows,
            )
            for cell, rows in breach.rarest
        ]
        chosen = tuple(names[j] for j in breach.columns)
        return UnsafeSet(chosen, breach.rows_at_risk, breach.rare_combinations, rarest)

    return Scan(
        k=k,
        rows=len(frame),
        columns=names,
        rows_at_risk=int((_crowds(codes) < k).sum()),
        complete=found.stopped_at is None,
        stopped_at_size=found.stopped_at,
        unsafe=[describe(breach) for breach in found.unsafe],
        safe=[SafeSet(tuple(names[j] for j in chosen)) for chosen in found.safe],
        levels=study_levels(study, table, dict(zip(names, codes, strict=True)), k) if study else [],
    )


def rows_at_risk(table: TableInput, k: int, columns: Sequence[str]) -> pd.DataFrame:
    """The rows whose values in `columns` are shared by fewer than `k` rows."""
    if not columns:
        raise InputError("Name at least one column.")
    frame = read_rows(table, columns)
    return frame.loc[_crowds(_factorize(frame, columns)[0]) < k]


def _factorize(frame: pd.DataFrame, names: Sequence[str]) -> tuple[list[Codes], list[pd.Index]]:
    pairs = []
    for name in names:
        try:
            pairs.append(pd.factorize(frame[name], use_na_sentinel=False))
        except TypeError:
            raise InputError(f"{name!r} holds lists or records. Choose other --columns.") from None
    return [codes for codes, _ in pairs], [pd.Index(values) for _, values in pairs]


def _crowds(codes: Sequence[Codes]) -> Codes:
    """For each row, how many rows equal it."""
    groups, _ = pd.factorize(row_keys(codes, [int(column.max()) + 1 for column in codes]))
    return np.bincount(groups)[groups]


def _text(value: object) -> str | None:
    if pd.isna(value):
        return None
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
