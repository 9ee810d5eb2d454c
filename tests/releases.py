"""Signed releases with chosen cuts and counts, made without running the protocol."""

from fractions import Fraction
from functools import cache

import numpy as np

from dpparty.crypto import signing
from dpparty.protocol.request import Request
from dpparty.protocol.selection import Selection, Step
from dpparty.release.analyst import Release
from dpparty.release.contents import assemble
from dpparty.release.files import add_signatures
from dpparty.release.names import MANIFEST
from dpparty.service.identity import make_root
from dpparty.study.cut import Cut, Split
from dpparty.study.load import load_study

CLINIC = """
name = "clinic"
target = "outcome"
missing = ["?"]

[person]
one_row_each = true
at_both_owners = false

[columns.age]
range = [0, 100]
splits = [18, 40, 65]

[columns.sex]
values = ["Female", "Male"]
missing = false

[columns.diagnosis]
groups = { Diabetes = ["250*"], Heart = ["410*", "428"] }
other = "Other"

[columns.admitted]
range = [2020-01-01, 2023-12-31]
splits = [2022-01-01]
missing = false

[columns.ward]
values = ["North", "South", "None"]

[columns.outcome]
values = ["well", "back"]
"""
CLINIC_SPLITS = [(0, 0, 1), (1, 0, 0), (0, 1, 1), (2, 0, 0), (3, 0, 0)]
"""age at 40, sex, age's missing on its own, diagnosis, admitted: 36 cells."""


@cache
def owner(name):
    """(key, certificate)"""
    return make_root(name)


def study_from(text, folder):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return load_study(folder / "study.toml")


def select(study, choices, epsilon=Fraction(1)):
    """The selection that applies each (column, index of a node, index of its split) in turn."""
    cut, steps = Cut.root(study), []
    for column, node, choice in choices:
        parent = cut.nodes[column][node]
        split = Split(column, parent, study.columns[column].splits(parent)[choice])
        cut = cut.apply(split)
        steps.append(Step("specialization", epsilon * 29 / 50 / len(choices), 10, (split,)))
    counts_epsilon = epsilon * 49 / 50 - sum(step.epsilon for step in steps)
    totals = (0,) * study.target.size
    return Selection(cut, tuple(steps), totals, epsilon / 50, counts_epsilon, study.person.rows)


def sign(files, names=("north", "south")):
    keys = map(owner, names)
    signatures = {signing.fingerprint(pem): signing.sign(key, files[MANIFEST]) for key, pem in keys}
    return add_signatures(files, signatures)


def publish(study, selection, noisy=None, release_id="r1", names=("north", "south")):
    if noisy is None:
        shape = selection.cut.cells, study.target.size
        noisy = np.random.default_rng(0).integers(-10, 200, shape)
    parts = (selection.totals_epsilon, selection.counts_epsilon)
    request = Request(sum(parts) + sum(step.epsilon for step in selection.steps))
    certificates = [owner(name)[1] for name in names]
    files = assemble(study, request, selection, noisy, release_id, certificates, False)
    return Release.from_files(sign(files, names))
