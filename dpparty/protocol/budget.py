"""How a request's ε is divided, in exact arithmetic and from public values alone.

Each ε here is for one row: the request's, divided by the rows that one person may have.
"""

from dataclasses import dataclass
from fractions import Fraction

from dpparty.errors import InputError
from dpparty.privacy.weights import MIN_DRAW_EPSILON
from dpparty.protocol.request import Request
from dpparty.study.model import Study

TOTALS_SHARE = Fraction(2, 100)
GRID_DRAWS_SHARE = Fraction(70, 100)
GRID_LAST_TO_FIRST = 4
"""Early splits win by far and later ones narrowly, so the last round gets this many times more."""

ROUND_SIGNALS = (
    0, 100, 300, 800, 3500, 5000, 8000, 12_000, 25_000, 50_000, 120_000, 400_000, 2_000_000,
)  # fmt: skip
"""By default there is a round for each of these that ε × rows reaches."""


@dataclass(frozen=True)
class Budget:
    rounds: tuple[Fraction, ...]
    """The most that each round's draw may spend. A paper round may spend it twice."""
    counts: Fraction
    """The least that is left for the counts, on any path. They get all that the draws leave."""


def row_epsilon(study: Study, request: Request) -> Fraction:
    """A release that is ε/c-private for a row is ε-private for a person with up to c rows."""
    return request.epsilon / study.person.rows


def totals_epsilon(study: Study, request: Request) -> Fraction:
    return row_epsilon(study, request) * TOTALS_SHARE


def divide(study: Study, request: Request, noisy_rows: int) -> Budget:
    signal = row_epsilon(study, request) * max(noisy_rows, 0)
    return _budget(study, request, sum(signal >= least for least in ROUND_SIGNALS))


def validate(study: Study, request: Request) -> None:
    """Refuse, before any charge, a request that some noisy total would leave too small to draw."""
    budget = _budget(study, request, len(ROUND_SIGNALS))
    smallest = min((totals_epsilon(study, request), *budget.rounds))
    if smallest < MIN_DRAW_EPSILON:
        least = request.epsilon * MIN_DRAW_EPSILON / smallest
        raise InputError(
            f"ε = {float(request.epsilon):g} is too small to use: this study and request need "
            f"at least {float(least) * 1.01:.3g}. `dpparty plan` shows what an ε gives."
        )


def _budget(study: Study, request: Request, default_rounds: int) -> Budget:
    epsilon = row_epsilon(study, request)
    rounds = default_rounds if request.specializations is None else request.specializations
    rounds = min(rounds, sum(column.size - 1 for column in study.columns))
    if not rounds:
        return Budget((), epsilon * (1 - TOTALS_SHARE))
    if request.score == "paper":
        # A draw for each ordered column's first point; then each round's, and its children's.
        share, charges = Fraction(1, 2), sum(c.ordered for c in study.columns) + 2 * rounds
        draws = [epsilon * share / charges] * rounds
    else:
        share = GRID_DRAWS_SHARE
        parts = [max(rounds - 1, 1) + (GRID_LAST_TO_FIRST - 1) * done for done in range(rounds)]
        draws = [epsilon * share * part / sum(parts) for part in parts]
    return Budget(tuple(draws), epsilon * (1 - TOTALS_SHARE - share))
