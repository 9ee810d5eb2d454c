"""What a request would spend and how noisy it would be, worked out from public values alone."""

import math
from dataclasses import dataclass

from dpparty.privacy.noise import error_bar, noise_scale
from dpparty.protocol.budget import TOTALS_SHARE, divide, row_epsilon, totals_epsilon, validate
from dpparty.protocol.request import Request
from dpparty.study.model import Study

USEFUL_SIGNAL = 1000
"""Below this ε × rows for two classes, a release does little better than guessing."""
ASSUMED_SIGNAL = 30_000
"""Stands in for ε × rows where the user expects no size."""


@dataclass(frozen=True)
class Forecast:
    """Each ε is for one person. Error bars are 95% half-widths, for both owners' noises."""

    study: str
    score: str
    epsilon: float
    rows_per_person: int
    rows: int | None
    specializations: int | None
    """None where it will follow from a table size that the user did not give."""
    totals_epsilon: float
    draws_epsilon: float
    """At most. What the draws leave goes to the counts."""
    round_epsilons: list[float] | None
    counts_epsilon: float
    totals_error_bar_95: int
    noise_scale: float
    error_bar_95: int
    least_useful_rows: int
    least_useful_epsilon: float | None
    too_small: bool | None


def forecast(study: Study, request: Request, rows: int | None) -> Forecast:
    """`rows` is what the user expects both owners to keep, together."""
    validate(study, request)
    epsilon, person = row_epsilon(study, request), study.person.rows
    budget = divide(study, request, math.ceil(ASSUMED_SIGNAL / epsilon) if rows is None else rows)
    known = rows is not None or request.specializations is not None
    for_totals, for_counts = request.epsilon * TOTALS_SHARE, budget.counts * person
    useful = USEFUL_SIGNAL * math.sqrt(study.target.size - 1)
    return Forecast(
        study=study.name,
        score=request.score,
        epsilon=float(request.epsilon),
        rows_per_person=person,
        rows=rows,
        specializations=len(budget.rounds) if known else None,
        totals_epsilon=float(for_totals),
        draws_epsilon=float(request.epsilon - for_totals - for_counts),
        round_epsilons=[float(each * person) for each in budget.rounds] if known else None,
        counts_epsilon=float(for_counts),
        totals_error_bar_95=error_bar(noise_scale(totals_epsilon(study, request)), 2),
        noise_scale=noise_scale(budget.counts),
        error_bar_95=error_bar(noise_scale(budget.counts), 2),
        least_useful_rows=math.ceil(useful / epsilon),
        least_useful_epsilon=useful * person / rows if rows else None,
        too_small=None if rows is None else epsilon * rows < useful,
    )
