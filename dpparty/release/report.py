"""`report.html`: the numbers behind one self-contained page, made from the release alone."""

import re
from dataclasses import dataclass
from functools import cache

import jinja2
import numpy as np

from dpparty.privacy.budget import format_epsilon
from dpparty.release.contents import Contents, charges
from dpparty.release.estimate import Counts
from dpparty.release.summary import noise_share, plural, summary_fields
from dpparty.study.columns import Column, Node, NumericColumn, codes_of

MAX_LABELS = 12
"""Shown for one column, the largest first. `release.csv` has them all."""
MAX_CLASSES = 6
MAX_CELLS = 10
MAX_LISTED_VALUES = 12


@dataclass(frozen=True)
class Panel:
    """One split column: its labels' sizes and their counts by class."""

    name: str
    sizes: list[tuple[str, int]]
    rows: list[tuple[str, str, list[int]]]
    """Label, what it covers, and a noisy count for each class shown."""
    left_out: int
    error_bar: int
    axis_end: int


def render_report(release: Contents) -> str:
    study, spent = release.study, charges(release.study, release.selection)
    classes = _largest(release.noisy.sum(axis=0), MAX_CLASSES)
    clear = np.abs(release.noisy) > release.error_bar()
    return _template().render(
        facts=summary_fields(release),
        release=release,
        epsilon=format_epsilon(release.epsilon),
        odds=np.exp(float(release.epsilon)) if release.epsilon < 20 else None,
        charges=spent,
        budget={
            "Class totals": spent[0].epsilon,
            "Choosing the groups": sum(charge.epsilon for charge in spent[1:-1]),
            "Counts": spent[-1].epsilon,
        },
        classes=[study.classes[k] for k in classes],
        panels=[_panel(release, axis, classes) for axis in range(len(release.split_columns))],
        unsplit=[column.name for column, nodes in release.axes[:-1] if len(nodes) == 1],
        totals=release.noisy.sum(axis=0)[classes].tolist(),
        cells=_largest_cells(release, classes),
        noise_share=noise_share(release),
        clear_counts=int((clear & (release.noisy > 0)).sum()),
        clear_rows=release.estimate[clear].sum() / max(release.estimate.sum(), 1),
        plural=plural,
    )


def _panel(release: Contents, axis: int, classes: list[int]) -> Panel:
    column, nodes = release.axes[release.split_columns[axis]]
    grid = np.moveaxis(release.grid, axis, 0)
    counts = grid.reshape(len(nodes), -1, grid.shape[-1]).sum(axis=1)
    shown = _largest(counts.sum(axis=1), MAX_LABELS)
    error_bar = release.error_bar(len(release.noisy) // len(nodes))
    rows = [
        (column.label(nodes[at]), _covered(column, nodes[at]), counts[at, classes].tolist())
        for at in shown
    ]
    sizes = [(_in_words(column, nodes[at]), max(int(counts[at].sum()), 0)) for at in shown]
    if left_out := len(nodes) - len(shown):
        sizes.append((f"{left_out:,} more", max(int(counts.sum() - counts[shown].sum()), 0)))
    axis_end = max(int(counts[shown][:, classes].max()), 0) + max(error_bar, 1)
    return Panel(column.name, sizes, rows, left_out, error_bar, axis_end)


def _in_words(column: Column, node: Node) -> str:
    """A label for readers who don't know its notation."""
    present = column.present(node)
    if not present:
        return "missing"
    if isinstance(column, NumericColumn):
        low, high = (end is not None and column.format(end) for end in column.interval(node))
        below = "before" if column.kind == "date" else "under"
        ends = [f"from {low}"] * bool(low) + [f"{below} {high}"] * bool(high)
        words = " to ".join(ends) or "any value"
    else:
        words = re.sub(r"\\(.)|\|", lambda found: found[1] or ", ", column.label(present)[1:-1])
    return f"{words}, or missing" if column.covers_missing(node) else words


def _covered(column: Column, node: Node) -> str:
    """What a label leaves unsaid: an interval in words, or the values in a group."""
    if isinstance(column, NumericColumn):
        return _in_words(column, node)
    names = [column.names[code] for code in codes_of(column.present(node))]
    label, more = column.label(node), len(names) - MAX_LISTED_VALUES
    if all(name in label for name in names):
        return ""
    return ", ".join(names[:MAX_LISTED_VALUES]) + (f" and {more:,} more" if more > 0 else "")


def _largest_cells(release: Contents, classes: list[int]) -> list[tuple[list[str], list[int]]]:
    """Each one's labels in the split columns, and its counts."""
    cells = np.argsort(-release.noisy.sum(axis=1), kind="stable")[:MAX_CELLS]
    columns, nodes = release.study.columns, release.selection.cut.nodes
    places = release.places(cells).items()
    return [
        ([columns[j].label(nodes[j][at[rank]]) for j, at in places], counts)
        for rank, counts in enumerate(release.noisy[cells][:, classes].tolist())
    ]


def _largest(sizes: Counts, limit: int) -> list[int]:
    """The positions of the largest sizes, in their first order."""
    return sorted(np.argsort(-sizes, kind="stable")[:limit].tolist())


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dpparty.release"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda share: f"{float(share):.1%}"
    environment.filters["short"] = lambda value: f"{float(value):.3g}"
    return environment.get_template("report.html")
