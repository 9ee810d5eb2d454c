"""The owner's toolbox: `scan`, `audit`, `filter` and `perturb`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dpparty import toolbox
from dpparty.cli import toolbox_text as text
from dpparty.cli.output import JsonOption, print_json
from dpparty.errors import InputError

commands = typer.Typer()
filters = typer.Typer(
    help="Learn a projection that keeps a task and hides a label.\n\n"
    "Example: dpparty filter fit watch.csv --task exercise --private subject --out filter.json",
    no_args_is_help=True,
)
commands.add_typer(filters, name="filter")

Table = Annotated[Path, typer.Argument(metavar="TABLE", help="A data file, or a source .toml.")]
Columns = Annotated[str | None, typer.Option(metavar="A,B", help="Use only these columns.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a .png, .svg or .pdf.")]
Task = Annotated[str, typer.Option(metavar="COL", help="The label to keep predictable.")]
Private = Annotated[str, typer.Option(metavar="COL", help="The label to hide.")]
Dimensions = Annotated[
    int | None, typer.Option(help="Outputs. Default: one fewer than the task's classes.")
]
Weight = Annotated[float, typer.Option(help="How much hiding counts against keeping.")]
Split = Annotated[
    str | None, typer.Option(metavar="COL", help="A column of 'train' and 'test' to split by.")
]
Bound = Annotated[
    str, typer.Option(metavar="hard|soft|normalize", help="How a row's norm is bounded.")
]


@commands.command()
def scan(
    table: Table,
    k: Annotated[int, typer.Option("--k", help="Values shared by fewer rows than this are rare.")],
    columns: Columns = None,
    study: Annotated[
        Path | None, typer.Option(help="Show which level of each hierarchy is safe.")
    ] = None,
    max_size: Annotated[
        int | None, typer.Option(help="Search sets of up to this size, however long it takes.")
    ] = None,
    examples: Annotated[int, typer.Option(help="Rare values to show for each set.")] = 3,
    as_json: JsonOption = False,
) -> None:
    """Find the columns that single people out, alone or together.

    Example: dpparty scan patients.csv --k 5 --columns age,sex,zip
    """
    result = toolbox.scan(
        table, k, columns=_items(columns), study=study, max_size=max_size, examples=examples
    )
    print_json(result.to_json()) if as_json else text.print_scan(result)


@commands.command()
def audit(
    noisy: Annotated[Path, typer.Argument(metavar="NOISY", help="A table with added noise.")],
    sigma: Annotated[
        str | None,
        typer.Option(
            metavar="S|A=S,B=S", help="The noise's standard deviation. Default: estimate it."
        ),
    ] = None,
    original: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="The same rows without noise.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The recovered rows.")] = None,
    columns: Columns = None,
    noise: Annotated[
        str, typer.Option(metavar="gaussian|uniform|laplace", help="The noise's law.")
    ] = "gaussian",
    plot: Plot = None,
    as_json: JsonOption = False,
) -> None:
    """Show what an outsider can recover from rows with added noise.

    Example: dpparty audit noisy.csv --original clean.csv --out recovered.csv
    """
    result = toolbox.audit(
        noisy,
        _sigma(sigma),
        original=original,
        columns=_items(columns),
        noise=noise,
        out=out,
        plot=plot,
    )
    print_json(result.to_json()) if as_json else text.print_audit(result)


@filters.command()
def fit(
    table: Table,
    task: Task,
    private: Private,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The filter, as JSON.")],
    columns: Columns = None,
    dimensions: Dimensions = None,
    privacy_weight: Weight = 10.0,
    split: Split = None,
    as_json: JsonOption = False,
) -> None:
    """Learn a minimax filter. It does not protect the rows that it is fitted on.

    Example: dpparty filter fit watch.csv --task exercise --private subject --out filter.json
    """
    model = toolbox.fit_filter(
        table,
        task,
        private,
        columns=_items(columns),
        dimensions=dimensions,
        privacy_weight=privacy_weight,
        split=split,
        out=out,
    )
    names, outputs = list(model.feature_names_in_), model.projection_.shape[1]
    if as_json:
        print_json({"model": str(out), "columns": names, "dimensions": outputs})
    else:
        text.say(f"Wrote {out}: a filter of dimension {outputs} over {text.some(names)}.")
        text.say("It was made from these rows without noise, and does not protect them.")
        text.say("Measure what it hides with `dpparty filter tradeoff`.")


@filters.command()
def apply(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From `filter fit`.")],
    table: Table,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The filtered features, as CSV.")],
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="Make each row ε-locally private.")
    ] = None,
    no_noise: Annotated[
        bool, typer.Option("--no-noise", help="Project only, with no guarantee.")
    ] = False,
    bound: Bound = "hard",
    noise: Annotated[
        str, typer.Option(metavar="after|before", help="Add the noise after or before the filter.")
    ] = "after",
    as_json: JsonOption = False,
) -> None:
    """Write the filtered features alone, row for row.

    Example: dpparty filter apply filter.json new.csv --epsilon 10 --out filtered.csv
    """
    if (epsilon is None) != no_noise:
        raise InputError("Give either --epsilon E or --no-noise.")
    from dpparty.privacy.budget import float_above, parse_epsilon

    exact = None if epsilon is None else parse_epsilon(epsilon)
    rows, outputs = toolbox.apply_filter(
        model, table, epsilon=exact, bound=bound, noise=noise, out=out
    ).shape
    if as_json:
        stated = exact and float_above(exact)
        print_json({"out": str(out), "rows": rows, "dimensions": outputs, "epsilon": stated})
        return
    text.say(f"Wrote {out}: {rows:,} × {outputs} numbers, a row for each row of the table.")
    if exact is None:
        text.say("Without noise there is no guarantee: a nonlinear attacker may learn the label.")
    else:
        text.say(f"Each row has ε = {epsilon}. A person's rows add up, and so do repeated runs.")
        text.say("The noise does not protect the rows that the filter was fitted on.")


@filters.command()
def tradeoff(
    table: Table,
    task: Task,
    private: Private,
    columns: Columns = None,
    dimensions: Dimensions = None,
    privacy_weight: Weight = 10.0,
    split: Split = None,
    epsilons: Annotated[str, typer.Option(metavar="E,E", help="To try.")] = "1,3,10,30,100,1000",
    bound: Bound = "hard",
    plot: Plot = None,
    as_json: JsonOption = False,
) -> None:
    """Measure what a filter keeps and hides at each ε, beside PCA.

    Example: dpparty filter tradeoff watch.csv --task exercise --private subject --plot plot.png
    """
    scores = toolbox.tradeoff(
        table,
        task,
        private,
        columns=_items(columns),
        dimensions=dimensions,
        privacy_weight=privacy_weight,
        split=split,
        epsilons=_items(epsilons) or (),
        bound=bound,
        plot=plot,
    )
    records = json.loads(scores.to_json(orient="records"))
    print_json({"scores": records}) if as_json else text.print_tradeoff(records, task, private)


@commands.command()
def perturb(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A PNG or DICOM file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png or .dcm, without metadata.")],
    method: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="project-edge, projection, rotation, translation, additive, multiplicative, "
            "dilation or erosion.",
        ),
    ] = "project-edge",
    as_json: JsonOption = False,
) -> None:
    """Distort an image. No method here has a formal guarantee.

    Example: dpparty perturb scan.dcm --out distorted.png
    """
    result = toolbox.perturb(image, method, out=out)
    print_json(result.to_json()) if as_json else text.print_perturbed(result, out)


def _items(listed: str | None) -> list[str] | None:
    if listed is None:
        return None
    items = [item.strip() for item in listed.split(",") if item.strip()]
    if not items:
        raise InputError("A list is empty. Separate its items with commas, as in A,B.")
    return items


def _sigma(given: str | None) -> float | dict[str, float] | None:
    if given is None:
        return None
    try:
        if "=" not in given:
            return float(given)
        pairs = (item.rsplit("=", 1) for item in given.split(","))
        return {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(
            f"--sigma must be a number such as 0.5, or a list such as age=2,pay=500, not {given!r}."
        ) from None
