"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from dpparty.service.home import Home

HomeOption = Annotated[
    Path, typer.Option("--home", envvar="DPPARTY_HOME", metavar="DIR", help="This party's home.")
]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A release's ID.")]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The release's folder.")]
EpsilonOption = Annotated[
    str,
    typer.Option("--epsilon", metavar="E", help="The privacy cost for one person, as 1 or 0.5."),
]
ScoreOption = Annotated[
    str, typer.Option("--score", metavar="grid|paper", help="How candidate splits are scored.")
]
SpecializationsOption = Annotated[
    int | None,
    typer.Option(
        "--specializations",
        metavar="H",
        help="How many splits to draw. By default, chosen from ε and the noisy total.",
    ),
]


def open_home(path: Path) -> "Home":
    from dpparty.service.home import Home

    return Home(path)
