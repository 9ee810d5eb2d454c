"""`simulate` and `demo`, with their own node processes."""

import json
import subprocess
import sys

import psutil
import pytest

import dpparty
from tests.cluster import ROWS, until, write_clinic
from tests.launcher import Command


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder of the commands that the test starts."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def simulate(folder, table_b="table.csv", epsilon=1):
    write_clinic(folder)
    arguments = ["simulate", "study.toml", "table.csv", table_b, "--epsilon", epsilon]
    return Command(folder, [*arguments, "--out", "out", "--json"])


def test_the_demo(tmp_path, scratch):
    result = Command(tmp_path, ["demo", "--out", "out", "--json"]).wait(0)
    figures = result.json
    assert figures["simulated"]
    assert figures["evaluation"]["auc"] > 0.75
    assert figures["bytes"] > 1e6 and figures["round_trips"] > 10 and figures["seconds"] > 0
    assert all(20e6 < peak < 500e6 for peak in figures["peak_memory_bytes"])
    assert "running 1/" in result.stderr
    assert dpparty.Release.load(tmp_path / "out").id == figures["id"]
    assert not any(scratch.iterdir())

    assert "never overwritten" in Command(tmp_path, ["demo", "--out", "out"]).wait(2).error


def test_a_script_with_no_main_guard_and_data_frames(tmp_path):
    write_clinic(tmp_path)
    (tmp_path / "script.py").write_text(
        "import dpparty, pandas\n"
        "rows = pandas.read_csv('table.csv')\n"
        "release = dpparty.simulate('study.toml', rows, rows[:0], epsilon=50, score='paper')\n"
        "print(release.table['noisy_count'].sum())\n"
    )
    script = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (script.returncode, script.stderr) == (0, b"")
    assert abs(json.loads(script.stdout) - ROWS) < 10  # a table with no rows is valid


def test_a_bad_table_is_named_and_leaves_nothing(tmp_path, scratch):
    (tmp_path / "bad.csv").write_text("age,sex,outcome\n30,Female,ill\n40,Femal,ill\n")
    result = simulate(tmp_path, "bad.csv").wait(2)
    assert all(fact in result.error for fact in ("owner-b", "bad.csv", "line 3", "Femal"))
    assert "release" not in result.stderr.split("error:")[0]  # no node was asked anything
    assert not (tmp_path / "out").exists()
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("epsilon", ["0", "-1", "nan", "1e-9"])
def test_an_epsilon_that_cannot_be_used(tmp_path, epsilon):
    assert "ε" in simulate(tmp_path, epsilon=epsilon).wait(2).error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("moment", ["*", pytest.param("*/*/node.lock", marks=pytest.mark.slow)])
def test_the_nodes_and_their_tables_do_not_outlive_a_killed_parent(tmp_path, scratch, moment):
    command = simulate(tmp_path)
    parent = psutil.Process(command.pid)
    nodes = until(
        lambda: any(scratch.glob(moment)) and len(found := parent.children()) == 2 and found
    )
    command.kill()

    def is_gone(node):
        try:
            return node.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(is_gone, nodes)))
    assert not any(scratch.iterdir())
