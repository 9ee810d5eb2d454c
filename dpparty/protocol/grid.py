"""The grid score: how well the whole partition after a split tells the classes apart.

A cell with class counts n is worth `a·max n_k + max w_k·n_k`, and a partition the sum over its
cells. A row lies in one cell and raises one n_k by at most 1, so no partition's worth falls and
none rises by more than `a + max w_k`. docs/scores.md has the proof in full.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dpparty.privacy.mechanism import Shares
from dpparty.privacy.weights import MAX_SENSITIVITY
from dpparty.protocol.budget import Budget
from dpparty.protocol.candidates import Candidates
from dpparty.protocol.draws import MAX_BOUND, Draws, Scores
from dpparty.protocol.prior import grid_handicaps
from dpparty.study.columns import Node
from dpparty.study.cut import Cut, Split
from dpparty.study.model import Study
from dpparty.tables.snapshot import Counts, Snapshot

USUAL_WEIGHT = 128
MAX_WEIGHT = MAX_SENSITIVITY // 2
"""Only a very rare class gets more than the usual, since wider words cost more."""
LIFT = Fraction(4, 3)
"""Raises the commoner classes' weights: the rarest must be this enriched in a cell to lead it."""

Slab = tuple[int, Node]
"""A column and a node: the cells that pair this node with each cell of the other columns."""


def class_weights(noisy_totals: Sequence[int], noise_floor: int) -> list[int]:
    """Whole weights up to `MAX_WEIGHT`, about inversely proportional to the totals.

    The rarest class that stands out of the noise gets the largest. Scaling by one that may be
    empty would shrink every other weight, and with them the signal.
    """
    clear = [total for total in noisy_totals if total >= noise_floor]
    rarest = min(clear) if len(clear) > 1 else noise_floor
    ratios = [min(LIFT * rarest / max(total, 1), Fraction(1)) for total in noisy_totals]
    largest = min(max(USUAL_WEIGHT, round(1 / min(ratios))), MAX_WEIGHT)
    return [max(round(largest * ratio), 1) for ratio in ratios]


class GridScore:
    def __init__(
        self,
        study: Study,
        snapshot: Snapshot,
        draws: Draws,
        budget: Budget,
        cap: int,
        weights: Sequence[int],
    ) -> None:
        self._study, self._snapshot, self._draws = study, snapshot, draws
        self._budget, self._cap = budget, cap
        self._candidates = Candidates(study, len(budget.rounds))
        self._weights = np.array(weights, np.uint64)
        self._sensitivity = 2 * max(weights)
        self._cut = Cut.root(study)
        self._worth: dict[Slab, Shares] = {}

    def choose(self, cut: Cut, turn: int) -> Split | None:
        """Draw the next specialization, or None where no candidate is left."""
        splits, epsilon = self._candidates.offer(cut, turn), self._budget.rounds[turn]
        if not splits:
            return None
        rate, noise = epsilon / self._sensitivity, self._sensitivity / self._budget.counts
        handicaps = grid_handicaps(self._study, cut, splits, rate, noise)
        return self._draws.specialization(epsilon, splits, self.scores(cut, splits), handicaps)

    def scores(self, cut: Cut, splits: list[Split]) -> Scores:
        """Each split's gain: the partition's worth after it, less the worth now."""
        cells = max(cut.cells // cut.shape[s.column] * len(s.children) for s in splits)
        while (bound := 2 * self._cap * self._sensitivity * cells) > MAX_BOUND:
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
        shares = np.array([gain % 2**64 for gain in gains], np.uint64)
        return Scores(shares, bound, self._sensitivity)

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
