"""The pictures of `audit` and `filter tradeoff`."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dpparty.toolbox.files import write_whole

if TYPE_CHECKING:
    from dpparty.toolbox.recovery import Audit

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
PLOT_FORMATS = (".png", ".svg", ".pdf")


def panels(count: int, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3.4 * count, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, path: str | Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=Path(path).suffix[1:].lower(), dpi=90)
    write_whole(path, buffer.getvalue())


def plot_audit(audit: "Audit", path: str | Path) -> None:
    figure, (left, middle, *right) = panels(3 if audit.rmse else 2)
    if audit.spectrum is None:
        left.set_title("The noise can't be estimated")
        left.set_axis_off()
        middle.set_axis_off()
    else:
        eigenvalues = audit.spectrum.eigenvalues
        left.axhspan(*audit.spectrum.bounds, color=ORANGE, alpha=0.3, label="bounds on noise")
        left.plot(np.arange(len(eigenvalues)) + 1, eigenvalues, ".", color=BLUE)
        left.set_yscale("symlog", linthresh=1)
        left.set(title="Eigenvalues / σ²", xlabel="component", ylim=(0, 2 * eigenvalues[0] + 2))
        left.legend(frameon=False)
        name, found = next(iter(audit.distributions.items()))
        if found.original is not None:
            middle.stairs(found.original, found.edges, fill=True, color="#dddddd", label="original")
        middle.stairs(found.noisy, found.edges, color=ORANGE, label="noisy")
        middle.stairs(found.recovered, found.edges, color=BLUE, label="recovered")
        middle.set_title(f"Distribution of {name}", parse_math=False)
        middle.margins(y=0.35)
        middle.legend(frameon=False, fontsize="small", loc="upper right")
    if audit.rmse:
        names = [name.replace("_", " ") for name in audit.rmse]
        colours = [{"noisy": ORANGE, "spectral": BLUE}.get(name, GREY) for name in names]
        right[0].barh(names, list(audit.rmse.values()), color=colours)
        right[0].invert_yaxis()
        right[0].set_title("Error of the rows (RMSE)")
    save(figure, path)


def plot_tradeoff(scores: pd.DataFrame, task: str, private: str, path: str | Path) -> None:
    titles = {
        "task": f"{task}: linear",
        "private": f"{private}: linear attacker",
        "private_nonlinear": f"{private}: nonlinear attacker",
    }
    figure, axes = panels(3, height=3.6)
    guess = scores[scores["method"] == "guess"].iloc[0]
    for panel, (measure, title) in zip(axes, titles.items(), strict=True):
        for (method, noise), rows in scores.groupby(["method", "noise"]):
            panel.semilogx(
                rows["epsilon"],
                rows[measure],
                ".-" if noise == "after" else ".--",
                color=BLUE if method == "minimax" else ORANGE,
                label=f"{'PCA' if method == 'pca' else method}, noise {noise}",
            )
        panel.axhline(guess[measure], color=GREY, linestyle=":", label="guessing")
        panel.set_title(title, parse_math=False)
        panel.set(xlabel="ε", ylim=(0, 1))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set_ylabel("test accuracy")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    save(figure, path)
