"""Each planted fault makes its test fail, in a copy of the project where that test passed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.assurance.faults import FAULTS

PROJECT = Path(__file__).resolve().parents[2]
QUICK = "look-up-entries-past-the-range"


def edited(name, root):
    """The new text of each file that the fault changes."""
    texts = {}
    for file, old, new in FAULTS[name].edits:
        path = root / "dpparty" / file
        text = texts.get(path) or path.read_text()
        assert text.count(old) == 1, f"{name} no longer applies to {file}: update faults.py"
        texts[path] = text.replace(old, new)
    return texts


def copy_project(folder):
    for part in ("dpparty", "scripts", "tests"):
        shutil.copytree(PROJECT / part, folder / part)
    shutil.copy(PROJECT / "pyproject.toml", folder)


def outcomes(folder, *tests):
    """For each test, None if it passed; or how it ended, with the message."""
    command = [sys.executable, "-m", "pytest", "-m", "", "--junit-xml=report.xml", *tests]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment["PYTHONPATH"] = str(folder)
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stdout + result.stderr
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return [next(((end.tag, end.get("message")) for end in case), None) for case in cases]


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_still_applies(name):
    for path, text in edited(name, PROJECT).items():
        compile(text, path, "exec")
    file, _, test = FAULTS[name].test.partition("::")
    assert f"def {test.partition('[')[0]}(" in (PROJECT / file).read_text()


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_without_a_fault_the_tests_pass_in_a_copy(tmp_path):
    copy_project(tmp_path)
    tests = {fault.test for fault in FAULTS.values()}
    assert outcomes(tmp_path, *sorted(tests)) == [None] * len(tests)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != QUICK)) for name in FAULTS]
)
def test_the_fault_is_caught(name, tmp_path):
    copy_project(tmp_path)
    for path, text in edited(name, tmp_path).items():
        path.write_text(text)
    outcome, *_ = outcomes(tmp_path, FAULTS[name].test)
    assert outcome, f"{FAULTS[name].test} passes with the fault {name}"
    ending, message = outcome
    assert ending == "failure" and re.search(FAULTS[name].says, message), message
    print(f"\n{name}: {FAULTS[name].test}\n    {message.splitlines()[0][:150]}", end="")
