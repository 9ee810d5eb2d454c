import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from dpparty.errors import InputError
from tests.releases import CLINIC, CLINIC_SPLITS, publish, select, study_from

RAW = """\
note,age,sex,diagnosis,admitted,ward,outcome
x,39,Female,250.01,2021-12-31,North,well
y,40,Male,428,2022-01-01,None,back
z,,Male,V57,2023-05-05,,
w,130,Female,?,2019-01-01,South,well
"""


def patients(classes, size=600):
    """Rows whose class follows from sex and age, four times in five."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"age": rng.integers(0, 90, size), "sex": rng.choice(["Female", "Male"], size)}
    )
    usual = ((rows.age >= 40).astype(int) + (rows.sex == "Male")) % len(classes)
    codes = np.where(rng.random(size) < 0.8, usual, rng.integers(len(classes), size=size))
    return pd.read_csv(io.StringIO(rows.assign(outcome=np.array(classes)[codes]).to_csv())), codes


def release_of(classes, tmp_path):
    study = study_from(CLINIC.replace('["well", "back"]', str(classes)), tmp_path)
    rows, codes = patients(classes)
    counts = np.zeros((2, 2, len(classes)), np.int64)
    np.add.at(counts, ((rows.age >= 40) * 1, (rows.sex == "Male") * 1, codes), 1)
    return publish(study, select(study, CLINIC_SPLITS[:2]), counts.reshape(4, -1)), rows


def test_the_table_is_the_csv_file(release, folder):
    pd.testing.assert_frame_equal(release.table, pd.read_csv(folder / "release.csv"))


def test_generalize_takes_rows_as_pandas_reads_them(release):
    rows = pd.read_csv(io.StringIO(RAW)).set_axis([7, 7, 3, 1])
    labels = release.generalize(rows)
    assert labels.index.equals(rows.index)
    assert labels.astype(object).fillna("none").to_numpy().tolist() == [
        ["(-inf,40)", "{Female}", "{Diabetes}", "(-inf,2022-01-01)", "*", "{well}"],
        ["[40,inf)", "{Male}", "{Heart}", "[2022-01-01,inf)", "*", "{back}"],
        ["(missing)", "{Male}", "{Other}|(missing)", "[2022-01-01,inf)", "*", "none"],
        ["[40,inf)", "{Female}", "{Other}|(missing)", "(-inf,2022-01-01)", "*", "{well}"],
    ]
    assert len(labels.merge(release.table)) == 3
    without = release.generalize(rows.drop(columns=["outcome", "ward"]))
    pd.testing.assert_frame_equal(without, labels.drop(columns="outcome"))
    assert release.generalize(rows[:0]).shape == (0, 6)


def test_an_unlisted_value_or_absent_column_is_an_error(release):
    rows = pd.read_csv(io.StringIO(RAW))
    with pytest.raises(InputError, match="Unknown"):
        release.generalize(rows.assign(sex="Unknown"))
    with pytest.raises(InputError, match="age"):
        release.classifier().predict(rows.drop(columns="age"))


def test_a_model_trained_on_the_release_predicts_generalized_rows(tmp_path):
    release, rows = release_of(["well", "back", "dead"], tmp_path)
    X, y, weight = release.training_set()
    assert weight.min() >= 0 and weight.sum() == len(rows)
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    model.fit(X, y, logisticregression__sample_weight=weight)
    test = release.generalize(rows)
    assert model.score(test.drop(columns="outcome"), test.outcome) > 0.8


@pytest.mark.parametrize(
    "classes", [["well", "back"], ["1", "0"], ["True", "False"], ["c", "a", "b"], ["10", "9", "-1"]]
)
def test_the_classifier_and_evaluate_agree_with_scikit_learn(tmp_path, classes):
    release, rows = release_of(classes, tmp_path)
    model, result = release.classifier(), release.evaluate(rows)
    X, y = rows[["age", "sex"]], rows.outcome
    area = "roc_auc" if len(classes) == 2 else "roc_auc_ovr"
    assert result.accuracy > 0.8 and result.rows == len(rows)
    assert result.accuracy == metrics.get_scorer("accuracy")(model, X, y) == model.score(X, y)
    assert result.auc == pytest.approx(metrics.get_scorer(area)(model, X, y))
    assert result.majority_accuracy == y.value_counts(normalize=True).max()
    assert metrics.get_scorer("neg_log_loss")(model, X, y) > -0.6
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()


def test_scikit_learns_inspection_works(tmp_path):
    release, rows = release_of(["well", "back"], tmp_path)
    X = rows[["age", "sex"]].assign(unused=np.arange(len(rows)))
    found = permutation_importance(release.classifier(), X, rows.outcome, n_repeats=1)
    assert (found.importances_mean > 0.1).tolist() == [True, True, False]


def test_evaluate_leaves_out_rows_without_a_target(release):
    rows = pd.read_csv(io.StringIO(RAW))
    assert release.evaluate(rows).rows == 3
    assert release.evaluate(rows[:1]).auc is None
    with pytest.raises(InputError, match="nothing to score"):
        release.evaluate(rows[2:3])


def test_a_release_with_no_split_predicts_its_larger_class(clinic):
    release = publish(clinic, select(clinic, []), np.array([[10, 90]]))
    rows = pd.read_csv(io.StringIO(RAW))
    assert release.classifier().predict(rows).tolist() == ["back"] * 4
    assert set(release.generalize(rows).age) == {"*"}
    assert release.evaluate(rows).auc == 0.5


def test_predicting_needs_no_scikit_learn(folder):
    (folder / "rows.csv").write_text(RAW)
    code = (
        "import sys; sys.modules['sklearn'] = None; from dpparty.release.analyst import Release;"
        "assert len(Release.load('.').classifier().predict('rows.csv')) == 4"
    )
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)


def test_a_row_of_nothing_keeps_its_place(clinic):
    release = publish(clinic, select(clinic, [(0, 0, -1)]))
    labels = release.generalize(pd.DataFrame({"age": [None, 30, None]}))
    assert labels.age.tolist() == ["(missing)", "(-inf,inf)", "(missing)"]


def test_a_target_of_intervals(tmp_path):
    text = CLINIC.replace('values = ["well", "back"]', "range = [0, 99]\nsplits = [5, 10]")
    study = study_from(text, tmp_path)
    release = publish(study, select(study, [(1, 0, 0)]), np.array([[90, 5, 5], [1, 2, 97]]))
    rows = pd.DataFrame({"sex": ["Female", "Male"], "outcome": [4.5, 10]})
    assert release.count(outcome=(5, None), sex="Male").estimate == 99
    assert release.classifier().predict(rows).tolist() == ["(-inf,5)", "[10,inf)"]
    assert release.evaluate(rows).accuracy == 1
    assert pickle.loads(pickle.dumps(release.classifier())).evaluate(rows).auc == 1
