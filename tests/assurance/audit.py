"""A lower bound on ε from many releases on two neighbouring pairs of tables.

An event is fixed before any run. If it has chance p without a person and q with them, then
ε ≥ ln(q/p); Clopper and Pearson's intervals turn the two frequencies into a bound.
"""

import math
import random
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np
from scipy import stats

from dpparty.protocol.request import Request
from dpparty.protocol.topdown import noisy_counts, select
from dpparty.study.cut import Cut, Split
from dpparty.study.load import load_study
from dpparty.tables.installed import install_table, open_snapshot
from tests.parties import run_both
from tests.privacy.law import exact_law

CONFIDENCE = 0.999
VIEWS = ("outsider", "leader", "follower")
EACH_ROW = "one_row_each = true\nat_both_owners = false"
EACH_PERSON = 'id = "id"\nmax_rows = 2\nat_both_owners = true'
STUDY = """
name = "audit"
target = "class"
[person]
{person}
[columns.a]
range = [0, 3]
splits = [1, 2]
missing = false
[columns.b]
values = ["0", "1"]
missing = false
[columns.class]
values = ["N", "Y"]
"""
TELLING_SPLIT = Split(0, 0b111, (0b011, 0b100))


class LawSelector:
    """Shows the shares to the other owner, and draws from the plan's exact law."""

    def __init__(self, channel, leads, keys=None):
        self.channel, self.leads = channel, leads

    def maximum(self, shares, bound):
        return (shares + self.channel.exchange(shares)).max(axis=-1) * np.uint64(self.leads)

    def draw(self, scores, bound, plan):
        joint = [(own + self.channel.exchange(own)).astype(np.int64).tolist() for own in scores]
        picks = [random.choices(range(len(each)), _law(plan, *each))[0] for each in joint]
        theirs = self.channel.exchange(np.array(picks)).tolist()
        return picks if self.leads else theirs


@lru_cache(maxsize=1 << 12)
def _law(plan, *scores):
    return [float(chance) for chance in exact_law(plan, scores)]


class Remembered:
    """A snapshot that asks its engine each question once."""

    def __init__(self, snapshot):
        self.count = cache(snapshot.count)
        self._count_splits = cache(snapshot.count_splits)

    def count_splits(self, cut, splits):
        return self._count_splits(cut, tuple(splits))


@dataclass(frozen=True)
class Case:
    """The person is alone in the cell (a = 2, Y), so that one count and one class total rise.

    Their rows raise the score of `TELLING_SPLIT` by the whole sensitivity, and no other score. That
    split starts `gap` persons behind: a draw's ratio comes near e^ε only for an unlikely winner.
    """

    score: str
    person: str
    specializations: int = 1
    gap: int = 1
    epsilon: Fraction = Fraction(2)
    watches_totals: bool = False

    def tables(self, rows, with_person):
        """The follower's rows and the leader's."""
        others = ["1,1,N"] * rows * (self.gap + 1) + ["0,0,Y"] * rows * self.gap
        others = [f"{number},{row}" for number, row in enumerate(others)]
        # A person with an ID has more rows than the study keeps, and is at both owners.
        own = (5, 5) if self.person == EACH_PERSON else (1, 0)
        return [others[at::2] + ["x,2,1,Y"] * own[at] * with_person for at in (0, 1)]


def audit(case, runs, make_selector, keys, folder, stack):
    """The stated ε; and for each view, the event's count without the person and with them."""
    (folder / "study.toml").write_text(STUDY.format(person=case.person))
    study = load_study(folder / "study.toml")
    rows = 4 if case.person == EACH_PERSON else 1
    request = Request(case.epsilon, case.score, case.specializations)
    hits = []
    for with_person in (False, True):
        snapshots = []
        for at, lines in enumerate(case.tables(rows, with_person)):
            (folder / "table.csv").write_text("\n".join(["id,a,b,class", *lines]))
            install_table(study, folder / "table.csv", copy := folder / f"{with_person}{at}")
            snapshots.append(Remembered(stack.enter_context(open_snapshot(study, copy))))
        leader, follower = run_both(
            lambda channel, leads, snapshots=snapshots: list(
                _releases(
                    study,
                    request,
                    snapshots[leads],
                    channel,
                    make_selector(channel, leads, keys),
                    runs,
                )
            )
        )
        base = 0 if case.specializations else rows * case.gap
        events = [_events(case, base + rows, *pair) for pair in zip(leader, follower, strict=True)]
        hits.append(np.sum(events, axis=0).tolist())
    stated = leader[0].selection.totals_epsilon if case.watches_totals else case.epsilon
    return float(stated), dict(zip(VIEWS, zip(*hits, strict=True), strict=True))


@dataclass
class _Part:
    """One owner's part in a release. Each number is for the person's class and cell."""

    selection: object
    count: int
    count_noise: int
    total_noise: int


def _releases(study, request, snapshot, channel, selector, runs):
    sent, total = [], snapshot.count(Cut.root(study))[0, 1]

    class Overheard:
        flush = channel.flush

        def exchange(self, totals):
            sent.append(totals)
            return channel.exchange(totals)

    for _ in range(runs):
        selection = select(study, request, snapshot, Overheard(), selector)
        count, exact = (
            noisy_counts(selection, snapshot)[-1, 1],
            snapshot.count(selection.cut)[-1, 1],
        )
        yield _Part(selection, count, count - exact, sent.pop()[1] - total)


def _events(case, true_count, *parts):
    """For each view: the telling split won, and the noisy number is as high as with the person."""
    selection = parts[0].selection
    if case.watches_totals:
        published, epsilon = selection.class_totals[1], selection.totals_row_epsilon
        noises = [part.total_noise for part in parts]
    else:
        published, epsilon = sum(part.count for part in parts), selection.counts_row_epsilon
        noises = [part.count_noise for part in parts]
    won = selection.specializations == (TELLING_SPLIT,) * case.specializations
    # Under two noises the ratio nears e^ε only in the tail, so the outsider looks further out.
    margin = round(1 / (2 * epsilon))
    seen = [published - margin, *(published - noise for noise in noises)]
    return [won and number >= true_count for number in seen]


def lower_bound(without, with_person, runs):
    miss = (1 - CONFIDENCE) / 2
    if not with_person:
        return 0.0
    at_most = stats.beta.isf(miss, without + 1, runs - without) if without < runs else 1
    at_least = stats.beta.ppf(miss, with_person, runs - with_person + 1)
    return max(math.log(at_least / at_most), 0.0)
