import math
from collections import defaultdict
from fractions import Fraction

import pytest

from dpparty.protocol.candidates import Candidates
from dpparty.protocol.prior import grid_handicaps, paper_handicaps
from dpparty.study.columns import NumericColumn
from dpparty.study.cut import Cut, Split
from tests.protocol.small import listed, mixed_study, study_of

RATE = Fraction(1, 1000)


def test_a_small_study_offers_every_split():
    study = mixed_study()
    offered = Candidates(study, 4).offer(Cut.root(study), 0)
    assert [sum(split.column == j for split in offered) for j in range(3)] == [3 + 1, 1, 3]


def test_many_cells_thin_the_points_and_later_turns_offer_the_rest():
    numbers = [NumericColumn(name=f"x{n}", low=0, high=60, points=range(60)) for n in range(7)]
    study = study_of(*numbers, listed("flat", "abcdef"))
    cut = Cut.root(study)
    for j, column in enumerate(numbers[:6]):
        cut = cut.apply(Split(j, column.root, column.splits(column.root)[30]))
    turns = [Candidates(study, 8).offer(cut, turn) for turn in range(8)]
    points = [{split for split in offered if split.column == 6} for offered in turns]
    assert all(2 <= len(each) < 30 for each in points)
    assert len(set.union(*points)) > 55
    assert all(sum(split.column == 7 for split in offered) == 7 for offered in turns)


def test_the_grid_stops_before_its_histogram_outgrows_memory():
    many = listed("many", [str(n) for n in range(5000)])
    study = study_of(many, listed("other", "ab"))
    cut = Cut((tuple(1 << code for code in range(many.size)), (0b111,)))
    assert Candidates(study, 8).offer(cut, 0) == []


def chances(splits, handicaps):
    by_column = defaultdict(float)
    for split, handicap in zip(splits, handicaps, strict=True):
        by_column[split.column] += math.exp(-RATE * handicap)
    return list(by_column.values())


def test_columns_start_with_the_same_chance_however_many_splits_they_offer():
    study = study_of(
        *(listed(f"c{n}", list(map(str, range(n))), has_missing=False) for n in (2, 40))
    )
    cut = Cut.root(study)
    splits = Candidates(study, 4).offer(cut, 0)
    for handicaps in (
        grid_handicaps(study, cut, splits, RATE, Fraction(0)),
        paper_handicaps(study, splits, RATE),
    ):
        assert chances(splits, handicaps) == pytest.approx([1, 1], rel=0.1)
