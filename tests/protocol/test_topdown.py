import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.errors import InputError
from dpparty.privacy.mechanism import TwoPartySelector
from dpparty.privacy.noise import variance
from dpparty.privacy.weights import plan_draw
from dpparty.protocol import candidates, topdown
from dpparty.protocol.budget import divide, validate
from dpparty.protocol.request import SCORES, Request
from dpparty.protocol.selection import Selection
from dpparty.protocol.topdown import noisy_counts, select
from dpparty.study.columns import NumericColumn
from dpparty.study.cut import Cut
from scripts.plain_model import EmptyPeer, PlainSelector, plain_release
from tests.parties import run_both, transports
from tests.protocol.small import listed, mixed_study, random_rows, snapshot_of, study_of


def in_the_clear(study, request, rows, seed=0):
    return plain_release(study, request, snapshot_of(study, rows), np.random.default_rng(seed))[0]


@pytest.mark.parametrize("score", SCORES)
def test_the_owners_find_a_column_that_neither_could_alone(paillier_keys, score):
    study = mixed_study()
    rows = [(*row[:-1], int(row[0] >= 2)) for row in random_rows(study, 400, 0)]
    request = Request(Fraction(50), score, 2)

    def half(channel, leads):
        snapshot = snapshot_of(study, [row for row in rows if row[-1] == leads])
        selector = TwoPartySelector(channel, leads, paillier_keys)
        selection = select(study, request, snapshot, channel, selector)
        return selection, noisy_counts(selection, snapshot)

    (selection, ours), (same, theirs) = run_both(half)
    assert selection == same
    assert selection.specializations[0].children == (0b00011, 0b11100)
    assert abs(ours + theirs - snapshot_of(study, rows).count(selection.cut)).max() <= 2


@pytest.mark.parametrize("score", SCORES)
def test_message_sizes_follow_from_public_values_alone(paillier_keys, monkeypatch, score):
    monkeypatch.setattr(topdown, "add_noise", lambda counts, epsilon: np.array([30, 10]))
    study = mixed_study()

    class SameWinners(TwoPartySelector):
        def draw(self, scores, bound, plan):
            super().draw(scores, bound, plan)
            return [1] * len(scores)

    def sizes(first, second):
        def half(channel, leads):
            snapshot = snapshot_of(study, first if leads else second)
            selector = SameWinners(channel, leads, paillier_keys)
            return select(study, Request(Fraction(1), score, 2), snapshot, channel, selector)

        ends = transports()
        run_both(half, ends)
        return [[len(frame) for frame in end.received] for end in ends]

    empty = sizes([], [])
    assert min(map(len, empty)) > 10
    assert empty == sizes(random_rows(study, 40, 1), [(0, 0, 0, 1)] * 5000)  # past the cap too


@given(
    st.sampled_from(SCORES),
    st.sampled_from([Fraction(1, 50), Fraction(1, 3), Fraction(1), Fraction(10**6)]),
    st.none() | st.integers(0, 12),
    st.integers(1, 3),
    st.booleans(),
    st.integers(0, 300),
)
def test_every_path_spends_exactly_the_request(score, epsilon, rounds, max_rows, both, rows):
    study = mixed_study(max_rows=max_rows, at_both_owners=both)
    request = Request(epsilon, score, rounds)
    validate(study, request)
    selection = in_the_clear(study, request, random_rows(study, rows, rows), rows)
    drawn = sum(step.epsilon for step in selection.steps)
    assert selection.totals_epsilon + drawn + selection.counts_epsilon == epsilon
    budget = divide(study, request, sum(selection.class_totals))
    assert selection.counts_row_epsilon >= budget.counts > 0
    assert len(selection.specializations) <= len(budget.rounds)
    assert Selection.from_json(json.loads(json.dumps(selection.to_json()))) == selection


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(("max_rows", "both", "rows"), [(1, False, 1), (1, True, 2), (3, True, 6)])
def test_the_epsilon_really_used_times_a_persons_rows_is_the_request(
    monkeypatch, score, max_rows, both, rows
):
    """Adds up what the noise and the selector were given, not what the loop says it spent."""
    numbers = (NumericColumn(name=name, low=0, high=9, points=range(1, 9)) for name in "xy")
    study = study_of(*numbers, max_rows=max_rows, at_both_owners=both)
    used = []

    def add_noise(counts, epsilon):
        used.append(epsilon)
        return counts

    class Watched(PlainSelector):
        def draw(self, scores, bound, plan):
            # Only the first batch spans columns; later ones are the children of one node.
            used.append(plan.epsilon * (1 if self.draws else len(scores)))
            return super().draw(scores, bound, plan)

    monkeypatch.setattr(topdown, "add_noise", add_noise)
    snapshot = snapshot_of(study, random_rows(study, 100, 0))
    selector, peer = Watched(np.random.default_rng(0)), EmptyPeer(Fraction(1))
    noisy_counts(select(study, Request(Fraction(1), score, 4), snapshot, peer, selector), snapshot)
    assert len(used) >= 6
    assert sum(used) * rows == 1


