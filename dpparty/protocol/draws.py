"""The exponential mechanism with a record of what it has spent."""

from collections.abc import Sequence
from fractions import Fraction

from dpparty.privacy.mechanism import Selector, Shares
from dpparty.privacy.weights import plan_draw
from dpparty.protocol.selection import Step, StepKind
from dpparty.study.cut import Split


class Draws:
    """Every draw of a release goes through here, so `steps` lists all that they spent."""

    def __init__(self, selector: Selector, row_epsilon: Fraction, rows_per_person: int) -> None:
        self.selector = selector
        self.row_epsilon = row_epsilon
        self._rows_per_person = rows_per_person
        self.steps: list[Step] = []

    def draw(
        self,
        kind: StepKind,
        candidates: Sequence[Sequence[Split]],
        scores: Sequence[Shares],
        sensitivity: int,
        bound: int,
    ) -> list[Split]:
        """One winner from each list, all in one batch. Each list is over one node of one column,
        or is the only one.

        Different nodes of a column hold different rows, so their draws share one charge.
        """
        widest = max(map(len, candidates))
        if widest == 1:
            indices, spent = [0] * len(candidates), Fraction(0)
        else:
            plan = plan_draw(self.row_epsilon, sensitivity, widest)
            indices = self.selector.draw(scores, bound, plan)
            spent = plan.epsilon * self._rows_per_person
        winners = [splits[index] for splits, index in zip(candidates, indices, strict=True)]
        for column in dict.fromkeys(winner.column for winner in winners):
            sharing = [at for at, winner in enumerate(winners) if winner.column == column]
            offered = sum(len(candidates[at]) for at in sharing)
            self.steps.append(Step(kind, spent, offered, tuple(winners[at] for at in sharing)))
        return winners
