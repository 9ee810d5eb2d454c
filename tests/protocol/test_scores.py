import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.privacy.mechanism import MAX_SCORE, TwoPartySelector
from dpparty.protocol.grid import MAX_WEIGHT, class_weights
from dpparty.study.cut import Cut, Split
from scripts.plain_model import PlainSelector
from tests.parties import run_both
from tests.protocol.small import (
    all_rows,
    grid_worth,
    joint,
    listed,
    mixed_study,
    paper_score,
    random_rows,
    scorer,
    study_of,
)

JOBS = ["Janitor", "Mover", "Lawyer", "Doctor"]
JOB_STUDY = study_of(
    listed("Job", JOBS, groups=(("*", 0, 4), ("Blue", 0, 2), ("White", 2, 4)), has_missing=False)
)
JOB_SPLIT = Split(0, 0b1111, (0b0011, 0b1100))


def job_rows(text):
    return [(JOBS.index(row[2:]), "NY".index(row[0])) for row in text.split()]


def every_split(study, cut):
    return [
        Split(j, node, children)
        for j, column in enumerate(study.columns)
        for node in cut.nodes[j]
        for children in column.splits(node)
    ]


def walk(study, rounds, seed):
    """The cuts of a random path down from the root."""
    rng, cuts = np.random.default_rng(seed), [Cut.root(study)]
    for _ in range(rounds):
        splits = every_split(study, cuts[-1])
        cuts.append(cuts[-1].apply(splits[rng.integers(len(splits))]))
    return cuts


@pytest.fixture
def securely(paillier_keys):
    """Run `half(selector, rows)` at both owners on the real two-party selector."""

    def run(half, first, second):
        return run_both(
            lambda channel, leads: half(
                TwoPartySelector(channel, leads, paillier_keys), first if leads else second
            )
        )

    return run


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (  # the slides' 11 rows
            "N:Janitor Y:Lawyer Y:Mover N:Lawyer Y:Mover Y:Janitor Y:Doctor",
            "N:Doctor Y:Doctor Y:Janitor Y:Mover",
            [5, 3, 8],
        ),
        # Where the owners' majorities differ, the joint score is not the sum of their own.
        ("Y:Mover Y:Mover Y:Mover", "N:Janitor N:Mover", [3, 2, 3]),
        ("Y:Mover Y:Mover N:Doctor", "N:Mover N:Mover Y:Lawyer", [3, 3, 3]),
    ],
)
def test_the_paper_score_of_job(securely, first, second, expected):
    def half(selector, rows):
        return scorer("paper", JOB_STUDY, job_rows(rows), selector).scores([JOB_SPLIT])

    pairs = [(first, ""), ("", second), (first, second)]
    assert [joint(*securely(half, *pair))[0] for pair in pairs] == expected


@pytest.mark.parametrize("cap", [2, 1000])
def test_secure_scores_match_their_definitions_round_after_round(securely, cap):
    study, weights = mixed_study("ABC"), [1, 3, 7]
    tables = [random_rows(study, 60, 1), random_rows(study, 25, 2)]
    cuts = walk(study, 5, seed=cap)

    def half(selector, rows):
        grid = scorer("grid", study, rows, selector, cap, weights)
        paper = scorer("paper", study, rows, selector, cap)
        return [
            (grid.scores(cut, every_split(study, cut)), paper.scores(every_split(study, cut)))
            for cut in cuts
        ]

    for cut, first, second in zip(cuts, *securely(half, *tables), strict=True):
        splits, now = every_split(study, cut), grid_worth(study, tables, cut, cap, weights)
        gains = [grid_worth(study, tables, cut.apply(s), cap, weights) - now for s in splits]
        assert joint(first[0], second[0]) == gains
        assert max(map(abs, gains)) <= first[0].bound
        assert joint(first[1], second[1]) == [paper_score(study, tables, s, cap) for s in splits]


