from datetime import date
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from dpparty.errors import InputError
from dpparty.privacy.noise import add_noise
from tests.releases import CLINIC, CLINIC_SPLITS, publish, select, study_from

OLD, NEW = "[40,inf)", "[2022-01-01,inf)"


@pytest.mark.parametrize(
    ("question", "labels"),
    [
        ({}, {}),
        ({"ward": "*"}, {}),
        ({"ward": ["North", "South", "None", None]}, {}),
        ({"sex": "Female"}, {"sex": ["{Female}"]}),
        ({"sex": " female", "outcome": "back"}, {"sex": ["{Female}"], "outcome": ["{back}"]}),
        ({"sex": []}, {"sex": []}),
        ({"sex": None}, {"sex": []}),
        ({"age": OLD}, {"age": [OLD]}),
        ({"age": (40, None)}, {"age": [OLD]}),
        ({"age": (0, np.int64(40))}, {"age": ["(-inf,40)"]}),
        ({"age": [(40, 65), (65, 101), "?"]}, {"age": [OLD, "(missing)"]}),
        ({"age": float("nan")}, {"age": ["(missing)"]}),
        ({"age": pd.NA}, {"age": ["(missing)"]}),
        ({"diagnosis": ("Heart", "Diabetes")}, {"diagnosis": ["{Heart}", "{Diabetes}"]}),
        ({"admitted": ("2022-01-01", None)}, {"admitted": [NEW]}),
        ({"admitted": (pd.Timestamp("2022-01-01"), date(2030, 1, 1))}, {"admitted": [NEW]}),
    ],
)
def test_a_count_is_the_sum_of_its_rows_in_the_file(release, folder, question, labels):
    table = pd.read_csv(folder / "release.csv")
    for name, allowed in labels.items():
        table = table[table[name].isin(allowed)]
    answer = release.count(**question)
    assert answer.estimate == table.noisy_count.sum()
    assert answer == release.count(question)
    assert (answer.low < answer.estimate < answer.high) == bool(len(table))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"age": (18, 40)}, r"would split a cell.*\(-inf,40\), \[40,inf\)"),
        ({"age": (41, None)}, "would split a cell"),
        ({"age": (40, 100)}, "would split a cell"),
        ({"age": 40}, "would split a cell"),
        ({"age": (40, 40)}, "is empty"),
        ({"age": ("a", None)}, "a number"),
        ({"admitted": ("03/04/2022", None)}, "a date"),
        ({"diagnosis": "250.01"}, "would split a cell"),
        ({"diagnosis": 428}, "would split a cell"),
        ({"diagnosis": "Other"}, r"would split a cell.*\['Other', None\]"),
        ({"ward": "North"}, "did not split ward"),
        ({"sex": "Femal"}, "Did you mean 'Female'"),
        ({"sx": "Female"}, "Did you mean 'sex'"),
        ({"confidence": 95}, "confidence must be"),
    ],
)
def test_a_question_that_the_release_cannot_answer_is_an_error(release, question, message):
    with pytest.raises(InputError, match=message):
        release.count(**question)


def test_a_column_may_be_called_confidence(tmp_path):
    study = study_from(CLINIC.replace("columns.sex", "columns.confidence"), tmp_path)
    release = publish(study, select(study, [(1, 0, 0)]), np.array([[1, 2], [30, 40]]))
    assert release.count({"confidence": "Male"}).estimate == 70


@pytest.mark.parametrize(("epsilon", "both"), [(Fraction(1), "false"), (Fraction(1, 5), "true")])
def test_intervals_cover_the_truth_93_to_98_percent_of_the_time(tmp_path, epsilon, both):
    study = study_from(CLINIC.replace("owners = false", f"owners = {both}"), tmp_path)
    selection = select(study, CLINIC_SPLITS, epsilon)
    release = publish(study, selection)
    one_cell = {"age": OLD, "sex": "Male", "diagnosis": "Heart", "admitted": NEW, "outcome": "back"}
    # The noise has no seed. With 5,000 trials, 93% is six standard errors below 95%.
    row_epsilon = selection.counts_epsilon / study.person.rows
    noise = add_noise(add_noise(np.zeros((5000, 6), np.int64), row_epsilon), row_epsilon)
    for counts, dropped in ((1, ()), (2, ("sex",)), (6, ("sex", "age"))):
        answer = release.count({k: v for k, v in one_cell.items() if k not in dropped})
        errors = abs(noise[:, :counts].sum(axis=1))
        assert 0.93 <= np.mean(errors <= answer.high - answer.estimate) <= 0.98
        assert np.mean(errors <= 0.7 * (answer.estimate - answer.low)) < 0.93
