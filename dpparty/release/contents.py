"""What a release says: `release.json` written, and the verified files read back into values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from operator import or_
from typing import Any, Self

import numpy as np
from pydantic import Field

from dpparty.crypto import signing
from dpparty.errors import InputError
from dpparty.privacy.budget import MAX_EPSILON, float_above
from dpparty.privacy.noise import error_bar, noise_scale
from dpparty.protocol.request import Request
from dpparty.protocol.selection import Selection
from dpparty.release import csv_files, signatures
from dpparty.release.estimate import Counts, estimate_counts
from dpparty.release.names import COUNTS, LABELS, MANIFEST, SIGNED_FILES
from dpparty.release.signatures import Files, Signer
from dpparty.study.cut import Cut
from dpparty.study.limits import MAX_COLUMNS, MAX_COUNTS, MAX_SPECIALIZATIONS
from dpparty.study.model import Person, Study

NOISES_PER_COUNT = 2
"""Each owner adds its own."""

_LEAST_NOISE_EPSILON = Fraction(1, 10**12)


def assemble(
    study: Study,
    request: Request,
    selection: Selection,
    noisy_counts: Counts,
    release_id: str,
    certificates: Sequence[str],
    simulated: bool,
) -> dict[str, bytes]:
    """The files to sign, from the sum of both owners' noisy counts. Both get the same bytes."""
    cut = selection.cut
    estimate = estimate_counts(
        noisy_counts, selection.class_totals, selection.totals_epsilon / selection.counts_epsilon
    )
    tables = {
        COUNTS: csv_files.write_counts(study, cut, noisy_counts, estimate),
        LABELS: csv_files.write_labels(study, cut),
    }
    scale = noise_scale(selection.counts_row_epsilon)
    manifest = {
        "id": release_id,
        "simulated": simulated,
        "epsilon": _as_number(request.epsilon),
        "epsilon_exact": str(request.epsilon),
        "unit_of_privacy": unit_of_privacy(study.person),
        "score": request.score,
        "cells": cut.cells,
        "noise": {
            "distribution": "discrete Laplace",
            "scale": scale,
            "noises_per_count": NOISES_PER_COUNT,
            "error_bar_95": error_bar(scale, NOISES_PER_COUNT),
        },
        "cut": {axis[0].name: csv_files.labels(*axis) for axis in csv_files.axes(study, cut)},
        "steps": [
            {**vars(charge), "epsilon": _as_number(charge.epsilon)}
            for charge in charges(study, selection)
        ],
        "files": {name: signatures.digest(data) for name, data in tables.items()},
        "certificates": sorted(certificates, key=signing.fingerprint),
        "study": study.to_json(),
        "selection": selection.to_json(),
    }
    return {**tables, MANIFEST: signatures.write_json(manifest)}


def _as_number(epsilon: Fraction) -> float:
    """A float whose decimal text is not below ε, so that 1/10 reads as 0.1."""
    nearest = float(epsilon)
    return nearest if Fraction(repr(nearest)) >= epsilon else float_above(epsilon + epsilon / 2**52)


def unit_of_privacy(person: Person) -> str:
    rows = f"up to {person.max_rows} rows" if person.max_rows > 1 else "one row"
    place = (
        "at each owner, or at just one" if person.at_both_owners else "at only one of the owners"
    )
    return f"one person, with {rows} {place}" + (f", known by {person.id}" if person.id else "")


@dataclass(frozen=True)
class Charge:
    """One use of a part of ε."""

    kind: str
    epsilon: Fraction
    column: str | None = None
    parent: str | None = None
    children: tuple[str, ...] = ()


def charges(study: Study, selection: Selection) -> list[Charge]:
    result = [Charge("class totals", selection.totals_epsilon)]
    for step in selection.steps:
        if step.kind == "specialization":
            (split,) = step.splits
            column = study.columns[split.column]
            parent, *children = csv_files.labels(column, (split.parent, *split.children))
            result.append(Charge(step.kind, step.epsilon, column.name, parent, tuple(children)))
        else:
            result.append(Charge("split points", step.epsilon))
    return [*result, Charge("counts", selection.counts_epsilon)]


