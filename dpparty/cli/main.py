"""The `dpparty` command."""

import io
import sys
from typing import Annotated

import typer

from dpparty.cli import analyst, check, coordinator, party, plan, simulate, steward, toolbox
from dpparty.errors import DppartyError

app = typer.Typer(
    help="Publish one differentially private table from two owners' rows. Try: dpparty demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, which may hold rows
)
app.add_typer(simulate.commands)
app.add_typer(check.commands)
app.add_typer(party.commands)
app.add_typer(steward.commands)
app.add_typer(coordinator.commands)
app.add_typer(plan.commands)
app.add_typer(analyst.commands)
app.add_typer(toolbox.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dpparty {version('dpparty')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    """Options that come before any command."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has ε
    try:
        app(prog_name="dpparty")
    except DppartyError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
