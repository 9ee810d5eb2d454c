"""Which splits a grid round offers. They follow from the study and the cut, never from a count."""

from bisect import bisect_right

from dpparty.study.columns import Children, Node
from dpparty.study.cut import Cut, Split
from dpparty.study.limits import MAX_COUNTS, MAX_HISTOGRAM
from dpparty.study.model import Study

# Work is counted in secure comparisons, each about 180 bytes.
CANDIDATE_WORK = 50
ROUND_WORK = 45_000
"""For two classes, `USUAL_ROUNDS` and `USUAL_CANDIDATES`; larger jobs get more in proportion."""
USUAL_ROUNDS = 9
USUAL_CANDIDATES = 700
MAX_ROUND_WORK = 1_000_000
UNORDERED_FACTOR = 8
"""A split point has neighbours that are nearly as good and a value has none: it is kept longer."""


def added_cells(cut: Cut, column: int, children: Children) -> int:
    return cut.cells // cut.shape[column] * (len(children) - 1)


def fits(study: Study, cut: Cut, column: int, children: Children) -> bool:
    return (cut.cells + added_cells(cut, column, children)) * study.target.size <= MAX_COUNTS


class Candidates:
    def __init__(self, study: Study, rounds: int) -> None:
        self._study = study
        self._splits: dict[tuple[int, Node], list[Children]] = {}
        self._codes = sum(column.size for column in study.columns)
        width = max(self._codes, USUAL_CANDIDATES)
        depth = 2 ** min(max(rounds - USUAL_ROUNDS, 0), 4)
        work = ROUND_WORK * (study.target.size - 1) * depth * width // USUAL_CANDIDATES
        self._work = min(work, MAX_ROUND_WORK)

    def offer(self, cut: Cut, turn: int) -> list[Split]:
        """Every split of every node; or, where that is too much work, some of each node's.

        The choice moves with `turn`, so a split that one round leaves out comes up in another.
        """
        if cut.cells * self._study.target.size * self._codes > MAX_HISTOGRAM:
            return []
        lists = [
            (column, node, splits)
            for column, nodes in enumerate(cut.nodes)
            for node in nodes
            if (splits := self._splits_that_fit(cut, column, node))
        ]
        factors = [1 if self._study.columns[j].ordered else UNORDERED_FACTOR for j, _, _ in lists]
        costs = [self._cost(cut, column, splits[0]) for column, _, splits in lists]

        def work(most: int) -> int:
            return sum(
                min(len(splits), most * factor) * cost
                for (_, _, splits), factor, cost in zip(lists, factors, costs, strict=True)
            )

        longest = max((len(splits) for _, _, splits in lists), default=0)
        most = max(bisect_right(range(1, longest + 1), self._work, key=work), 2)
        offered = [
            Split(column, node, splits[at])
            for (column, node, splits), factor in zip(lists, factors, strict=True)
            for at in _spread(len(splits), most * factor, turn)
        ]
        # With very many cells, even two splits a node are too much.
        keep = len(offered) * 2 * self._work // max(work(most), 1)
        return [offered[at] for at in _spread(len(offered), max(keep, 2), turn)]

    def _splits_that_fit(self, cut: Cut, column: int, node: Node) -> list[Children]:
        if (column, node) not in self._splits:
            self._splits[column, node] = self._study.columns[column].splits(node)
        return [c for c in self._splits[column, node] if fits(self._study, cut, column, c)]

    def _cost(self, cut: Cut, column: int, children: Children) -> int:
        cells = cut.cells // cut.shape[column] * len(children)
        return CANDIDATE_WORK + 2 * cells * (self._study.target.size - 1)


def _spread(length: int, most: int, turn: int) -> range | list[int]:
    """Up to `most` evenly spaced indices, shifted by about the golden ratio with each turn."""
    if length <= most:
        return range(length)
    shift = (turn * 55 + 44) % 89
    return [(at * 89 + shift) * length // (most * 89) for at in range(most)]
