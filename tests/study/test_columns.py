import itertools
from datetime import date
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.study.columns import NumericColumn, codes_of
from dpparty.study.cut import Cut, Split
from dpparty.study.grid import EVEN_POINTS, GEOMETRIC_POINTS, date_points, number_points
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
    edges = [low, *number_points(low, high)]
    assert 10 <= len(edges) <= 2 + EVEN_POINTS + GEOMETRIC_POINTS
    assert all(0 < b - a <= (high - low) / 10 for a, b in itertools.pairwise(edges))
    assert edges[-1] <= high


@pytest.mark.parametrize("high", [5_000, 110_000, 10**9])
def test_a_bare_range_is_fine_near_zero(high):
    points = number_points(Fraction(-high // 10), Fraction(high))
    assert {0, 1} <= set(points)
    for amount in (10, 100, 1000):
        assert any(amount < point <= 3 * amount for point in points)


def test_whole_bounds_give_whole_points_unless_the_range_is_narrow():
    assert number_points(Fraction(1), Fraction(16)) == list(range(2, 17))
    assert {Fraction(1, 2), 1} <= set(number_points(Fraction(0), Fraction(1)))


@given(st.lists(st.dates(), min_size=2, max_size=2, unique=True).map(sorted))
def test_any_range_of_dates_gets_a_bounded_grid(ends):
    points = date_points(*ends)
    assert 1 <= len(points) <= EVEN_POINTS
    assert ends[0] < points[0] <= points[-1] <= ends[1]


def test_dates_split_on_the_calendar():
    assert date_points(date(2020, 1, 15), date(2022, 12, 31))[:2] == [
        date(2020, m, 1) for m in (2, 3)
    ]
    assert date_points(date(1930, 6, 1), date(2010, 1, 1))[:2] == [
        date(y, 1, 1) for y in (1932, 1934)
    ]
    assert date_points(date(2020, 1, 1), date(2020, 1, 3)) == [date(2020, 1, d) for d in (2, 3)]
