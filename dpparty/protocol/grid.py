"""The grid score: how well the whole partition after a split tells the classes apart.

A cell with class counts n is worth `a·max n_k + max w_k·n_k`, and a partition the sum over its
cells. A row lies in one cell and raises one n_k by at most 1, so no partition's worth falls and
none rises by more than `a + max w_k`. docs/scores.md has the proof in full.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dpparty.privacy.mechanism import MAX_SCORE, Shares
from dpparty.protocol.candidates import grid_candidates
from dpparty.protocol.draws import Draws
from dpparty.study.columns import Node
from dpparty.study.cut import Cut, Split
from dpparty.study.model import Study
from dpparty.tables.snapshot import Counts, Snapshot

MAX_WEIGHT = 32

Slab = tuple[int, Node]
"""A column and a node: the cells that pair this node with each cell of the other columns."""


def class_weights(noisy_totals: Sequence[int]) -> list[int]:
    totals = [max(total, 1) for total in noisy_totals]
    return [max(1, (2 * MAX_WEIGHT * min(totals) + total) // (2 * total)) for total in totals]


class GridScore:
    def __init__(
        self, study: Study, snapshot: Snapshot, draws: Draws, cap: int, weights: Sequence[int]
    ) -> None:
        self._study, self._snapshot, self._draws, self._cap = study, snapshot, draws, cap
        self._weights = np.array(weights, np.uint64)
        self.sensitivity = 2 * max(weights)
        self._cut = Cut.root(study)
        self._worth: dict[Slab, Shares] = {}

    def choose(self, cut: Cut) -> Split | None:
        """Draw the next specialization, or None where no candidate is left."""
        candidates = grid_candidates(self._study, cut)
        if not candidates:
            return None
        gains, bound = self.gains(cut, candidates)
        return self._draws.draw("specialization", [candidates], [gains], self.sensitivity, bound)[0]

    def gains(self, cut: Cut, splits: list[Split]) -> tuple[Shares, int]:
        """Shares of each split's children's worth less its parent's, and a bound on their size."""
        cells = max(cut.cells // cut.shape[s.column] * len(s.children) for s in splits)
        while (bound := 2 * self._cap * self.sensitivity * cells) > MAX_SCORE:
            self._cap //= 2
            self._worth.clear()
        counts: dict[Slab, Counts] = {}
        for split, children in zip(splits, self._snapshot.count_splits(cut, splits), strict=True):
            if (split.column, split.parent) not in counts:
                counts[split.column, split.parent] = children.sum(axis=1)  # before saturation
            for at, child in enumerate(split.children):
                counts[split.column, child] = children[:, at]
        self._update(cut, counts)
        worth = {slab: int(shares.sum()) for slab, shares in self._worth.items()}
        gains = [
            sum(worth[split.column, child] for child in split.children)
            - worth[split.column, split.parent]
            for split in splits
        ]
        return np.array([gain % 2**64 for gain in gains], np.uint64), bound

    def _update(self, cut: Cut, counts: dict[Slab, Counts]) -> None:
        """Get the worth of every cell of these slabs. Cells that the last round had keep theirs."""
        earlier = [_earlier_cells(self._cut, cut, column) for column in range(len(cut.nodes))]
        worth, unknown = {}, {}
        for slab in counts:
            if slab in self._worth:
                worth[slab] = self._worth[slab][earlier[slab[0]]]
                unknown[slab] = np.flatnonzero(earlier[slab[0]] < 0)
            else:
                worth[slab] = np.empty(len(counts[slab]), np.uint64)
                unknown[slab] = np.arange(len(counts[slab]))
        fresh = self._cell_worth(np.concatenate([counts[slab][unknown[slab]] for slab in counts]))
        for slab, cells in unknown.items():
            worth[slab][cells], fresh = fresh[: len(cells)], fresh[len(cells) :]
        self._cut, self._worth = cut, worth

    def _cell_worth(self, counts: Counts) -> Shares:
        if not len(counts):
            return np.empty(0, np.uint64)
        saturated = np.minimum(counts, self._cap).astype(np.uint64)
        a = int(self._weights.max())
        both = np.stack([saturated, saturated * self._weights])
        plain, weighted = self._draws.selector.maximum(both, 2 * self._cap * a)
        worth: Shares = a * plain + weighted
        return worth


def _earlier_cells(before: Cut, cut: Cut, without: int) -> NDArray[np.int64]:
    """For each cell of `cut` over all columns but one, its index in `before`; -1 if new."""
    index = np.zeros(1, np.int64)
    for column, (old, new) in enumerate(zip(before.nodes, cut.nodes, strict=True)):
        if column != without and len(new) > 1:
            position = {node: at for at, node in enumerate(old)}
            places = np.array([position.get(node, -1) for node in new])
            outer = index[:, None]
            index = np.where((outer < 0) | (places < 0), -1, outer * len(old) + places).ravel()
    return index
