"""The exponential mechanism with a record of what it has spent."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from dpparty.privacy.mechanism import MAX_SCORE, Selector, Shares
from dpparty.privacy.weights import plan_draw
from dpparty.protocol.selection import Step
from dpparty.study.cut import Split

MAX_BOUND = MAX_SCORE // 2
"""On a score. The other half of what a draw takes is for the handicaps."""


@dataclass(frozen=True)
class Scores:
    shares: Shares = field(repr=False)
    """This owner's share of each candidate's joint score."""
    bound: int
    """No joint score is further from 0, whatever the rows."""
    sensitivity: int
    """A new row raises each score by 0 to this, up to a term common to all of them."""


class Draws:
    """Every draw of a release goes through here, so `steps` lists all that they spent."""

    def __init__(self, selector: Selector, rows_per_person: int) -> None:
        self.selector = selector
        self._rows_per_person = rows_per_person
        self.steps: list[Step] = []

    def specialization(
        self, epsilon: Fraction, splits: list[Split], scores: Scores, handicaps: list[int]
    ) -> Split:
        public = np.array([min(handicap, MAX_BOUND) for handicap in handicaps], np.uint64)
        shares = scores.shares - public if self.selector.leads else scores.shares
        scores = replace(scores, shares=shares, bound=scores.bound + int(public.max()))
        (winner,), spent = self._draw(epsilon, [splits], scores)
        self.steps.append(Step("specialization", spent, len(splits), (winner,)))
        return winner

    def split_points(
        self, epsilon: Fraction, nodes: list[list[Split]], scores: Scores
    ) -> list[Split]:
        """One of each node's splits, all in one batch. `scores` has them end to end.

        Each column is charged once: its nodes hold different rows, so a row sways one draw alone.
        """
        winners, spent = self._draw(epsilon, nodes, scores)
        for column in dict.fromkeys(winner.column for winner in winners):
            offered = sum(len(splits) for splits in nodes if splits[0].column == column)
            own = tuple(winner for winner in winners if winner.column == column)
            self.steps.append(Step("split points", spent, offered, own))
        return winners

    def _draw(
        self, epsilon: Fraction, lists: list[list[Split]], scores: Scores
    ) -> tuple[list[Split], Fraction]:
        """A winner from each list at `epsilon` a row, and what one such draw costs a person."""
        sizes = [len(splits) for splits in lists]
        if max(sizes) == 1:
            return [splits[0] for splits in lists], Fraction(0)
        plan = plan_draw(epsilon, scores.sensitivity, max(sizes))
        shares = np.split(scores.shares, np.cumsum(sizes)[:-1])
        indices = self.selector.draw(shares, scores.bound, plan)
        winners = [splits[index] for splits, index in zip(lists, indices, strict=True)]
        return winners, plan.epsilon * self._rows_per_person
