import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dpparty.cli.plan import commands
from dpparty.errors import InputError

ADULT = Path(__file__).parents[2] / "examples" / "adult" / "study.toml"


def plan(*arguments):
    result = CliRunner(env={"DPPARTY_HOME": None}).invoke(
        commands, list(map(str, arguments)), catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("score", ["grid", "paper"])
def test_the_parts_add_up(score):
    facts = json.loads(plan(ADULT, "--epsilon", "0.5", "--rows", 30000, "--score", score, "--json"))
    parts = [facts[f"{part}_epsilon"] for part in ("totals", "draws", "counts")]
    assert sum(parts) == pytest.approx(0.5)
    assert len(facts["round_epsilons"]) == facts["specializations"] > 3
    assert facts["error_bar_95"] == pytest.approx(4.11 / facts["counts_epsilon"], rel=0.05)


def test_it_says_when_epsilon_is_too_small_for_the_table():
    assert "too small for 1,000 rows" in plan(ADULT, "--epsilon", "0.05", "--rows", 1000)
    assert "too small" not in plan(ADULT, "--epsilon", "0.05", "--rows", 100_000)
    assert "see --rows" in plan("--study", ADULT, "--epsilon", 1)


def test_a_person_at_both_owners_doubles_the_noise(tmp_path):
    def scale(both):
        (tmp_path / "s.toml").write_text(
            f'name = "s"\ntarget = "y"\nperson = {{one_row_each = true, at_both_owners = {both}}}\n'
            "columns.x.range = [0, 9]\ncolumns.y.values = [0, 1]"
        )
        return json.loads(plan(tmp_path / "s.toml", "--epsilon", 1, "--json"))["noise_scale"]

    assert scale("true") == pytest.approx(2 * scale("false"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epsilon", 1], "study file"),
        ([ADULT, "--epsilon", "nan"], "finite"),
        ([ADULT, "--epsilon", "1e-9"], "too small to use"),
        ([ADULT, "--epsilon", 1, "--score", "best"], "grid or paper"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        plan(*arguments)
