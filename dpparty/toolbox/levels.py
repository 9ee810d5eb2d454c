"""How far up its hierarchy each of a study's columns must go to be k-anonymous on its own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpparty.study.columns import CategoricalColumn, Column, Node, codes_of, span
from dpparty.study.model import Study
from dpparty.tables.snapshot import TableInput
from dpparty.toolbox.apriori import Codes

Runs = list[tuple[int, int]]


@dataclass(frozen=True)
class Level:
    level: int
    """0 is the raw values; the last is `*`."""
    groups: int
    """Those that hold a row."""
    rows_at_risk: int


@dataclass(frozen=True)
class ColumnLevels:
    column: str
    safe_level: int | None
    """The lowest level with no row at risk. None if the table has fewer than k rows."""
    safe_groups: list[str]
    """That level's labels; none for the raw values."""
    levels: list[Level]


def study_levels(
    study: Study, table: TableInput, raw: Mapping[str, Codes], k: int
) -> list[ColumnLevels]:
    """The levels of the study's predictors that are in `raw`, which numbers their raw values."""
    from dpparty.tables.rows import encode_rows  # it loads Ibis, which a plain scan does without

    coded = encode_rows(study, table, need_target=False, columns=list(raw))
    return [
        _column_levels(column, raw[column.name], coded.codes[:, j], k)
        for j, column in enumerate(study.columns)
        if column.name in raw
    ]


def ladder(column: Column) -> list[list[Node]]:
    """The column's ever coarser partitions, up to the root. Missing stays apart until then."""
    missing = [1 << column.bins] if column.has_missing else []
    singles = [(code, code + 1) for code in range(column.bins)]
    if isinstance(column, CategoricalColumn) and (column.groups or not column.ordered):
        rungs = _hierarchy(column)
        if column.prefixes or column.other_code is not None:  # a code then has many raw values
            rungs.insert(0, singles)
    else:
        rungs = [singles]
        while len(runs := rungs[-1]) > 2:
            rungs.append([(runs[i][0], runs[i : i + 2][-1][1]) for i in range(0, len(runs), 2)])
    return [[span(*run) for run in runs] + missing for runs in rungs] + [[column.root]]


def _hierarchy(column: CategoricalColumn) -> list[Runs]:
    """The groups at each depth, deepest first. A shallow branch's values stand for themselves."""
    by_depth: dict[int, Runs] = {}
    open_until: list[int] = []
    for _, start, stop in column.groups:
        open_until = [end for end in open_until if end > start]
        by_depth.setdefault(len(open_until), []).append((start, stop))
        open_until.append(stop)
    rungs = []
    for depth in range(len(by_depth) - 1, 0, -1):
        grouped = {code for run in by_depth[depth] for code in range(*run)}
        alone = [(code, code + 1) for code in range(column.bins) if code not in grouped]
        rungs.append(sorted(by_depth[depth] + alone))
    return rungs


def _column_levels(column: Column, raw: Codes, codes: Codes, k: int) -> ColumnLevels:
    by_code = np.bincount(codes, minlength=column.size)
    partitions = ladder(column)
    counts = [np.bincount(raw)] + [
        np.array([by_code[codes_of(node)].sum() for node in nodes]) for nodes in partitions
    ]
    levels = [
        Level(level, int(np.count_nonzero(rows)), int(rows[rows < k].sum()))
        for level, rows in enumerate(counts)
    ]
    safe = next((level.level for level in levels if not level.rows_at_risk), None)
    held = zip(partitions[safe - 1], counts[safe], strict=True) if safe else ()
    return ColumnLevels(column.name, safe, [column.label(node) for node, n in held if n], levels)
