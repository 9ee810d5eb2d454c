"""`dpparty plan`: where an ε would go, before anything is spent."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpparty.cli.options import EpsilonOption, ScoreOption, SpecializationsOption
from dpparty.cli.output import JsonOption, print_json
from dpparty.errors import InputError

if TYPE_CHECKING:
    from dpparty.protocol.forecast import Forecast
    from dpparty.study.model import Study

commands = typer.Typer()


@commands.command()
def plan(
    epsilon: EpsilonOption,
    study_file: Annotated[
        Path | None, typer.Argument(metavar="[STUDY]", help="A study file; then no home is needed.")
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(min=1, max=10**15, metavar="N", help="The rows of both owners together."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the owners' studies.")
    ] = None,
    score: ScoreOption = "grid",
    specializations: SpecializationsOption = None,
    home: Annotated[
        Path | None, typer.Option(envvar="DPPARTY_HOME", help="The home whose study to use.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the budget's split and the noise to expect. It spends nothing and reads no row.

    Example: dpparty plan study.toml --epsilon 1 --rows 30000
    """
    from dpparty.privacy.budget import parse_epsilon
    from dpparty.protocol.forecast import forecast
    from dpparty.protocol.request import Request

    request = Request(parse_epsilon(epsilon), score, specializations)
    result = forecast(_find_study(study_file, study, home), request, rows)
    if as_json:
        print_json(asdict(result))
    else:
        print(_describe(result))


def _find_study(file: Path | None, name: str | None, home: Path | None) -> Study:
    from dpparty.study.load import load_study

    if file is None and name is not None and (home is None or name.endswith(".toml")):
        file = Path(name) if Path(name).is_file() else None
    if file is not None:
        return load_study(file)
    if home is None:
        raise InputError("Give a study file, as in `dpparty plan study.toml ...`, or --home DIR.")
    from dpparty.service.coordinator import Coordinator

    return Coordinator(home).study(name)


def _describe(plan: Forecast) -> str:
    size = "" if plan.rows is None else f", about {plan.rows:,} rows"
    rounds = "their number follows from the table's size (see --rows)"
    if plan.round_epsilons is not None:
        rounds = f"{plan.specializations} specialization{'s' * (plan.specializations != 1)}"
        if len(set(plan.round_epsilons)) > 1:
            rounds += f", from ε = {plan.round_epsilons[0]:.3g} to {plan.round_epsilons[-1]:.3g}"
    parts = [
        ("Class totals", plan.totals_epsilon, f"±{plan.totals_error_bar_95:,} on each (95%)"),
        ("Selection", plan.draws_epsilon, rounds),
        ("Counts", plan.counts_epsilon, f"±{plan.error_bar_95:,} on each (95%), or less"),
    ]
    lines = [f"Study {plan.study!r}: ε = {plan.epsilon:g}, {plan.score} score{size}"]
    lines += [
        f"  {name:<13} ε = {share:<9.3g}{share / plan.epsilon:>4.0%}   {note}"
        for name, share, note in parts
    ]
    if plan.rows_per_person > 1:
        lines.append(
            f"One person may have {plan.rows_per_person} rows in all, so each row gets "
            f"ε/{plan.rows_per_person}. The noise above includes that."
        )
    if plan.too_small:
        lines.append(
            f"ε is too small for {plan.rows:,} rows: the release would be mostly noise. It needs "
            f"about ε = {plan.least_useful_epsilon:.2g}, or {plan.least_useful_rows:,} rows."
        )
    else:
        lines.append(f"This ε is of use from about {plan.least_useful_rows:,} rows on.")
    return "\n".join([*lines, "Nothing was spent."])
