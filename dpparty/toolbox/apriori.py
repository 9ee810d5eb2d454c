"""Shaneck's Apriori search for the sets of columns that break k-anonymity.

A set is unsafe if some combination of its values is held by fewer than k rows. A superset of an
unsafe set is unsafe, so a set is counted only when all of its subsets are safe.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, islice

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.integer]
ColumnSet = tuple[int, ...]

MAX_SETS = 200_000
"""The most sets of one size that a search takes on."""
MAX_WORK = 6_000_000_000
"""The most rows that a search counts, summed over its sets, unless it is given a size."""
_SETS_TO_FORECAST_FROM = 200
_ROWS_IN_CACHE = 2**17
_SORT_COST = 4  # sorting a row costs about as much as tallying four


@dataclass(frozen=True)
class Breach:
    """An unsafe set, with its rarest combinations as (a code for each column, rows)."""

    columns: ColumnSet
    rows_at_risk: int
    rare_combinations: int
    rarest: list[tuple[tuple[int, ...], int]]


@dataclass(frozen=True)
class Search:
    unsafe: list[Breach]
    """The smallest unsafe sets."""
    safe: list[ColumnSet]
    """The largest safe sets, among those searched."""
    stopped_at: int | None
    """None if the search is complete; else every set of up to this size was decided."""


def search(codes: Sequence[Codes], k: int, examples: int, max_size: int | None = None) -> Search:
    """Search columns of codes, each numbered from 0 without gaps."""
    counter = _Counter(codes, k, examples)
    singles = [counter.breach((column,)) for column in range(len(codes))]
    unsafe = [breach for breach in singles if breach]
    alone = [column for column, breach in enumerate(singles) if not breach]
    if not alone or not counter.breach(tuple(alone)):
        return Search(unsafe, [tuple(alone)] if alone else [], None)

    # A constant column joins any set for free, and would only double the search.
    constant = tuple(column for column in alone if counter.sizes[column] == 1)
    level: list[ColumnSet] = [(column,) for column in alone if column not in constant]
    counter.drop_surplus_rows(tuple(alone))
    largest: list[ColumnSet] = []
    stopped_at = None
    while candidates := list(islice(_candidates(level), MAX_SETS + 1)):
        size = len(level[0])
        allowed = len(candidates) <= MAX_SETS and size != max_size
        verdicts = _count_level(counter, candidates, max_size is None) if allowed else None
        if verdicts is None:
            stopped_at = size
            break
        unsafe += [breach for breach in verdicts if breach]
        grown = [cols for cols, breach in zip(candidates, verdicts, strict=True) if not breach]
        covered = {subset for columns in grown for subset in combinations(columns, size)}
        largest += [columns for columns in level if columns not in covered]
        level = grown
    safe = [tuple(sorted(columns + constant)) for columns in largest + level]
    return Search(unsafe, sorted(safe, key=lambda columns: (-len(columns), columns)), stopped_at)


def row_keys(codes: Sequence[Codes], sizes: Sequence[int]) -> NDArray[np.int64]:
    """One integer a row, equal where the rows are equal."""
    keys, cells = np.zeros(len(codes[0]), np.int64), 1
    for column, size in zip(codes, sizes, strict=True):
        if cells * size >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            cells = len(distinct)
        keys *= size
        keys += column
        cells *= size
    return keys


def _candidates(level: list[ColumnSet]) -> Iterator[ColumnSet]:
    """The sets one column larger whose subsets are all in `level`. Both lists are sorted."""
    safe = set(level)
    for _, siblings in groupby(level, key=lambda columns: columns[:-1]):
        for first, second in combinations(siblings, 2):
            joined = (*first, second[-1])
            if safe.issuperset(combinations(joined, len(first))):
                yield joined


def _count_level(
    counter: "_Counter", candidates: list[ColumnSet], limited: bool
) -> list[Breach | None] | None:
    """Each candidate's breach, or None as soon as the level is set to pass the work limit."""
    before, verdicts = counter.work, []
    for done, columns in enumerate(candidates, 1):
        verdicts.append(counter.breach(columns))
        forecast = before + (counter.work - before) * len(candidates) // done
        if limited and _SETS_TO_FORECAST_FROM <= done < len(candidates) and forecast > MAX_WORK:
            return None
    return verdicts


class _Counter:
    def __init__(self, codes: Sequence[Codes], k: int, examples: int) -> None:
        self.k, self.examples, self.work = k, examples, 0
        self.sizes = [int(column.max()) + 1 for column in codes]
        # Any order gives the same counts. A shuffled one lets a tally of a sorted table end early.
        order = np.random.default_rng(0).permutation(len(codes[0]))
        self.codes: list[Codes] = [
            column.astype(np.min_scalar_type(size))[order]
            for column, size in zip(codes, self.sizes, strict=True)
        ]

    def drop_surplus_rows(self, columns: ColumnSet) -> None:
        """Keep k copies of a row: more can change no count that is below k."""
        keys = row_keys([self.codes[j] for j in columns], [self.sizes[j] for j in columns])
        order = np.argsort(keys)
        surplus = order[self.k :][keys[order[self.k :]] == keys[order[: -self.k]]]
        self.codes = [np.delete(column, surplus) for column in self.codes]

    def breach(self, columns: ColumnSet) -> Breach | None:
        codes, sizes = [self.codes[j] for j in columns], [self.sizes[j] for j in columns]
        cells, rows = math.prod(sizes), len(codes[0])
        if cells > 4 * rows:
            self.work += _SORT_COST * rows
            keys = row_keys(codes, sizes)
            distinct, counts = np.unique(keys, return_counts=True)
        else:
            keys, counts = None, self._tally(codes, sizes)
        rare = np.flatnonzero((counts > 0) & (counts < self.k))
        if not rare.size:
            return None
        order = np.argsort(counts[rare].astype(np.min_scalar_type(self.k)), kind="stable")
        rarest = []
        for cell in rare[order[: self.examples]]:
            if keys is None:
                values = list(np.unravel_index(cell, sizes))
            else:
                row = np.argmax(keys == distinct[cell])
                values = [column[row] for column in codes]
            rarest.append((tuple(map(int, values)), int(counts[cell])))
        return Breach(columns, int(counts[rare].sum()), rare.size, rarest)

    def _tally(self, codes: list[Codes], sizes: list[int]) -> NDArray[np.int64]:
        """Rows in each cell. It stops early once every possible cell has k rows."""
        cells = math.prod(sizes)
        counts = np.zeros(cells, np.int64)
        start, stop = 0, max(16 * cells, 1024)
        while start < len(codes[0]) and counts.min() < self.k:
            keys = codes[0][start:stop].astype(np.min_scalar_type(cells))
            for column, size in zip(codes[1:], sizes[1:], strict=True):
                keys *= size
                keys += column[start:stop]
            counts += np.bincount(keys, minlength=cells)
            self.work += len(keys) + cells
            start, stop = stop, min(4 * stop, stop + max(16 * cells, _ROWS_IN_CACHE))
        return counts
