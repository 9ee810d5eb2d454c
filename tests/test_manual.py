"""The README's commands as written, and the manual against the product."""

import re

import pytest
from typer.main import get_command

from dpparty.cli.main import app
from tests.service.test_guides import REPOSITORY, blocks, run_in_shell

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]


def test_the_readmes_commands(tmp_path):
    (python,) = blocks("../README.md", "python")
    (tmp_path / "example.py").write_text(python)
    output = run_in_shell(tmp_path, [*blocks("../README.md", "sh"), "python example.py"])
    assert "Majority class" in output
    assert (tmp_path / "release" / "report.html").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)[)"]', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def test_every_command_has_an_example_and_is_in_the_reference():
    reference = (REPOSITORY / "docs" / "reference.md").read_text()
    for name, command in commands(get_command(app)):
        assert f"dpparty {name}" in f"{command.help} {command.epilog}", name
        assert f"`{name}" in reference, name
