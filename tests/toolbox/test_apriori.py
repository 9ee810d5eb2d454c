from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpparty.toolbox import apriori


def rare_combinations(codes, columns, k):
    counts = Counter(zip(*(codes[j].tolist() for j in columns), strict=True))
    return {values: rows for values, rows in counts.items() if rows < k}


def check_against_brute_force(codes, k):
    sets = [s for n in range(len(codes)) for s in combinations(range(len(codes)), n + 1)]
    rare = {s: rare_combinations(codes, s, k) for s in sets}
    smallest = [s for s in sets if rare[s] and not any(rare[t] for t in sets if set(t) < set(s))]
    largest = [s for s in sets if not rare[s] and all(rare[t] for t in sets if set(t) > set(s))]
    found = apriori.search(codes, k, examples=2)
    assert found.stopped_at is None
    assert [breach.columns for breach in found.unsafe] == smallest
    assert sorted(found.safe) == sorted(largest)
    for breach in found.unsafe:
        truth = rare[breach.columns]
        assert (breach.rows_at_risk, breach.rare_combinations) == (sum(truth.values()), len(truth))
        assert [rows for _, rows in breach.rarest] == sorted(truth.values())[:2]
        assert all(truth[values] == rows for values, rows in breach.rarest)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([1, 2, 2, 3, 5, 40]), min_size=1, max_size=6),
    st.sampled_from([1, 3, 20, 60, 200]),
    st.integers(2, 6),
    st.integers(0, 2**32),
)
def test_agrees_with_brute_force(sizes, rows, k, seed):
    random = np.random.default_rng(seed)
    copies = random.integers(1, 4, rows)
    drawn = [random.integers(0, size, rows).repeat(copies) for size in sizes]
    check_against_brute_force([np.unique(c, return_inverse=True)[1] for c in drawn], k)


def test_a_tally_that_ends_early_misses_no_late_rare_row():
    random = np.random.default_rng(0)
    codes = [random.integers(0, size, 50_000) for size in (2, 16, 16)] + [np.zeros(50_000, int)]
    codes[3][np.flatnonzero(codes[0] == 0)[:9000]] = 1
    codes[3][np.flatnonzero(codes[0] == 1)[-1]] = 1
    check_against_brute_force(codes, 40)


def test_keys_do_not_overflow():
    codes = [np.array([0, 1, 0])] + [np.array([0, 0, 65535])] * 6
    assert len(set(apriori.row_keys(codes, [65536] * 7))) == 3


def bits(columns):
    return list(np.array(list(product([0, 1], repeat=columns))).T)


@pytest.mark.parametrize(("limit", "value", "size"), [("MAX_SETS", 200, 3), ("MAX_WORK", 1, 3)])
def test_a_search_that_would_explode_says_where_it_stopped(monkeypatch, limit, value, size):
    monkeypatch.setattr(apriori, limit, value)
    found = apriori.search(bits(10), 2, 1)
    assert (found.stopped_at, found.unsafe) == (size, [])
    assert found.safe == list(combinations(range(10), size))


def test_a_given_size_replaces_the_work_limit(monkeypatch):
    monkeypatch.setattr(apriori, "MAX_WORK", 1)
    assert apriori.search(bits(10), 2, 1, max_size=5).stopped_at == 5


def test_a_k_anonymous_table_needs_no_search():
    codes = [column.repeat(3) for column in np.random.default_rng(0).integers(0, 2, (80, 50))]
    assert apriori.search(codes, 3, 1) == apriori.Search([], [tuple(range(80))], None)
