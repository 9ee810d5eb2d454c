"""The measured lower bound on ε stays under the stated ε, and comes near it."""

from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import pytest

from dpparty.privacy.mechanism import TwoPartySelector
from tests.assurance.audit import EACH_PERSON, EACH_ROW, Case, LawSelector, audit, lower_bound

CASES = {
    "grid": Case("grid", EACH_ROW),
    "paper": Case("paper", EACH_ROW, gap=2),
    "grid-person": Case("grid", EACH_PERSON),
    "paper-person": Case("paper", EACH_PERSON, gap=2),
    "counts-person": Case("grid", EACH_PERSON, specializations=0, gap=0),
    "totals-person": Case("grid", EACH_PERSON, 0, 0, Fraction(100), watches_totals=True),
}
SELECTORS = {"law": LawSelector, "real": TwoPartySelector}


def quick(name, *values):
    return pytest.param(name, "law", *values, id=f"{name}-quick")


def slow(name, selector, *values):
    marks = [pytest.mark.slow, pytest.mark.timeout(1800)]
    return pytest.param(name, selector, *values, id=f"{name}-{selector}", marks=marks)


@pytest.mark.parametrize(
    ("name", "selector", "runs", "least"),
    [
        quick("grid", 700, 0.05),
        quick("counts-person", 300, 0.3),
        quick("totals-person", 300, 0.3),
        *(slow(name, "law", 10_000, 0.5) for name in list(CASES)[:4]),
        *(slow(name, "law", 4000, 0.7) for name in list(CASES)[4:]),
        *(slow(name, "real", 1000, 0.15) for name in ("grid", "paper-person")),
    ],
)
def test_epsilon(name, selector, runs, least, paillier_keys, tmp_path):
    """`least` is the share of the stated ε that the bound must reach in some view."""
    # Real draws are too slow to wait for a rare event, so their split starts less far behind.
    case = replace(CASES[name], gap=1) if selector == "real" else CASES[name]
    with ExitStack() as stack:
        stated, hits = audit(case, runs, SELECTORS[selector], paillier_keys, tmp_path, stack)
    bounds = {view: lower_bound(*counts, runs) for view, counts in hits.items()}
    shown = ", ".join(f"{view} {bound:.2f} {hits[view]}" for view, bound in bounds.items())
    print(f"\n{name}, {selector} draws, {runs:,} runs a side, stated {stated:g}: {shown}", end="")
    assert max(bounds.values()) <= stated, f"ε is above the stated {stated:g}: {shown}"
    assert max(bounds.values()) >= least * stated, f"the check has lost its power: {shown}"
    assert all(with_person > without for without, with_person in hits.values())
