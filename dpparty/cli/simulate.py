"""Both owners on one machine: `demo` and `simulate`."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpparty.cli.options import EpsilonOption, OutOption, ScoreOption, SpecializationsOption
from dpparty.cli.output import JsonOption, print_json, warn
from dpparty.cli.progress import progress_display
from dpparty.privacy.budget import parse_epsilon

if TYPE_CHECKING:
    from dpparty.protocol.request import Request
    from dpparty.service.simulation import Simulation

commands = typer.Typer()


@commands.command()
def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The release's folder. By default, a temporary one."),
    ] = None,
    example: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only write the example's study and tables there."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a whole release on a built-in example of two hospitals.

    Example: dpparty demo --out demo-release
    """
    from dpparty.protocol.request import Request
    from dpparty.service.demo import HOSPITALS, STUDY_FILE, TEST_FILE, write_example

    if example:
        write_example(example)
        if as_json:
            return print_json({"example": str(example)})
        return print(f"Wrote {STUDY_FILE}, both hospitals' tables and {TEST_FILE} to {example}")
    out = out or Path(tempfile.mkdtemp(prefix="dpparty-demo-"))
    with tempfile.TemporaryDirectory() as scratch:
        write_example(folder := Path(scratch))
        tables = {name: folder / f"{name}.csv" for name in HOSPITALS}
        result = _run(folder / STUDY_FILE, tables, Request(parse_epsilon(1)), out)
        evaluation = result.release.evaluate(folder / TEST_FILE)
    if as_json:
        return print_json({**_figures(result, out), "evaluation": asdict(evaluation)})
    from dpparty.release.summary import describe_evaluation

    print("Two hospitals' made-up patients: who comes back within 30 days?\n")
    print(f"{result.release.summary()}\n\n{describe_evaluation(evaluation)}\n")
    _print_ending(result, out)


@commands.command()
def simulate(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")],
    a: Annotated[Path, typer.Argument(metavar="A", help="One owner's table or source file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The other owner's.")],
    epsilon: EpsilonOption,
    out: OutOption,
    score: ScoreOption = "grid",
    specializations: SpecializationsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a release of two tables, both on this machine.

    Two real nodes run it. Keys and ledgers are thrown away, and the release is marked as simulated.

    Example: dpparty simulate study.toml a.csv b.csv --epsilon 1 --out release
    """
    from dpparty.protocol.request import Request

    request = Request(parse_epsilon(epsilon), score, specializations)
    result = _run(study, {"owner-a": a, "owner-b": b}, request, out)
    if as_json:
        return print_json(_figures(result, out))
    print(f"{result.release.summary()}\n")
    _print_ending(result, out)


def _run(study: Path, tables: dict[str, Path], request: "Request", out: Path) -> "Simulation":
    from dpparty.service.simulation import run_simulation

    with progress_display("checking the tables and starting two nodes") as progress:
        result = run_simulation(study, {**tables}, request, out, progress)
    for warning in result.warnings:
        warn(warning)
    return result


def _figures(result: "Simulation", out: Path) -> dict[str, object]:
    figures = result._asdict()
    return {**figures.pop("release").to_json(), "out": str(out), **figures}


def _print_ending(result: "Simulation", out: Path) -> None:
    print(
        f"Took {result.seconds:.1f} s, {result.bytes / 1e6:.1f} MB and {result.round_trips} round "
        f"trips between the nodes.\nWritten to {out}. Open {out / 'report.html'}"
    )
