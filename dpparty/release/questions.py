"""Counting rows that meet conditions, with an interval for the noise."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from numbers import Real

import numpy as np

from dpparty.errors import InputError
from dpparty.release import csv_files
from dpparty.release.contents import Contents
from dpparty.study.columns import (
    EPOCH,
    MISSING_LABEL,
    ROOT_LABEL,
    CategoricalColumn,
    Column,
    Node,
    NumericColumn,
    span,
)
from dpparty.study.files import suggest

_LABELS_SHOWN = 12


@dataclass(frozen=True)
class Count:
    """A sum of noisy counts: unbiased, so a small one may be negative."""

    estimate: int
    low: int
    high: int
    confidence: float

    @property
    def interval(self) -> tuple[int, int]:
        return self.low, self.high

    def __str__(self) -> str:
        share = f"{100 * self.confidence:g}%"
        return f"{self.estimate:,} ({share} interval: {self.low:,} to {self.high:,})"


def count(release: Contents, conditions: Mapping[str, object], confidence: float) -> Count:
    if not (isinstance(confidence, float) and 0 < confidence <= 0.999999):
        raise InputError(f"confidence must be between 0 and 0.999999, not {confidence!r}.")
    positions = {column.name: j for j, (column, _) in enumerate(release.axes)}
    chosen = [np.arange(len(nodes)) for _, nodes in release.axes]
    for name, condition in conditions.items():
        if name not in positions:
            raise InputError(f"The release has no column {name!r}.{suggest(name, positions)}")
        j = positions[name]
        chosen[j] = np.array(_nodes_meeting(*release.axes[j], condition), np.intp)
    counts = release.grid[np.ix_(*(chosen[j] for j in (*release.split_columns, -1)))]
    if not all(map(len, chosen)):
        return Count(0, 0, 0, confidence)
    total, error_bar = int(counts.sum()), release.error_bar(counts.size, confidence)
    return Count(total, total - error_bar, total + error_bar, confidence)


def _nodes_meeting(column: Column, nodes: tuple[Node, ...], condition: object) -> list[int]:
    labels = csv_files.labels(column, nodes)
    known = dict(zip(labels, nodes, strict=True)) | {ROOT_LABEL: column.root}
    if column.has_missing:
        known[MISSING_LABEL] = column.root ^ column.present(column.root)
    parts = [_codes(column, known, term) for term in _terms(column, condition)]
    asked = 0
    for part in parts:
        asked |= part or 0
    if None not in parts and all(node & asked in (0, node) for node in nodes):
        return [position for position, node in enumerate(nodes) if node & asked]
    if len(nodes) == 1:
        advice = f"This release did not split {column.name}, so it says nothing about it."
    elif None not in parts and all(
        node & asked in (0, node, column.present(node)) for node in nodes
    ):
        advice = (
            f"Rows with no {column.name} share that cell. To count them too, ask for "
            f"{[*_terms(column, condition), None]!r}."
        )
    else:
        more = ", …" if labels[_LABELS_SHOWN:] else ""
        advice = f"Ask for whole labels: {', '.join(labels[:_LABELS_SHOWN])}{more}"
    raise InputError(f"{column.name} = {condition!r} would split a cell. {advice}")


def _terms(column: Column, condition: object) -> list[object]:
    """A condition's alternatives. For numbers and dates, a tuple is one range."""
    if isinstance(condition, tuple) and isinstance(column, NumericColumn):
        return [condition]
    if isinstance(condition, list | tuple | set | frozenset | np.ndarray):
        return list(condition)
    return [condition]


def _codes(column: Column, labels: Mapping[str, Node], term: object) -> Node | None:
    """The codes that one alternative covers, or None if it covers only a part of some code."""
    if isinstance(term, str) and term in labels:
        return labels[term]
    if _is_missing(column, term):
        return labels.get(MISSING_LABEL, 0)
    if isinstance(column, CategoricalColumn):
        return _named(column, term)
    if not (isinstance(term, tuple) and len(term) == 2):
        raise InputError(
            f"{column.name} = {term!r} would split a cell. Give a range as (low, high), with None "
            f"for an open end, or a label such as {next(iter(labels))!r}."
        )
    low = -np.inf if term[0] is None else _number(column, term[0])
    high = np.inf if term[1] is None else _number(column, term[1])
    if not low < high:
        raise InputError(f"{column.name} = {term!r} is empty: a range leaves out its upper end.")
    # The study's own bounds stand for the open ends.
    edges = {point: code for code, point in enumerate(column.points, 1)}
    start = edges.get(low, 0 if low <= column.low else None)
    stop = edges.get(high, column.bins if high > column.high else None)
    return None if start is None or stop is None else span(start, stop)


def _is_missing(column: Column, term: object) -> bool:
    nulls = () if isinstance(term, str) else ("None", "nan", "<NA>", "NaT")
    return str(term).strip() in ("", *column.missing, *nulls)


def _named(column: CategoricalColumn, term: object) -> Node | None:
    text = str(int(term) if isinstance(term, float) and term.is_integer() else term).strip()
    codes: list[tuple[str, Node | None]] = [*column.named_nodes.items()]
    codes += [(value, None) for value, _ in column.exact]  # one of several values with one code
    for fold in (str, str.casefold):
        for name, node in codes:
            if fold(name) == fold(text):
                return node
    if column.other_code is not None or text.startswith(tuple(dict(column.prefixes))):
        return None
    raise InputError(f"{column.name} has no value {text!r}.{suggest(text, column.named_nodes)}")


def _number(column: NumericColumn, end: object) -> float:
    if column.kind == "number" and isinstance(end, Real):
        return float(end)
    if column.kind == "date" and isinstance(end, str | date):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(str(end)).replace(tzinfo=None)
            return (moment - datetime.combine(EPOCH, time())) / timedelta(days=1)
    wanted = "a number" if column.kind == "number" else "a date such as 2020-12-31"
    raise InputError(f"Each end of a range of {column.name} is {wanted} or None, not {end!r}.")
