import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np

from dpparty.protocol.request import Request
from dpparty.study.load import load_study
from scripts.plain_model import encoded_snapshot, plain_scores

ADULT = Path(__file__).parents[2] / "examples" / "adult"


def test_the_defaults_stay_accurate_and_cheap_on_adult(shared_data):
    study = load_study(ADULT / "study.toml")
    tables = runpy.run_path(ADULT / "deal.py")["read"](shared_data / "adult")
    assert [len(table) for table in tables] == [30_162, 15_060]
    train, test = (encoded_snapshot(study, table) for table in tables)
    runs = [plain_scores(study, Request(Fraction(1)), train, test) for _ in range(7)]
    accuracy, auc = np.median([run[:2] for run in runs], axis=0)
    assert accuracy > 0.839  # single runs have mean 0.845 and deviation 0.002
    assert auc > 0.875
    assert np.median([run[3].comparisons + 50 * run[3].candidates for run in runs]) < 450_000