class _Manifest(signatures.Versioned):
    id: str = Field(max_length=200)
    simulated: bool
    epsilon_exact: str = Field(pattern=r"^[1-9][0-9]{0,199}(/[1-9][0-9]{0,199})?$")
    score: str = Field(max_length=200)
    study: dict[str, Any]
    selection: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    id: str
    simulated: bool
    epsilon: Fraction
    score: str
    study: Study
    selection: Selection
    noisy: Counts
    """By cell and class, like `estimate`."""
    estimate: Counts
    signers: tuple[Signer, ...]
    files: Files

    @classmethod
    def from_files(cls, files: Files, fingerprints: Iterable[str] = ()) -> Self:
        """Verify and read the signed files. They may come from anyone."""
        signers = signatures.verify(files, fingerprints)
        manifest = signatures.read_json(files, MANIFEST, _Manifest)
        epsilon = Fraction(manifest.epsilon_exact)
        try:
            study, selection = (
                Study.from_json(manifest.study),
                Selection.from_json(manifest.selection),
            )
            _check_cut(study, selection)
            _check_budget(study, selection, epsilon)
        except InputError as error:
            raise InputError(f"{MANIFEST}: {error}") from None
        noisy, estimate = csv_files.read_counts(study, selection.cut, files[COUNTS])
        noisy.flags.writeable = estimate.flags.writeable = False
        return cls(
            id=manifest.id,
            simulated=manifest.simulated,
            epsilon=epsilon,
            score=manifest.score,
            study=study,
            selection=selection,
            noisy=noisy,
            estimate=estimate,
            signers=signers,
            files={name: files[name] for name in SIGNED_FILES},
        )

    @cached_property
    def axes(self) -> list[csv_files.Axis]:
        return csv_files.axes(self.study, self.selection.cut)

    @cached_property
    def split_columns(self) -> list[int]:
        """The columns that are not left at their root."""
        return [j for j, size in enumerate(self.selection.cut.shape) if size > 1]

    @cached_property
    def grid(self) -> Counts:
        """The noisy counts with an axis for each split column, then one for the classes."""
        shape = self.selection.cut.shape
        return self.noisy.reshape(*(shape[j] for j in self.split_columns), -1)

    @cached_property
    def noise_scale(self) -> float:
        return noise_scale(self.selection.counts_row_epsilon)

    def error_bar(self, counts: int = 1, confidence: float = 0.95) -> int:
        """How far off a sum of that many noisy counts may be."""
        return error_bar(self.noise_scale, NOISES_PER_COUNT * counts, confidence)

    def places(self, cells: Counts) -> dict[int, Counts]:
        """For each split column, the index of these cells' nodes."""
        indices = np.unravel_index(cells, self.grid.shape[:-1]) if self.split_columns else ()
        return dict(zip(self.split_columns, indices, strict=True))


def _check_cut(study: Study, selection: Selection) -> None:
    """The steps must lead from the root to the cut, each one partitioning a node."""
    if len(selection.steps) > MAX_COLUMNS + 2 * MAX_SPECIALIZATIONS:
        raise InputError("it has more steps than any release makes.")
    cut = Cut.root(study)
    for step in selection.steps:
        if step.kind != "specialization":
            continue
        if not (
            len(step.splits) == 1
            and 0 <= (split := step.splits[0]).column < len(study.columns)
            and split.parent in cut.nodes[split.column]
            and len(split.children) > 1
            and min(split.children) > 0
            and reduce(or_, split.children) == sum(split.children)
        ):
            raise InputError("a step does not split a node of the cut.")
        cut = cut.apply(split)
        if cut.cells * study.target.size > MAX_COUNTS:
            raise InputError(f"the cut has more than {MAX_COUNTS:,} counts.")
    if cut != selection.cut or len(selection.class_totals) != study.target.size:
        raise InputError("the cut does not follow from the study and the steps.")


def _check_budget(study: Study, selection: Selection, epsilon: Fraction) -> None:
    draws = [step.epsilon for step in selection.steps]  # 0 where there was one candidate
    if not (
        selection.rows_per_person == study.person.rows
        and min(selection.totals_epsilon, selection.counts_epsilon) >= _LEAST_NOISE_EPSILON
        and min(draws, default=0) >= 0
        and sum(draws) + selection.totals_epsilon + selection.counts_epsilon <= epsilon
        and epsilon <= MAX_EPSILON
    ):
        raise InputError("the steps' ε does not fit the release's.")
