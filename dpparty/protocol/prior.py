"""The candidates' chances before any row is seen, as handicaps to take off their scores.

A handicap is public and the same on neighbouring tables, so it changes no sensitivity. Each is a
whole number of score points, worked out without floating point.
"""

from collections import Counter
from fractions import Fraction
from functools import lru_cache

from dpparty.protocol.candidates import added_cells
from dpparty.study.cut import Cut, Split
from dpparty.study.model import Study

GRID_MISSING_HALVINGS = 2
PAPER_MISSING_HALVINGS = 5
CELL_COST = Fraction(1, 50)
"""What one more cell costs, in noise scales of its counts."""


def grid_handicaps(
    study: Study, cut: Cut, splits: list[Split], rate: Fraction, noise: Fraction
) -> list[int]:
    """Each column starts with the same chance, however many splits it offers.

    Splitting missing off starts with less, and each new cell pays for the noise that it will get.
    `rate` is the draw's ε/Δ, and `noise` the counts' scale in score points.
    """
    offers = Counter(split.column for split in splits)
    per_cell = CELL_COST * noise
    return [
        _points(offers[split.column] << GRID_MISSING_HALVINGS * _is_missing(study, split), rate)
        + added_cells(cut, split.column, split.children)
        * per_cell.numerator
        // per_cell.denominator
        for split in splits
    ]


def paper_handicaps(study: Study, splits: list[Split], rate: Fraction) -> list[int]:
    """The paper's candidate is a node, so each node starts with the same chance.

    Splitting missing off, which the paper lacks, starts with far less: it scores as well as its
    node even where nothing is missing, and would use up rounds.
    """
    offers = Counter((s.column, s.parent) for s in splits if not _is_missing(study, s))
    return [
        _points(
            1 << PAPER_MISSING_HALVINGS if _is_missing(study, s) else offers[s.column, s.parent],
            rate,
        )
        for s in splits
    ]


def _is_missing(study: Study, split: Split) -> bool:
    return not study.columns[split.column].present(split.children[-1])


@lru_cache(maxsize=256)
def _points(divisor: int, rate: Fraction) -> int:
    """About ln(divisor)/rate, which divides a candidate's weight by `divisor`."""
    halvings = Fraction((divisor**8).bit_length() - 1, 8)
    return int(halvings * Fraction(693, 1000) / rate)
