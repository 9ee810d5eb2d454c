"""The counting logic, written once for every engine. Only counts come back."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import ibis
import numpy as np

from dpparty.study.columns import Node, codes_of
from dpparty.study.cut import Cut, Split
from dpparty.study.model import Study
from dpparty.tables.engines import Engine, Expression
from dpparty.tables.fields import TARGET, predictor
from dpparty.tables.snapshot import Counts


class EngineSnapshot:
    """A `Snapshot` of kept rows that lie in an engine and no longer change.

    One pass a round fills a histogram of [cell, class, code], with all columns' codes side by
    side. After a split it reads only the smaller children's rows: the rest follows from the last.
    """

    def __init__(self, study: Study, engine: Engine, rows: Expression) -> None:
        self._engine = engine
        self._rows = rows
        self._classes = study.target.size
        self._starts = (0, *itertools.accumulate(column.size for column in study.columns))
        self._last: tuple[Cut, Counts] | None = None

    def count(self, cut: Cut) -> Counts:
        keys = self._rows.select(key=self._cell_and_class(self._rows, cut))
        return self._tally(
            keys.group_by("key").aggregate(n=keys.count()), (cut.cells, self._classes)
        )

    def count_splits(self, cut: Cut, splits: Sequence[Split]) -> list[Counts]:
        histogram = self._histogram(cut)
        below = {}  # for each column, [code, other cell, class]: the rows with a lower code
        for j in {split.column for split in splits}:
            counts = _around(self._of_column(histogram, j), cut, j).sum(axis=1)
            counts = counts.reshape(-1, *counts.shape[-2:]).transpose(2, 0, 1)
            below[j] = np.concatenate([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
        return [
            np.stack([_within(below[split.column], child) for child in split.children], axis=1)
            for split in splits
        ]

    def count_codes(self, root: Cut) -> list[Counts]:
        """For each column, the rows with each code."""
        histogram = self._histogram(root)
        return [self._of_column(histogram, j).sum(axis=(0, 1)) for j in range(len(root.nodes))]

    def _histogram(self, cut: Cut) -> Counts:
        if self._last is None:
            self._last = cut, self._read(self._rows, cut)
        elif self._last[0] != cut:
            self._last = cut, self._refine(*self._last, cut)
        return self._last[1]

    def _refine(self, old_cut: Cut, old: Counts, cut: Cut) -> Counts:
        changed = [j for j, nodes in enumerate(cut.nodes) if nodes != old_cut.nodes[j]]
        j = changed[0]
        parents = [node for node in old_cut.nodes[j] if node not in cut.nodes[j]]
        if len(changed) > 1 or len(parents) != 1:
            return self._read(self._rows, cut)
        sizes = self._of_column(old, j).sum(axis=(0, 1))
        children = [node for node in cut.nodes[j] if node & parents[0]]
        largest = max(children, key=lambda child: sizes[codes_of(child)].sum())
        wanted = np.zeros(len(sizes), np.int64)
        wanted[codes_of(parents[0] ^ largest)] = 1
        rows = self._rows.filter(_look_up(wanted, self._rows[predictor(j)]) == 1)
        histogram = self._read(rows, cut)
        before, after = _around(old, old_cut, j), _around(histogram, cut, j)
        smaller = after.sum(axis=1)
        for position, node in enumerate(old_cut.nodes[j]):
            if node == parents[0]:
                after[:, cut.nodes[j].index(largest)] = before[:, position] - smaller
            else:
                after[:, cut.nodes[j].index(node)] = before[:, position]
        return histogram

    def _read(self, rows: Expression, cut: Cut) -> Counts:
        placed = rows.mutate(place=self._cell_and_class(rows, cut).cast("int32"))
        query = _histogram_query(self._engine.store("placed", placed).op(), self._starts)
        return self._tally(query, (cut.cells, self._classes, self._starts[-1]))

    def _cell_and_class(self, rows: Expression, cut: Cut) -> Expression:
        key, stride = rows[TARGET].cast("int64"), self._classes
        for j in reversed(range(len(cut.nodes))):
            if len(cut.nodes[j]) > 1:
                key += _look_up(cut.positions(j) * stride, rows[predictor(j)])
                stride *= len(cut.nodes[j])
        return key

    def _tally(self, query: Expression, shape: tuple[int, ...]) -> Counts:
        found = self._engine.fetch(query)
        counts = np.zeros(math.prod(shape), np.int64)
        for batch in found.to_batches():  # `to_numpy` would load pandas into every node
            counts[np.from_dlpack(batch["key"]).astype(np.intp)] = np.from_dlpack(batch["n"])
        return counts.reshape(shape)

    def _of_column(self, histogram: Counts, j: int) -> Counts:
        return histogram[..., self._starts[j] : self._starts[j + 1]]


@lru_cache(maxsize=8)
def _histogram_query(table: Any, starts: tuple[int, ...]) -> Expression:
    """The same in every round, so it is built and compiled once."""
    rows, parts = table.to_expr(), []
    for j, start in enumerate(starts[:-1]):
        counts = rows.group_by("place", code=predictor(j)).aggregate(n=rows.count())
        key = counts.place.cast("int64") * starts[-1] + counts.code + start
        parts.append(counts.select(key=key, n="n"))
    while len(parts) > 1:  # in pairs: a chain of 500 unions is too deep for the compilers
        parts = [ibis.union(*parts[at : at + 2]) for at in range(0, len(parts), 2)]
    return parts[0]


def _look_up(table: Counts, code: Expression) -> Expression:
    return ibis.literal(table.tolist(), "array<int32>")[code]


def _around(counts: Counts, cut: Cut, j: int) -> Counts:
    """A view with the cells' axis as three: the columns before j, column j, and those after."""
    return counts.reshape(math.prod(cut.shape[:j]), cut.shape[j], -1, *counts.shape[1:])


def _within(below: Counts, node: Node) -> Counts:
    (start, stop), *others = _runs(node)
    counts: Counts = below[stop] - below[start]
    for start, stop in others:
        counts += below[stop] - below[start]
    return counts


@lru_cache(maxsize=1 << 14)
def _runs(node: Node) -> list[list[int]]:
    """The node as ranges of codes."""
    runs: list[list[int]] = codes_of(node ^ (node << 1)).reshape(-1, 2).tolist()
    return runs
