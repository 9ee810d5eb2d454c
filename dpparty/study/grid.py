"""Split points for a column that gives only its range. Exact, so every machine gets the same."""

import math
from datetime import date
from fractions import Fraction

EVEN_POINTS = 50
GEOMETRIC_POINTS = 60
_STEPS = (1, 2, 5)
_LADDERS = (
    (10, 12, 14, 16, 18, 20, 25, 30, 35, 40, 50, 60, 70, 80),
    (10, 15, 20, 30, 40, 50, 70),
    (10, 20, 30, 50),
    (10, 20, 50),
    (10, 30),
    (10,),
)
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 2400)
_WHOLE_FROM = 12
"""A narrower range with whole bounds, such as [0, 1] or [0, 10], may well hold fractions."""


def number_points(low: Fraction, high: Fraction) -> list[Fraction]:
    """Round numbers in (low, high]: evenly spaced, and closer together toward zero.

    Amounts and counts crowd near zero, far below the bound that a study must give for them.
    """
    whole = low.denominator == high.denominator == 1 and high - low >= _WHOLE_FROM
    step = _round_step(max((high - low) / EVEN_POINTS, Fraction(whole)))
    points = {step * n for n in range(math.floor(low / step), math.floor(high / step) + 1)}
    points |= _geometric_points(low, high, step, whole)
    return sorted(point for point in points if low < point <= high)


def date_points(low: date, high: date) -> list[date]:
    """Evenly spaced days in (low, high]; in a range of over a year, firsts of months or years."""
    first, last = (12 * day.year + day.month - 1 for day in (low, high))
    if last - first <= 12:
        days = range(low.toordinal(), high.toordinal() + 1)
        return [date.fromordinal(day) for day in days[:: -(-len(days) // EVEN_POINTS)][1:]]
    step = next(step for step in _MONTH_STEPS if last - first <= step * EVEN_POINTS)
    months = (month for month in range(first + 1, last + 1) if month % step == 0)
    return [date(month // 12, month % 12 + 1, 1) for month in months]


def _geometric_points(low: Fraction, high: Fraction, step: Fraction, whole: bool) -> set[Fraction]:
    """The densest ladder around zero that is short enough, where it is finer than the steps."""
    top = _decade(step)
    bottom = max(0, top - 8) if whole else top - 1
    for ladder in _LADDERS:
        rungs = [Fraction(10) ** (n - 1) * m for n in range(bottom, top + 2) for m in ladder]
        points = {
            point
            for rung in rungs
            for point in (rung, -rung)
            if low < point <= high and rung < 4 * step and (rung.denominator == 1 or not whole)
        }
        if len(points) <= GEOMETRIC_POINTS:
            break
    return points


def _round_step(least: Fraction) -> Fraction:
    unit = Fraction(10) ** _decade(least)
    return next(unit * step for step in (*_STEPS, 10) if unit * step >= least)


def _decade(value: Fraction) -> int:
    """⌊log10(value)⌋."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1
