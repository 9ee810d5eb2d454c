import itertools
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.study.columns import NumericColumn, codes_of
from dpparty.study.cut import Cut, Split
from dpparty.study.grid import EVEN_POINTS, GEOMETRIC_POINTS, default_points
from tests.protocol.small import listed, study_of

AGE = NumericColumn(name="age", low=17, high=90, points=(18, 40.5))
# One group shares its name with a value elsewhere, and two values look like a set of the others.
TREE = listed("t", ["a", "b", "c", "d", "a|b"], groups=(("*", 0, 5), ("d", 0, 2), ("G", 2, 4)))
FLAT = listed("f", ["x", "y", "z"])
SIZE = listed("s", "SML", ordered=True, has_missing=False)


def offers(column):
    return [[column.label(child) for child in split] for split in column.splits(column.root)]


def test_missing_stays_with_the_last_child_or_leaves_alone():
    assert offers(AGE) == [
        ["(-inf,18)", "[18,inf)|(missing)"],
        ["(-inf,40.5)", "[40.5,inf)|(missing)"],
        ["(-inf,inf)", "(missing)"],
    ]
    assert offers(TREE)[0] == ["{a|b}", "{G}", "{a\\|b}|(missing)"]
    assert AGE.label(AGE.root) == "*"


def test_a_flat_list_offers_each_value_against_the_rest():
    assert offers(FLAT)[:2] == [["{x}", "{y|z}|(missing)"], ["{y}", "{x|z}|(missing)"]]
    assert len(offers(FLAT)) == 4


def test_an_ordered_list_splits_like_a_number():
    assert offers(SIZE) == [["{S}", "{M|L}"], ["{S|M}", "{L}"]]


def test_a_long_label_is_cut_short():
    column = listed("zip", [f"{n:05}" for n in range(2000)])
    label = column.label(column.present(column.root))
    shown, more = label.strip("{}").rsplit("|", 1)
    assert len(label) < 600
    assert more == f"+{2000 - len(shown.split('|'))} more"


@given(st.sampled_from([AGE, TREE, FLAT, SIZE]), st.randoms())
def test_every_path_keeps_a_partition_with_distinct_labels_and_ends_in_single_codes(column, random):
    cut = Cut.root(study_of(column))
    while splits := [Split(0, n, each) for n in cut.nodes[0] for each in column.splits(n)]:
        cut = cut.apply(random.choice(splits))
        (nodes,) = cut.nodes
        assert sorted(code for node in nodes for code in codes_of(node)) == [*range(column.size)]
        assert len(set(map(column.label, nodes))) == len(nodes)
        assert all(nodes[at] >> code & 1 for code, at in enumerate(cut.positions(0)))
    assert cut.cells == column.size


@given(st.decimals(-(10**12), 10**12, places=4), st.integers(-4, 14), st.integers(1, 99))
def test_any_range_gets_a_bounded_grid_with_no_wide_gap(low, decade, width):
    low = Fraction(low)
    high = low + width * Fraction(10) ** decade
    edges = [low, *default_points(low, high, dates=False)]
    assert 10 <= len(edges) <= 2 + EVEN_POINTS + GEOMETRIC_POINTS
    assert all(0 < b - a <= (high - low) / 10 for a, b in itertools.pairwise(edges))
    assert edges[-1] <= high


@pytest.mark.parametrize("high", [5_000, 110_000, 10**9])
def test_a_bare_range_is_fine_near_zero(high):
    points = default_points(Fraction(-high // 10), Fraction(high), dates=False)
    assert {0, 1} <= set(points)
    for amount in (10, 100, 1000):
        assert any(amount < point <= 3 * amount for point in points)


def test_whole_bounds_give_whole_points_unless_the_range_is_narrow():
    assert default_points(Fraction(1), Fraction(16), dates=False) == list(range(2, 17))
    assert {Fraction(1, 2), 1} <= set(default_points(Fraction(0), Fraction(1), dates=False))
