"""A made-up table with every kind of column, and its counts worked out in plain Python."""

import bisect
import csv
import datetime
import io
import random

import numpy as np

from dpparty.study.cut import Cut, Split
from dpparty.study.load import load_study
from dpparty.tables.check import check_table

STUDY = """
name = "clinic"
target = "outcome"
missing = ["?"]

[person]
one_row_each = true

[columns.age]
range = [0, 100]
splits = [18, 40, 65]

[columns.cost]
range = [0, 5000]
splits = [0.7, 100, 1234.5]

[columns.seen]
range = [2020-01-01, 2021-12-31]
splits = [2020-03-04, 2020-04-03, 2021-01-01]

[columns.ward]
values = ["None", "NA", "007", "7", "3", "Süd, \\"alt\\""]

[columns.diagnosis]
groups = { Diabetes = ["250*"], Heart = { Attack = ["410*"], Failure = ["428", "I50*"] } }
other = "Other"

[columns.outcome]
values = ["home", "stay", "moved"]
"""
PEOPLE = STUDY.replace("one_row_each = true", 'id = "patient"\nmax_rows = 2')
HEADER = ["patient", "age", "cost", "seen", "ward", "diagnosis", "outcome", "note"]
WARDS = ["None", "NA", "007", "7", "3", 'Süd, "alt"']
DIAGNOSES = {"250": 0, "250.83": 0, "410.1": 1, "428": 2, "I50.9": 3, "428.1": 4, "V27": 4}
OUTCOMES = ["home", "stay", "moved"]
DAYS = [datetime.date(2020, 3, 4), datetime.date(2020, 4, 3), datetime.date(2021, 1, 1)]


def study_from(folder, text=STUDY):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return load_study(folder / "study.toml")


def make_rows(count=120, seed=0):
    """Typed rows, with None for missing."""
    rng = random.Random(seed)

    def pick(values):
        return None if rng.random() < 0.08 else rng.choice(values)

    days = [*DAYS, datetime.date(2020, 2, 29), datetime.date(2020, 12, 31)]
    return [
        [
            f"p{rng.randrange(count // 3 + 1)}",
            pick([0, 17, 18, 39, 40, 65, 100]),
            pick([0.25, 0.7, 99.99, 100.0, 1234.25, 1234.5, 4000.0]),
            pick(days),
            pick(WARDS),
            pick(list(DIAGNOSES)),
            pick(OUTCOMES),
            "seen",
        ]
        for _ in range(count)
    ]


def codes(rows):
    """[rows that have a target, predictors and then the target]."""

    def code(value, missing, find):
        return missing if value is None else find(value)

    coded = [
        [
            code(age, 4, lambda value: bisect.bisect([18, 40, 65], value)),
            code(cost, 4, lambda value: bisect.bisect([0.7, 100, 1234.5], value)),
            code(seen, 4, lambda value: bisect.bisect(DAYS, value)),
            code(ward, 6, WARDS.index),
            code(diagnosis, 5, DIAGNOSES.get),
            OUTCOMES.index(outcome),
        ]
        for _, age, cost, seen, ward, diagnosis, outcome, _ in rows
        if outcome is not None
    ]
    return np.array(coded, int).reshape(-1, 6)


def cell_counts(coded, cut):
    counts = np.zeros((*cut.shape, 3), int)
    for *row, outcome in coded.tolist():
        cell = [
            next(at for at, node in enumerate(nodes) if node >> code & 1)
            for code, nodes in zip(row, cut.nodes, strict=True)
        ]
        counts[(*cell, outcome)] += 1
    return counts


def assert_counts(study, snapshot, coded, rounds=6, seed=0):
    """Walk a random path of splits, and compare every count on the way."""
    rng, cut = random.Random(seed), Cut.root(study)
    for _ in range(rounds):
        splits = [
            Split(j, node, children)
            for j, column in enumerate(study.columns)
            for node in cut.nodes[j]
            for children in column.splits(node)
        ]
        for split, found in zip(splits, snapshot.count_splits(cut, splits), strict=True):
            after = cut.apply(split)
            at = [after.nodes[split.column].index(child) for child in split.children]
            expected = np.moveaxis(cell_counts(coded, after), split.column, -2)[..., at, :]
            assert found.dtype == np.int64
            assert np.array_equal(found, expected.reshape(-1, len(at), 3))
        cut = cut.apply(rng.choice(splits))
    assert np.array_equal(snapshot.count(cut), cell_counts(coded, cut).reshape(-1, 3))


def assert_reads_as(study, table, rows):
    report, coded = check_table(study, table), codes(rows)
    assert report.problems.all() == []
    assert (report.rows, report.left_out["no_target"]) == (len(coded), len(rows) - len(coded))
    for j, counts in enumerate(report.counts.values()):
        assert list(counts.values()) == np.bincount(coded[:, j], minlength=len(counts)).tolist()
    assert len(report.counts) == 6


def as_text(rows):
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


def csv_text(rows, header=HEADER, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerows([header, *rows] if header else rows)
    return text.getvalue()


def write(folder, text, name="table.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def source(folder, settings, path="table.csv"):
    return write(folder, f'path = "{path}"\n{settings}', "source.toml")
