"""Small studies and tables, and the scores written straight from their definitions."""

import itertools
from fractions import Fraction

import numpy as np

from dpparty.protocol.budget import Budget
from dpparty.protocol.draws import Draws
from dpparty.protocol.grid import GridScore
from dpparty.protocol.paper import PaperScore
from dpparty.study.columns import CategoricalColumn, NumericColumn
from dpparty.study.model import Person, Study
from scripts.plain_model import ArraySnapshot, PlainSelector

BUDGET = Budget((Fraction(1),) * 4, Fraction(1))


def listed(name, values, **keys):
    exact = tuple((value, code) for code, value in enumerate(values))
    return CategoricalColumn(name=name, names=tuple(values), exact=exact, **keys)


def study_of(*columns, classes="NY", **person):
    target = listed("class", classes, has_missing=False)
    person = Person(**{"at_both_owners": False} | person)
    return Study(name="small", columns=columns, target=target, person=person)


def mixed_study(classes="NY", **person):
    """A number, a hierarchy and a flat list, with and without missing."""
    return study_of(
        NumericColumn(name="number", low=0, high=4, points=(1, 2, 3)),
        listed("tree", "abcd", groups=(("*", 0, 4), ("ab", 0, 2)), has_missing=False),
        listed("flat", "xyz", has_missing=False),
        classes=classes,
        **person,
    )


def all_rows(study):
    """Every possible row: its codes, then its class."""
    return list(itertools.product(*(range(c.size) for c in (*study.columns, study.target))))


def random_rows(study, count, seed):
    possible = all_rows(study)
    return [possible[at] for at in np.random.default_rng(seed).integers(len(possible), size=count)]


def snapshot_of(study, rows):
    table = np.array(rows, np.int64).reshape(-1, len(study.columns) + 1)
    return ArraySnapshot(study, table[:, :-1], table[:, -1])


def scorer(score, study, rows, selector=None, cap=1000, weights=None):
    draws = Draws(selector or PlainSelector(np.random.default_rng(0)), 1)
    if score == "paper":
        return PaperScore(study, snapshot_of(study, rows), draws, BUDGET, cap)
    return GridScore(study, snapshot_of(study, rows), draws, BUDGET, cap, weights)


def joint(*scores):
    """The values that the owners' shares stand for."""
    return sum(each.shares for each in scores).astype(np.int64).tolist()


def joint_counts(study, tables, cap, holds):
    """The class counts of the rows that `holds`, each owner's saturated before they are added."""
    return [
        sum(min(sum(holds(row) and row[-1] == k for row in rows), cap) for rows in tables)
        for k in range(study.target.size)
    ]


def paper_score(study, tables, split, cap):
    return sum(
        max(joint_counts(study, tables, cap, lambda row, c=child: c >> row[split.column] & 1))
        for child in split.children
    )


def grid_worth(study, tables, cut, cap, weights):
    worth = 0
    for cell in itertools.product(*cut.nodes):
        counts = joint_counts(
            study,
            tables,
            cap,
            lambda row, cell=cell: all(node >> row[j] & 1 for j, node in enumerate(cell)),
        )
        worth += max(weights) * max(counts) + max(np.multiply(weights, counts))
    return worth
