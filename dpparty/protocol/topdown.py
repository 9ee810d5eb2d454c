"""The release as one owner runs it; the other runs the same code on its own rows.

After Alhadidi, Mohammed, Fung and Debbabi, "Secure Distributed Framework for Achieving
ε-Differential Privacy" (PETS 2012). What is sent, and how much, follows from the study, the
request, the noisy totals and earlier winners.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from dpparty.crypto.channel import Channel
from dpparty.privacy.mechanism import Selector
from dpparty.privacy.noise import add_noise
from dpparty.protocol.budget import divide, totals_epsilon
from dpparty.protocol.draws import Draws
from dpparty.protocol.grid import GridScore, class_weights
from dpparty.protocol.paper import PaperScore
from dpparty.protocol.request import Request
from dpparty.protocol.selection import Selection
from dpparty.study.cut import Cut
from dpparty.study.model import Study
from dpparty.tables.snapshot import Counts, Snapshot

Progress = Callable[[int, int, str], None]
"""Gets the rounds done, the rounds planned and a line of text: public values only."""


def select(
    study: Study,
    request: Request,
    snapshot: Snapshot,
    channel: Channel,
    selector: Selector,
    progress: Progress = lambda done, total, text: None,
) -> Selection:
    """Choose the cut. The request must have passed `validate`; nothing here refuses."""
    cut = Cut.root(study)
    for_totals = totals_epsilon(study, request)
    totals = _noisy_totals(snapshot.count(cut)[0], for_totals, channel)
    budget = divide(study, request, sum(totals))
    draws = Draws(selector, study.person.rows)
    noise = math.ceil(1 / for_totals)
    # No count passes its class's total, and two noises pass 16 scales once in a million times.
    # Counts are saturated at this public bound; one that is too low costs accuracy, never privacy.
    cap = max(*totals, 0) + 16 * noise
    score = (
        PaperScore(study, snapshot, draws, budget, cap)
        if request.score == "paper"
        else GridScore(study, snapshot, draws, budget, cap, class_weights(totals, 4 * noise))
    )

    rounds = len(budget.rounds)
    progress(0, rounds, "Exchanged noisy class totals")
    for turn in range(rounds):
        winner = score.choose(cut, turn)
        if winner is None:
            break
        cut = cut.apply(winner)
        progress(turn + 1, rounds, f"Split {study.columns[winner.column].name}")
    channel.flush()

    for_totals *= study.person.rows
    for_counts = request.epsilon - for_totals - sum(step.epsilon for step in draws.steps)
    return Selection(cut, tuple(draws.steps), totals, for_totals, for_counts, study.person.rows)


def noisy_counts(selection: Selection, snapshot: Snapshot) -> Counts:
    """This owner's count of every cell and class, with noise at the full scale. Call it once."""
    return add_noise(snapshot.count(selection.cut), selection.counts_row_epsilon)


def _noisy_totals(own: Counts, epsilon: Fraction, channel: Channel) -> tuple[int, ...]:
    ours = add_noise(own, epsilon)
    theirs = channel.exchange(ours)
    return tuple(a + b for a, b in zip(ours.tolist(), theirs.tolist(), strict=True))