@pytest.mark.parametrize("cap", [1, 2, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_no_new_row_moves_scores_apart_by_more_than_the_sensitivity(cap, seed):
    study, weights = mixed_study(), [1, 4]
    cut, rows = walk(study, seed, seed)[-1], random_rows(study, 14, seed)
    splits = every_split(study, cut)

    def scores(rows):
        grid = scorer("grid", study, rows, cap=cap, weights=weights).scores(cut, splits)
        return grid, scorer("paper", study, rows, cap=cap).scores(splits)

    grid, paper = scores(rows)
    worth = grid_worth(study, [rows], cut, cap, weights)
    for row in all_rows(study):
        new_grid, new_paper = scores([*rows, row])
        common = grid_worth(study, [[*rows, row]], cut, cap, weights) - worth
        rises = np.subtract(joint(new_grid), joint(grid)) + common
        assert 0 <= rises.min() <= rises.max() <= grid.sensitivity
        assert set(np.subtract(joint(new_paper), joint(paper))) <= {0, paper.sensitivity}


def test_the_grid_sensitivity_is_reached():
    study = study_of(*(listed(name, "ab", has_missing=False) for name in "pq"))
    cut, rows = Cut.root(study), [(1, 0, 0)] * 9
    before, after = (
        scorer("grid", study, table, weights=[1, 4]).scores(cut, every_split(study, cut))
        for table in (rows, [*rows, (0, 0, 1)])
    )
    assert np.ptp(np.subtract(joint(after), joint(before))) == before.sensitivity == 8


def test_a_rare_class_moves_the_grid_score_and_not_the_paper_score():
    study = study_of(*(listed(name, "ab", has_missing=False) for name in ("telling", "idle")))
    common = [(a, b, 0) for a in (0, 1) for b in (0, 1)] * 25
    rows = common + [(1, 0, 1), (1, 1, 1)] * 5
    cut = Cut.root(study)
    splits = every_split(study, cut)
    assert joint(scorer("paper", study, rows).scores(splits)) == [100, 100]
    assert joint(scorer("grid", study, rows, weights=[1, 10]).scores(cut, splits)) == [50, 0]


def test_cells_that_a_round_left_alone_are_not_compared_again():
    study = mixed_study()
    rows, split = random_rows(study, 40, 0), Split(0, 0b11110, (0b00010, 0b11100))
    before = Cut.root(study).apply(Split(0, 0b11111, (0b00001, 0b11110)))
    after = before.apply(split)
    others = [s for s in every_split(study, before) if s.column]
    selector = PlainSelector(None)
    score = scorer("grid", study, rows, selector, weights=[1, 2])
    score.scores(before, others)
    two_cells = selector.comparisons
    score.scores(after, others)  # three cells, of which one is as it was
    assert selector.comparisons == 2 * two_cells


@pytest.mark.parametrize("score", ["grid", "paper"])
def test_a_huge_noisy_total_still_fits_a_draw(score):
    study = mixed_study()
    cut = Cut.root(study)
    arguments = [cut, every_split(study, cut)][score == "paper" :]
    huge, usual = (
        scorer(score, study, random_rows(study, 30, 0), cap=cap, weights=[1, 9]).scores(*arguments)
        for cap in (1 << 64, 100)
    )
    assert huge.bound < MAX_SCORE
    assert joint(huge) == joint(usual)


@given(st.lists(st.integers(-(10**12), 10**12), min_size=2, max_size=8), st.integers(1, 10**6))
def test_weights_are_small_and_fall_as_totals_rise(totals, floor):
    weights = class_weights(sorted(totals), floor)
    assert weights == sorted(weights, reverse=True)
    assert 1 <= weights[-1] <= weights[0] <= MAX_WEIGHT


def test_an_empty_class_does_not_flatten_the_other_weights():
    assert class_weights([9000, 1000, -30], 200)[:2] == class_weights([9000, 1000], 200)
    common, rare = class_weights([9000, 1000], 200)
    assert 5 <= rare / common <= 10


def test_a_very_rare_class_gets_a_larger_weight():
    assert class_weights([4_000_000, 10_000], 200) == [1, 300]