def test_a_paper_draw_gets_the_papers_share():
    selection = in_the_clear(mixed_study(), Request(Fraction(1), "paper", 3), [])
    first = selection.steps[0]
    assert (first.kind, first.candidates) == ("split points", 3)
    assert first.epsilon == plan_draw(Fraction(1, 2 * (1 + 2 * 3)), 1, 3).epsilon


def test_each_owner_adds_the_full_noise_to_empty_cells_too():
    study = study_of(listed("many", [str(n) for n in range(2000)], has_missing=False))
    cut = Cut((tuple(1 << code for code in range(2000)),))
    selection = Selection(cut, (), (0, 0), Fraction(1), Fraction(1, 2), rows_per_person=4)
    noise = noisy_counts(selection, snapshot_of(study, []))
    assert noise.var() == pytest.approx(variance(8), rel=0.25)  # 7 standard errors


@pytest.mark.parametrize("score", SCORES)
def test_the_counts_get_the_rest_when_no_candidate_is_left(monkeypatch, score):
    monkeypatch.setattr(candidates, "MAX_COUNTS", 8)
    selection = in_the_clear(mixed_study(), Request(Fraction(1), score, 9), [])
    assert 3 <= selection.cut.cells <= 4
    assert selection.counts_epsilon > Fraction(3, 4)


def test_a_lone_candidate_costs_nothing():
    study = study_of(listed("only", "ab", has_missing=False))
    selection = in_the_clear(study, Request(Fraction(1)), [])
    assert (selection.cut.cells, selection.counts_epsilon) == (2, Fraction(49, 50))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("total", [-(2**62), 0, 10**7, 2**62])
def test_a_request_that_passed_runs_whatever_the_noisy_total(monkeypatch, score, total):
    study, epsilon = mixed_study(), Fraction(1)
    with pytest.raises(InputError, match="too small"):
        while True:
            validate(study, Request(epsilon * Fraction(9, 10), score))
            epsilon *= Fraction(9, 10)
    monkeypatch.setattr(topdown, "add_noise", lambda counts, epsilon: counts + total)
    assert in_the_clear(study, Request(epsilon, score), []).specializations


def test_more_rows_or_more_epsilon_give_more_rounds():
    study = study_of(NumericColumn(name="x", low=0, high=99, points=range(1, 99)))

    def rounds(epsilon, rows):
        return len(divide(study, Request(Fraction(epsilon)), rows).rounds)

    assert 1 <= rounds(1, -50) < rounds(1, 1000) < rounds(1, 30_000) < rounds(1, 10**7) <= 14
    assert rounds("0.1", 300_000) == rounds(1, 30_000)


@pytest.mark.parametrize(
    "arguments", [(0,), (1, "best"), (1, "grid", -1), (1, "grid", 101), (1, "grid", 2.5)]
)
def test_a_bad_request_is_refused(arguments):
    with pytest.raises(InputError):
        Request(Fraction(arguments[0]), *arguments[1:])


@pytest.mark.parametrize(
    "damage",
    [
        {"cut": 3},
        {"cut": [["99999999999:1"]]},
        {"steps": [{}]},
        {"counts_epsilon": "1e999999999"},
        {"totals_epsilon": "0"},
    ],
)
def test_a_damaged_selection_is_refused(damage):
    stored = in_the_clear(mixed_study(), Request(Fraction(1)), []).to_json()
    with pytest.raises(InputError, match="damaged"):
        Selection.from_json(stored | damage)
