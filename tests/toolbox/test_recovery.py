import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpparty.errors import InputError
from dpparty.toolbox import audit


def low_rank(rows=300, columns=12, rank=2, sigma=1.0):
    random = np.random.default_rng(0)
    signal = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    original = pd.DataFrame(signal + 100).add_prefix("x")
    return original + random.normal(0, sigma, original.shape), original


@pytest.mark.parametrize("sigma", [1.0, None])
def test_rank_3_loses_most_of_its_noise(sigma):
    noisy, original = low_rank(5000, 40, 3)
    result = audit(noisy, sigma, original=original)
    removed = 1 - np.square(result.recovered - original).mean(axis=None) / np.square(
        noisy - original
    ).mean(axis=None)
    assert removed > 0.9 and not result.little_recoverable
    assert result.noise_removed["spectral"] == pytest.approx(removed)
    assert result.expected_noise_removed == pytest.approx(removed, abs=0.01)
    assert result.sigma["x0"] == pytest.approx(1, rel=0.01)
    assert result.recovered.equals(audit(noisy, sigma).recovered)  # the original only scores


@settings(max_examples=60)
@given(st.integers(1, 30), st.booleans(), st.sampled_from([1.0, None]), st.integers(0, 2**32))
def test_independent_columns_are_not_made_worse(columns, equal, sigma, seed):
    random = np.random.default_rng(seed)
    spreads = 10 ** random.uniform(-1, 1, None if equal else columns)
    original = pd.DataFrame(random.normal(0, spreads, (1000, columns))).add_prefix("x")
    result = audit(original + random.normal(size=original.shape), sigma, original=original)
    assert result.little_recoverable and result.rmse["spectral"] <= result.rmse["noisy"]


@pytest.mark.parametrize("sigma", [1.0, None])
def test_few_rows_and_long_tails_do_not_pass_for_structure(sigma):
    random = np.random.default_rng(0)
    original = pd.DataFrame(random.lognormal(size=(30, 25))).add_prefix("x")
    original.iloc[0, :5] = 100
    noisy = original + random.normal(size=original.shape)
    assert audit(noisy, sigma).recovered.equals(noisy)


def test_an_unrelated_column_survives_an_estimated_sigma():
    noisy, _ = low_rank()
    noisy["flag"] = np.random.default_rng(1).integers(0, 2, len(noisy))
    assert audit(noisy).recovered["flag"].tolist() == noisy["flag"].tolist()


def test_each_column_may_have_its_own_sigma():
    noisy, _ = low_rank()
    units = pd.Series(10.0 ** np.arange(12), noisy.columns)
    scaled = audit(noisy * units, units.to_dict()).recovered / units
    assert scaled.to_numpy() == pytest.approx(audit(noisy, 1).recovered.to_numpy())


def test_the_output_keeps_rows_with_gaps_and_keeps_text_as_text(tmp_path):
    noisy, original = low_rank()
    noisy.loc[3, "x1"] = None
    noisy["=note"] = ["=1+1", "@x", "-2+3", "+a", "-5", "a=b"] + ["ok"] * 294
    result = audit(noisy, 1, original=original, out=tmp_path / "o.csv", plot=tmp_path / "p.png")
    assert result.rows_with_gaps == 1 and (tmp_path / "p.png").read_bytes()[1:4] == b"PNG"
    rows = list(csv.reader((tmp_path / "o.csv").read_text().splitlines()))
    assert [row[-1] for row in rows[:7]] == ["'=note", "'=1+1", "'@x", "'-2+3", "'+a", "-5", "a=b"]
    assert len(rows) == 301 and rows[4][:2] == [repr(float(noisy.loc[3, "x0"])), ""]


def test_no_output_lands_on_an_input(tmp_path):
    low_rank()[0].to_csv(tmp_path / "noisy.csv", index=False)
    (tmp_path / "source.toml").write_text("path = 'noisy.csv'")
    before = (tmp_path / "noisy.csv").read_bytes()
    for table, out in [("noisy.csv",) * 2, ("source.toml",) * 2, ("source.toml", "noisy.csv")]:
        with pytest.raises(InputError, match="overwrite"):
            audit(tmp_path / table, out=tmp_path / out)
    assert (tmp_path / "noisy.csv").read_bytes() == before


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*out\.csv"):
        audit(low_rank()[0], out=tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_input_is_named():
    noisy, original = low_rank()
    stray = noisy.astype({"x2": object})
    stray.loc[4, "x2"] = "n/a"
    for table, arguments, cause in [
        (stray, {}, "data row 5, 'x2' is 'n/a'"),
        (noisy.head(5), {}, "needs 20 rows"),
        (noisy, {"sigma": -1}, "σ"),
        (noisy, {"sigma": float("nan")}, "σ"),
        (noisy, {"noise": "pink"}, "gaussian"),
        (noisy, {"original": original.head(9)}, "9 rows"),
        (noisy, {"original": original.drop(columns="x3")}, "original.*'x3'"),
        (noisy, {"original": noisy}, "same numbers"),
        (noisy, {"plot": "plot.gif"}, "must end in"),
        (pd.DataFrame({"a": ["x"] * 30}), {}, "no columns of numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            audit(table, **arguments)
