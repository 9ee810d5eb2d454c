"""A release in a few lines for the terminal, or in a few fields for a script."""

from typing import Any

import numpy as np

from dpparty.privacy.budget import format_epsilon
from dpparty.release import csv_files
from dpparty.release.contents import Contents, unit_of_privacy
from dpparty.release.metrics import Evaluation

_WIDTH = 100


def summarize(release: Contents) -> str:
    facts = summary_fields(release)
    simulated = " (simulated: throw-away keys, no budget spent)" if release.simulated else ""
    lines = [
        f"Release {release.id} of {release.study.name}{simulated}",
        f"  Privacy  ε = {format_epsilon(release.epsilon)} for {facts['unit_of_privacy']}",
        f"  Table    {plural(facts['cells'], 'cell')} × {len(release.study.classes)} classes, "
        f"about {max(facts['noisy_total'], 0):,} rows",
        f"  Noise    ±{facts['error_bar_95']:,} on each count (95%), "
        f"about {noise_share(release):.1%} of the table",
        f"  Signed   {' and '.join(signer.name for signer in release.signers)}",
    ]
    width = max((len(_shorten(name, 24)) for name in facts["cut"]), default=0)
    for position, (name, labels) in enumerate(facts["cut"].items()):
        start = f"  {'' if position else 'Split':<9}{_shorten(name, 24):<{width}}  "
        room = max((_WIDTH - len(start)) // len(labels) - 2, 24)
        lines.append(_shorten(start + "  ".join(_shorten(text, room) for text in labels), _WIDTH))
    if not facts["cut"]:
        lines.append("  Split    no column: the release holds only the class totals")
    return "\n".join(map(printable, lines))


def summary_fields(release: Contents) -> dict[str, Any]:
    split = [release.axes[j] for j in release.split_columns]
    return {
        "id": release.id,
        "study": release.study.name,
        "simulated": release.simulated,
        "epsilon": float(release.epsilon),
        "unit_of_privacy": unit_of_privacy(release.study.person),
        "score": release.score,
        "specializations": len(release.selection.specializations),
        "cells": release.selection.cut.cells,
        "classes": list(release.study.classes),
        "noisy_total": int(release.noisy.sum()),
        "error_bar_95": release.error_bar(),
        "cut": {column.name: csv_files.labels(column, nodes) for column, nodes in split},
        "signers": [vars(signer).copy() for signer in release.signers],
    }


def describe_verification(release: Contents) -> str:
    lines = [f"Release {release.id}: release.json, release.csv and labels.csv are as signed by"]
    lines += [
        f"  {signer.fingerprint}  {'checked' if signer.checked else 'not checked':<13}{signer.name}"
        for signer in release.signers
    ]
    if unchecked := sum(not signer.checked for signer in release.signers):
        lines += [
            f"{'One signer was' if unchecked == 1 else 'The signers were'} not checked, "
            "and anyone can make a key with any name.",
            "Ask each owner for its fingerprint, and give both with --fingerprint.",
        ]
    if release.simulated:
        lines.append("This release is simulated: its keys were thrown away.")
    return "\n".join(map(printable, lines))


def describe_evaluation(result: Evaluation) -> str:
    auc, chance = ("-", "-") if result.auc is None else (f"{result.auc:.3f}", "0.500")
    return (
        f"{plural(result.rows, 'test row'):<24}Accuracy    AUC\n"
        f"{'This release':<24}{result.accuracy:8.1%}{auc:>7}\n"
        f"{'Majority class':<24}{result.majority_accuracy:8.1%}{chance:>7}"
        f"  (always {printable(result.majority_class)})"
    )


def noise_share(release: Contents) -> float:
    """The noise's expected size over all counts, as a share of the noisy table's size."""
    # The mean of |X + Y| for independent discrete Laplace noises whose odds fall by q a step.
    q, rest = np.exp(-1 / release.noise_scale), -np.expm1(-1 / release.noise_scale)
    mean_error = 4 * q * (1 + q + q * q) / (rest * (1 + q) ** 3)
    return float(min(mean_error * release.noisy.size / max(np.abs(release.noisy).sum(), 1), 1))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Text from a release, with what a terminal would obey written out as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
