import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from dpparty.errors import InputError
from dpparty.toolbox import MinimaxFilter, apply_filter, fit_filter, tradeoff
from dpparty.toolbox.minimax import Game

FEATURES = list("abcde")


@pytest.fixture
def table():
    """`a` shows the task well but the secret too; only a − b is free of it."""
    random = np.random.default_rng(0)
    task, secret = random.integers(0, 2, (2, 900))
    frame = pd.DataFrame(random.normal(size=(900, 5)), columns=FEATURES)
    frame["a"] += 6 * task + 6 * secret
    frame["b"] += 6 * secret
    return frame.assign(task=np.where(task, "yes", "no"), secret=secret)


def test_the_gradient_is_the_objective_s(table):
    features = table[FEATURES].to_numpy() / 4
    game = Game(features, pd.factorize(table.task)[0], table.secret.to_numpy(), 2)
    point, direction = np.random.default_rng(1).normal(size=(2, 10))
    above, below = (game.value_and_gradient(point + h * direction)[0] for h in (0.01, -0.01))
    slope = game.value_and_gradient(point)[1] @ direction
    assert slope == pytest.approx((above - below) / 0.02, rel=0.02)


def test_in_a_pipeline_it_keeps_the_task_and_hides_the_secret(table):
    pipeline = make_pipeline(MinimaxFilter(), LogisticRegression())
    private = {"minimaxfilter__private": table.secret}
    assert cross_val_score(pipeline, table[FEATURES], table.task, params=private).mean() > 0.95
    model = clone(MinimaxFilter()).set_output(transform="pandas")
    output = model.fit_transform(table[FEATURES], table.task, private=table.secret)
    assert list(output) == ["filtered_1"]
    assert cross_val_score(LogisticRegression(), output, table.secret).mean() < 0.56


def test_watch_keeps_the_exercise_and_hides_the_subject(shared_data):
    path = shared_data / "watch" / "features.csv"
    output = apply_filter(
        fit_filter(path, "exercise", "subject", split="split"), path, epsilon=None
    )
    labels = pd.read_csv(path)
    train = labels.split == "train"
    exercise, subject = (
        LogisticRegression().fit(output[train], y[train]).score(output[~train], y[~train])
        for y in (labels.exercise, labels.subject)
    )
    assert exercise >= 0.9 and subject <= 0.15


def test_a_saved_filter_gives_the_same_features_alone(table, tmp_path):
    model = fit_filter(table, "task", "secret", dimensions=2, out=tmp_path / "model")
    apply_filter(tmp_path / "model", table.iloc[:, ::-1], epsilon=None, out=tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["filtered_1", "filtered_2"]
    assert written.to_numpy() == pytest.approx(model.transform(table[FEATURES]))


@pytest.mark.parametrize(("noise", "width"), [("after", 2), ("before", 5)])
def test_the_noise_is_as_large_as_epsilon_says(table, noise, width):
    model = fit_filter(table, "task", "secret", dimensions=2)
    centre = pd.DataFrame([model.mean_] * 20_000, columns=FEATURES)
    output = apply_filter(model, centre, epsilon=4, noise=noise)["filtered_1"]
    gain = np.linalg.norm(model.projection_[:, 0]) if noise == "before" else 1
    # Each coordinate of the noise has variance (d + 1)(2/ε)²; rows are scaled back by √d.
    assert output.std() == pytest.approx(gain * np.sqrt(width * (width + 1)) / 2, rel=0.05)
    assert model.epsilon is None


@pytest.mark.parametrize("noise", ["after", "before"])
def test_an_outlier_moves_the_output_no_further_than_the_bound(table, noise):
    model = fit_filter(table, "task", "secret")
    outliers = table.assign(a=1e50)
    output = apply_filter(model, outliers, epsilon=10**6, noise=noise)
    reach = np.sqrt(5) * np.linalg.norm(model.projection_) if noise == "before" else 1
    assert 0 < output.abs().max(axis=None) < 1.001 * reach


def test_test_rows_do_not_shape_the_filter(table):
    table["part"] = ["Train", "train", "TEST"] * 300
    model = fit_filter(table, "task", "secret", split="part")
    assert model.mean_ == pytest.approx(table[table.part != "TEST"][FEATURES].mean().to_numpy())


def test_a_label_s_spelling_makes_no_new_class(table):
    typed = table.assign(task=table.task.mask(table.index % 2 == 0, table.task.str.upper() + "."))
    typed = typed.rename(columns={"secret": "Secret "})
    clean, messy = (fit_filter(rows, "task", "secret").projection_ for rows in (table, typed))
    assert np.array_equal(clean, messy)


def test_a_large_table_is_sampled_even_if_that_loses_a_class(table, monkeypatch):
    monkeypatch.setattr("dpparty.toolbox.transformer.MAX_FITTED_ROWS", 300)
    table.loc[:9, "secret"] = range(2, 12)
    output = apply_filter(fit_filter(table, "task", "secret"), table, epsilon=None)
    assert LogisticRegression().fit(output, table.task).score(output, table.task) > 0.9


def test_the_tradeoff_beside_pca(table, tmp_path):
    scores = tradeoff(table, "task", "secret", epsilons=[0.01, 1000], plot=tmp_path / "plot.svg")
    clear = scores[scores.noise.isna()].set_index("method")
    assert clear.private["minimax"] < 0.6 < 0.9 < clear.private["pca"]
    minimax = scores[scores.method == "minimax"].groupby("epsilon").task
    assert minimax.max()[0.01] < 0.7 < 0.9 < minimax.min()[1000]
    assert clear.private_nonlinear["unfiltered"] > 0.95
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_a_damaged_or_newer_filter_is_refused(table, tmp_path):
    path = tmp_path / "model"
    fit_filter(table, "task", "secret", out=path)
    good = json.loads(path.read_text())
    for content, cause in [
        (good | {"format_version": 2}, "newer"),
        (good | {"scale": [0] * 5}, "damaged"),
        (good | {"mean": [float("nan")] * 5}, "damaged"),
        (good | {"projection": [[1]]}, "damaged"),
        ([], "damaged"),
    ]:
        path.write_text(json.dumps(content))
        with pytest.raises(InputError, match=cause):
            apply_filter(path, table, epsilon=1)


def test_bad_input_is_named(table):
    for changed, arguments, cause in [
        (table, {"columns": ["a", "secret"]}, "twice"),
        (table, {"dimensions": 5}, "fewer than the features"),
        (table, {"privacy_weight": -1}, "weight"),
        (table.assign(part="dev"), {"split": "part"}, "'train' and 'test'"),
        (table.assign(task="same"), {}, "1 distinct"),
        (table.assign(secret=range(900)), {}, "900 distinct"),
        (table.assign(a=table.a.shift()), {}, "data row 1, 'a' is empty"),
        (table.assign(secret=table.secret.shift()), {}, "data row 1, 'secret' is empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit_filter(changed, "task", "secret", **arguments)
    model = fit_filter(table, "task", "secret")
    for arguments in ({"epsilon": 0}, {"epsilon": 1, "bound": "x"}, {"epsilon": 1, "noise": "x"}):
        with pytest.raises(InputError, match="must"):
            apply_filter(model, table, **arguments)
