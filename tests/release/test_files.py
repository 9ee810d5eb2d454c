import csv
import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from dpparty.errors import InputError
from dpparty.protocol.request import Request
from dpparty.release.analyst import Release
from dpparty.release.files import check_destination
from dpparty.release.names import SAVED_ID
from dpparty.release.report import render_report
from dpparty.study.model import Study
from scripts.plain_model import ArraySnapshot, plain_release
from tests.releases import CLINIC_SPLITS, publish, select

FOLDER = ["labels.csv", "release.csv", "release.json", "report.html", "signatures.json"]


@pytest.fixture(scope="module")
def other(clinic):
    return publish(clinic, select(clinic, []), release_id="r2")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rows(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


def test_a_folder_reads_back_as_it_was_written(release, folder):
    loaded = Release.load(str(folder))
    assert sorted(contents(folder)) == FOLDER
    assert (loaded.study, loaded.selection) == (release.study, release.selection)
    assert (loaded.noisy == release.noisy).all() and (loaded.estimate == release.estimate).all()


def test_both_owners_reach_the_same_bytes(clinic, release):
    theirs = publish(clinic, release.selection, release.noisy, names=("south", "north"))
    assert theirs.files == release.files


def test_the_manifest_states_the_budget_and_the_noise(clinic):
    manifest = json.loads(
        publish(clinic, select(clinic, CLINIC_SPLITS, Fraction(1, 10))).files["release.json"]
    )
    assert manifest["epsilon"] == 0.1
    assert sum(step["epsilon"] for step in manifest["steps"]) == pytest.approx(0.1)
    assert (manifest["noise"]["scale"], manifest["noise"]["error_bar_95"]) == (25, 103)
    assert manifest["cut"]["age"] == ["(-inf,40)", "[40,inf)", "(missing)"]


def test_a_fraction_is_never_published_as_a_smaller_number(clinic):
    text = publish(clinic, select(clinic, [], Fraction(1, 3))).files["release.json"]
    assert json.loads(text, parse_float=Fraction)["epsilon"] >= Fraction(1, 3)


def test_a_draw_with_one_candidate_costs_nothing(clinic):
    selection = select(clinic, CLINIC_SPLITS[:1])
    free = replace(selection.steps[0], epsilon=Fraction(0), candidates=1)
    release = publish(clinic, replace(selection, steps=(free,)))
    assert "Choosing the groups <b>0.0%" in render_report(release)


@pytest.mark.parametrize("score", ["grid", "paper"])
@pytest.mark.parametrize("rounds", [None, 0, 30])
@pytest.mark.parametrize("epsilon", [Fraction(1, 30), Fraction(10**6)])
def test_whatever_the_loop_selects_can_be_read_and_shown(clinic, score, rounds, epsilon):
    """The owners have paid by then, so no check on loading may refuse it."""
    study = Study(
        name="two", columns=clinic.columns[:2], target=clinic.target, person=clinic.person
    )
    rng, request = np.random.default_rng(0), Request(epsilon, score, rounds)
    snapshot = ArraySnapshot(study, rng.integers(2, size=(50, 2)), rng.integers(2, size=50))
    selection, noisy, _ = plain_release(study, request, snapshot, rng)
    release = publish(study, selection, noisy)
    assert release.epsilon == epsilon and release.count().estimate == noisy.sum()
    assert release.id in release.summary() and release.id in render_report(release)


def test_labels_say_which_raw_values_they_cover(release):
    assert {
        ("age", "[40,inf)", "interval", "", "40", ""),
        ("age", "(missing)", "missing", "{?}", "", ""),
        ("diagnosis", "{Heart}", "prefix", "{410}", "", ""),
        ("diagnosis", "{Heart}", "value", "{428}", "", ""),
        ("diagnosis", "{Other}|(missing)", "other", "", "", ""),
        ("admitted", "(-inf,2022-01-01)", "interval", "", "", "2022-01-01"),
        ("ward", "*", "value", "{None}", "", ""),
    } <= set(map(tuple, rows(release.files["labels.csv"])))


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(hostile):
    counts, labels = rows(hostile.files["release.csv"]), rows(hostile.files["labels.csv"])
    assert {len(row) for row in counts} == {5} and len(counts) == 1 + hostile.noisy.size
    assert '{a,"b"\nc\rd}' in [row[3] for row in labels]
    texts = [*counts[0], *(cell for row in counts for cell in row[:-2])]
    texts += [cell for row in labels for cell in row]
    assert not [text for text in texts if text.startswith(tuple("=+-@"))]
    assert hostile.summary().replace("\n", "").isprintable()


def test_a_finished_release_is_never_overwritten(other, folder):
    before = contents(folder)
    for attempt in (other.save, check_destination, lambda out: check_destination(out, "r2")):
        with pytest.raises(InputError, match="already holds a release"):
            attempt(folder)
    assert contents(folder) == before


def test_the_same_release_again_changes_nothing(release, folder):
    before = contents(folder)
    check_destination(folder, release.id)
    release.save(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("name", FOLDER)
def test_a_users_own_file_is_kept(release, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for attempt in (release.save, check_destination):
        with pytest.raises(InputError, match="never overwritten"):
            attempt(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("written", range(5))
def test_an_interrupted_write_is_finished_beside_the_saved_id(release, folder, written):
    (folder / SAVED_ID).write_text(release.id)
    whole = contents(folder)
    order = ["signatures.json", "release.csv", "labels.csv", "report.html", "release.json"]
    for name in order[written:]:
        (folder / name).unlink()
    (folder / order[written]).touch()
    check_destination(folder, release.id)
    release.save(folder)
    assert contents(folder) == whole


@pytest.mark.parametrize("step", [(os, "fsync"), (Path, "replace")])
@pytest.mark.parametrize("failing_call", [0, 4])
def test_a_full_disk_leaves_nothing(release, tmp_path, monkeypatch, step, failing_call):
    real, calls = getattr(*step), iter(range(99))

    def fail_once(*arguments):
        if next(calls) == failing_call:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(*step, fail_once)
    with pytest.raises(OSError, match="No space"):
        release.save(tmp_path / "out")
    assert not contents(tmp_path)


def test_of_two_writers_at_once_one_wins_whole(release, other, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        for out in (tmp_path / str(attempt) for attempt in range(10)):
            writes = {each.id: pool.submit(each.save, out) for each in (release, other)}
            (winner,) = [name for name, write in writes.items() if not write.exception()]
            assert Release.load(out).id == winner and sorted(contents(out)) == FOLDER


def test_a_destination_under_a_file_is_refused_early(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is not a folder"):
        check_destination(tmp_path / "file" / "out")
    check_destination(tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()


def test_writing_a_folder_imports_nothing_heavy(folder):
    code = (
        "import sys; from dpparty.release.analyst import Release;"
        "Release.load(sys.argv[1]).save(sys.argv[1] + '2');"
        "assert not {'pandas', 'ibis', 'opendp', 'sklearn', 'grpc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True)
