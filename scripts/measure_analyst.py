"""Measure the coverage of `count`'s intervals and the classifier's calibration.

    python scripts/measure_analyst.py STUDY TEST TABLE... [--releases 200]

Each release runs the package's loop and noise on the TABLEs in the clear (plain_model.py) and
goes through the signed files. Questions are random sets of labels in random columns.
"""

import argparse
from fractions import Fraction
from pathlib import Path

import numpy as np
from plain_model import ArraySnapshot, plain_release

from dpparty.crypto import signing
from dpparty.protocol.request import Request
from dpparty.release.analyst import Release
from dpparty.release.contents import assemble
from dpparty.release.files import add_signatures
from dpparty.release.names import MANIFEST
from dpparty.service.identity import make_root
from dpparty.study.load import load_study
from dpparty.tables.rows import encode_rows

QUESTIONS = 20
OWNERS = [make_root(name) for name in ("a", "b")]


def make_release(study, epsilon, snapshot, rng):
    request = Request(Fraction(epsilon))
    selection, counts, _ = plain_release(study, request, snapshot, rng)
    files = assemble(study, request, selection, counts, "trial", [pem for _, pem in OWNERS], True)
    signatures = {signing.fingerprint(c): signing.sign(key, files[MANIFEST]) for key, c in OWNERS}
    return Release.from_files(add_signatures(files, signatures))


def covered(release, snapshot, rng):
    table = release.table.assign(truth=snapshot.count(release.selection.cut).ravel())
    labels = {name: table[name].unique() for name in table.columns[:-3]}
    for _ in range(QUESTIONS):
        breadth = rng.random()
        question = {
            name: rng.choice(known, rng.integers(1, len(known)), replace=False).tolist()
            for name, known in labels.items()
            if len(known) > 1 and rng.random() < breadth
        }
        truth = table.truth[table.isin(question)[list(question)].all(axis=1)].sum()
        answer = release.count(question)
        yield answer.low <= truth <= answer.high


def calibration_error(release, test):
    """The mean gap between predicted and true class shares, in ten bins of prediction."""
    truth = test.count(release.selection.cut)
    predicted = release.classifier().cell_probabilities
    gaps = predicted * truth.sum(axis=1, keepdims=True) - truth
    bins = (10 * predicted).astype(int) + 11 * np.arange(truth.shape[1])
    return abs(np.bincount(bins.ravel(), gaps.ravel())).sum() / (truth.sum() * truth.shape[1])


def snapshot_of(study, tables):
    parts = [encode_rows(study, table, need_target=True) for table in tables]
    codes, target = (np.concatenate([vars(p)[key] for p in parts]) for key in ("codes", "target"))
    return ArraySnapshot(study, codes[target >= 0], target[target >= 0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--releases", type=int, default=200, help="for each ε")
    arguments = parser.parse_args()
    study, rng = load_study(arguments.study), np.random.default_rng(0)
    snapshot, test = snapshot_of(study, arguments.tables), snapshot_of(study, [arguments.test])

    for epsilon in ("0.1", "0.5", "1", "5"):
        releases = [make_release(study, epsilon, snapshot, rng) for _ in range(arguments.releases)]
        hits = [hit for release in releases for hit in covered(release, snapshot, rng)]
        error = np.mean([calibration_error(release, test) for release in releases])
        print(
            f"ε = {epsilon}: {np.mean(hits):.1%} of {len(hits):,} intervals hold the truth; "
            f"calibration error {error:.3f}"
        )


if __name__ == "__main__":
    main()
