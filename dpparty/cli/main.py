"""The `dpparty` command."""

import sys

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


def main() -> None:
    try:
        app(prog_name="dpparty")
    except DppartyError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
