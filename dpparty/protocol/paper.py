"""The paper's score: over a node's children, the sum of the largest class count.

A row lies in at most one child of a candidate, and raises one of its class counts by at most 1.
So no score falls, and none rises by more than 1: the sensitivity is 1.
"""

from fractions import Fraction

import numpy as np

from dpparty.protocol.budget import Budget
from dpparty.protocol.candidates import fits
from dpparty.protocol.draws import MAX_BOUND, Draws, Scores
from dpparty.protocol.prior import paper_handicaps
from dpparty.study.columns import Node
from dpparty.study.cut import Cut, Split
from dpparty.study.model import Study
from dpparty.tables.snapshot import Snapshot

SENSITIVITY = 1


class PaperScore:
    """A score does not depend on the other columns' nodes, so each is computed once."""

    def __init__(
        self, study: Study, snapshot: Snapshot, draws: Draws, budget: Budget, cap: int
    ) -> None:
        self._study, self._snapshot, self._draws = study, snapshot, draws
        self._budget = budget
        self._cap = min(cap, MAX_BOUND // (2 * max(column.size for column in study.columns)))
        self._offers: dict[tuple[int, Node], list[Split]] = {}
        self._scores: dict[Split, int] = {}

    def choose(self, cut: Cut, turn: int) -> Split | None:
        """Draw the next specialization, or None where no candidate is left."""
        nodes = [(column, node) for column, nodes in enumerate(cut.nodes) for node in nodes]
        epsilon = self._budget.rounds[turn]
        self._admit(cut, [key for key in nodes if key not in self._offers], epsilon)
        candidates = [
            split for key in nodes for split in self._offers[key] if self._fits(cut, split)
        ]
        if not candidates:
            return None
        handicaps = paper_handicaps(self._study, candidates, epsilon / SENSITIVITY)
        return self._draws.specialization(epsilon, candidates, self.scores(candidates), handicaps)

    def scores(self, splits: list[Split]) -> Scores:
        if new := [split for split in splits if split not in self._scores]:
            counts = np.concatenate(self._snapshot.count_splits(Cut.root(self._study), new), axis=1)
            saturated = np.minimum(counts[0], self._cap).astype(np.uint64)
            largest = self._draws.selector.maximum(saturated, 2 * self._cap)
            starts = np.cumsum([0] + [len(split.children) for split in new[:-1]])
            self._scores.update(zip(new, np.add.reduceat(largest, starts).tolist(), strict=True))
        shares = np.array([self._scores[split] for split in splits], np.uint64)
        bound = 2 * self._cap * max(len(split.children) for split in splits)
        return Scores(shares, bound, SENSITIVITY)

    def _admit(self, cut: Cut, nodes: list[tuple[int, Node]], epsilon: Fraction) -> None:
        """List what each new node offers. An ordered node offers one point, drawn here."""
        points = []
        for index, node in nodes:
            column = self._study.columns[index]
            splits = [Split(index, node, children) for children in column.splits(node)]
            splits = [split for split in splits if self._fits(cut, split)]
            at_points = [s for s in splits if column.ordered and column.present(s.children[-1])]
            if len(at_points) > 1:
                points.append(at_points)
                splits = splits[len(at_points) :]
            self._offers[index, node] = splits
        if points:
            scores = self.scores([split for splits in points for split in splits])
            for split in self._draws.split_points(epsilon, points, scores):
                self._offers[split.column, split.parent].insert(0, split)

    def _fits(self, cut: Cut, split: Split) -> bool:
        return fits(self._study, cut, split.column, split.children)
