import json
import sys

import pytest

from dpparty.cli.main import main


@pytest.fixture
def dpparty(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dpparty", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_verify_says_when_the_signers_were_not_checked(dpparty, release, folder):
    first, second = (f"--fingerprint={signer.fingerprint}" for signer in release.signers)
    assert "The signers were not checked" in dpparty("verify", folder)[1]
    assert "One signer was not checked" in dpparty("verify", folder, first)[1]
    status, output, _ = dpparty("verify", folder, second, first)
    assert status == 0 and "not checked" not in output
    assert not json.loads(dpparty("verify", folder, first, "--json")[1])["signers_checked"]
    assert json.loads(dpparty("verify", folder, first, second, "--json")[1])["signers_checked"]


def test_verify_fails_on_a_stranger_and_refuses_bad_input(dpparty, folder):
    assert dpparty("verify", folder, "--fingerprint", "0" * 64)[:2] == (1, "")
    assert dpparty("verify", folder, "--fingerprint", "north")[:2] == (2, "")
    assert dpparty("verify", folder / "absent")[:2] == (2, "")


def test_report_makes_the_page_again_only_from_signed_files(dpparty, folder):
    page = (folder / "report.html").read_bytes()
    (folder / "report.html").write_text("forged")
    assert dpparty("report", folder)[0] == 0
    assert (folder / "report.html").read_bytes() == page
    with (folder / "release.csv").open("a") as file:
        file.write("\n")
    for command in ("report", "verify"):
        status, _, error = dpparty(command, folder)
        assert status == 1 and "release.csv was changed" in error


def test_evaluate_prints_the_release_beside_the_majority_class(dpparty, folder):
    rows = [f"50,Male,428,2022-02-02,{outcome}\n" for outcome in ("back", "back", "back", "well")]
    (folder / "test.csv").write_text("age,sex,diagnosis,admitted,outcome\n" + "".join(rows))
    status, output, _ = dpparty("evaluate", folder, folder / "test.csv")
    assert status == 0 and "75.0%  0.500  (always back)" in output
    result = json.loads(dpparty("evaluate", folder, folder / "test.csv", "--json")[1])
    assert (result["rows"], result["majority_accuracy"], result["auc"]) == (4, 0.75, 0.5)
