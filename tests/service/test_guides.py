"""The guides' commands, run as written by the installed `dpparty` in a real shell."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import dpparty
from tests.cluster import reserve_port

REPOSITORY = Path(__file__).parents[2]


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_in_shell(folder, commands):
    """Only the ports differ from the page's, which another program may hold."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with reserve_port() as one, reserve_port() as other:
        script = "\n".join(commands)
        for port, reservation in (("7401", one), ("7402", other)):
            script = script.replace(f":{port}", f":{reservation.getsockname()[1]}")
        with (
            subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", script],
                cwd=folder,
                env={**os.environ, "PATH": path},
                stdin=subprocess.DEVNULL,
                stdout=(output := (folder / "output.txt").open("w")),
                start_new_session=True,
            ) as shell,
            output,
        ):
            try:
                assert shell.wait(240) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "output.txt").read_text()


def test_the_first_release_and_the_owners_guide(tmp_path):
    *commands, stop = blocks("first-release.md", "sh")
    (python,) = blocks("first-release.md", "python")
    (tmp_path / "example.py").write_text(python)
    commands += ["python example.py", "export DPPARTY_HOME=north", *blocks("deploy.md", "sh")]
    output = run_in_shell(tmp_path, [*commands, stop])
    assert "north: ε = 1 spent and 2 left of 3" in output
    assert "Restored north" in output
    assert (tmp_path / "north.log").read_text().endswith("stopped\n")
    assert not dpparty.Release.load(tmp_path / "first").simulated


@pytest.mark.slow
def test_the_first_release_on_adult(tmp_path, shared_data):
    deal = [sys.executable, REPOSITORY / "examples/adult/deal.py", shared_data / "adult"]
    subprocess.run([*deal, "--out", tmp_path], check=True)
    for name in "ab":
        (tmp_path / f"{name}.csv").rename(tmp_path / f"hospital-{name}.csv")
    example, *commands = blocks("first-release.md", "sh")
    assert example == "dpparty demo --example .\n"
    copy_study = f"cp -r '{REPOSITORY}'/examples/adult/{{study.toml,hierarchies}} ."
    run_in_shell(
        tmp_path, [copy_study, *commands, "dpparty evaluate first test.csv --json > score"]
    )
    assert json.loads((tmp_path / "score").read_text())["accuracy"] > 0.82
