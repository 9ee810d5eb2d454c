import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dpparty.cli.main import main

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["PIL", "matplotlib", "pydicom", "scipy", "skimage", "sklearn"]))
from dpparty.cli.main import main
main()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    task, who = random.integers(0, 2, (2, 200))
    clean = pd.DataFrame(np.outer(task, [3, 2, 4, 1]) + np.outer(who, [1, 3, 0, 2])).add_prefix("x")
    clean.to_csv("clean.csv", index=False)
    noisy = clean + random.normal(0, 0.5, clean.shape)
    noisy.to_csv("noisy.csv", index=False)
    noisy.assign(task=task, who=who).to_csv("labelled.csv", index=False)
    Image.linear_gradient("L").save("in.png")
    (tmp_path / "people.csv").write_text("sex,town\nF,Ayr\nF,Ayr\nM,Ayr\nM,Ayr\nM,\x1b[2JEly\n")

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["dpparty", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, error = capsys.readouterr()
        assert stop.value.code == status, error
        return error if status else json.loads(out) if "--json" in command else out

    return run


def test_scan(run):
    result = run("scan people.csv --k 2 --json")
    assert [found["columns"] for found in result["unsafe"]] == [["town"]]
    assert result["safe"] == [{"columns": ["sex"]}]
    assert r"\x1b[2JEly (1)" in run("scan people.csv --k 2")
    assert "stopped at sets of size 1" in run("scan labelled.csv --k 50 --max-size 1")


def test_audit(run):
    result = run("audit noisy.csv --sigma 0.5 --original clean.csv --out back.csv --json")
    assert result["noise_removed"]["spectral"] == pytest.approx(0.5, abs=0.1)
    assert pd.read_csv("back.csv").shape == (200, 4)
    assert "(estimated)" in run("audit noisy.csv --original clean.csv")
    assert "Little can be recovered" in run("audit noisy.csv --columns x0 --plot none.png")
    assert run("audit noisy.csv --sigma x0=1,x1=2 --json")["sigma"] == {"x0": 1, "x1": 2}
    assert "--sigma must be" in run("audit noisy.csv --sigma much", 2)


def test_filter(run):
    labels = "labelled.csv --task task --private who"
    assert "does not protect them" in run(f"filter fit {labels} --out model.json")
    apply = "filter apply model.json noisy.csv --out out.csv"
    assert "either" in run(apply, 2) and "either" in run(f"{apply} --epsilon 1 --no-noise", 2)
    assert "no guarantee" in run(f"{apply} --no-noise")
    assert "fitted on" in run(f"{apply} --epsilon 1")
    assert run(f"{apply} --epsilon 1/2 --json")["epsilon"] == 0.5
    assert pd.read_csv("out.csv").shape == (200, 1)
    assert "overwrite" in run("filter apply model.json noisy.csv --no-noise --out model.json", 2)
    assert "who, nonlinear" in run(f"filter tradeoff {labels} --epsilons 5")


def test_perturb(run):
    result = run("perturb in.png --out out.png --json")
    assert result["method"] == "project-edge" and result["privacy_level"] > 0 < result["rmse"]
    assert "no formal guarantee" in run("perturb in.png --out out.dcm --method erosion")
    assert "Choose from" in run("perturb in.png --out out.png --method blur", 2)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("scan people.csv --k 2", 0),
        ("audit noisy.csv", 1),
        ("filter apply model.json noisy.csv --no-noise --out out.csv", 1),
        ("perturb in.png --out out.png", 1),
    ],
)
def test_without_the_extra_only_scan_runs(run, command, status):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_EXTRA, *command.split()], capture_output=True, text=True
    )
    assert done.returncode == status and "Traceback" not in done.stderr
    assert ("pip install '.[toolbox]'" in done.stderr) == bool(status)
