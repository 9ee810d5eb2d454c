"""The bytes of `release.csv` and `labels.csv`, and the way back from the first."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import product

import numpy as np

from dpparty.errors import InputError
from dpparty.release.estimate import Counts
from dpparty.study.columns import CategoricalColumn, Column, Node, NumericColumn, codes_of
from dpparty.study.cut import Cut
from dpparty.study.model import COUNT_COLUMNS, Study

_COUNTS = re.compile(rb"(-?\d{1,13}),(\d{1,13})\n")  # so that no sum of them passes 64 bits

Axis = tuple[Column, tuple[Node, ...]]


def axes(study: Study, cut: Cut) -> list[Axis]:
    """Each column with its nodes, the target last. The rows of a release are in this C order."""
    classes = tuple(1 << code for code in range(study.target.size))
    return [*zip(study.columns, cut.nodes, strict=True), (study.target, classes)]


def labels(column: Column, nodes: tuple[Node, ...]) -> list[str]:
    return [column.label(node) for node in nodes]


def write_counts(study: Study, cut: Cut, noisy: Counts, estimate: Counts) -> bytes:
    rows = zip(_row_starts(study, cut), noisy.flat, estimate.flat, strict=True)
    return _header(study) + b"".join(b"%b%d,%d\n" % row for row in rows)


def read_counts(study: Study, cut: Cut, data: bytes) -> tuple[Counts, Counts]:
    """The noisy counts and estimates by cell and class. Every row must have the cut's labels."""
    header = _header(study)
    if not data.startswith(header):
        raise InputError("release.csv, line 1: the header is not the study's.")
    at, numbers = len(header), []
    for row, start in enumerate(_row_starts(study, cut), 1):
        found = _COUNTS.match(data, at + len(start))
        if not (found and data.startswith(start, at)):
            raise InputError(f"release.csv, row {row}: it is not the cut's cell with two counts.")
        numbers.append((int(found[1]), int(found[2])))
        at = found.end()
    if at != len(data):
        raise InputError("release.csv has more rows than the cut has cells.")
    table = np.array(numbers, np.int64).reshape(cut.cells, study.target.size, 2)
    return table[..., 0], table[..., 1]


def write_labels(study: Study, cut: Cut) -> bytes:
    lines = [_line("column", "label", "match", "value", "low", "high")]
    for column, nodes in axes(study, cut):
        rules = _rules(column) if isinstance(column, CategoricalColumn) else {}
        for node, label in zip(nodes, labels(column, nodes), strict=True):
            covered = [rule for code in codes_of(node).tolist() for rule in rules.get(code, ())]
            if isinstance(column, NumericColumn) and column.present(node):
                ends = ("" if end is None else column.format(end) for end in column.interval(node))
                covered.append(("interval", "", *ends))
            if column.covers_missing(node):
                spellings = dict.fromkeys(("", *column.missing))
                covered += [("missing", f"{{{text}}}", "", "") for text in spellings]
            lines += [_line(_as_text(column.name), label, *rule) for rule in covered]
    return b"".join(lines)


def _rules(column: CategoricalColumn) -> dict[int, list[tuple[str, ...]]]:
    """How raw values reach each code. Braces keep a value from being read as a formula or date."""
    rules: dict[int, list[tuple[str, ...]]] = {}
    for match, entries in (("value", column.exact), ("prefix", column.prefixes)):
        for text, code in entries:
            rules.setdefault(code, []).append((match, f"{{{text}}}", "", ""))
    if column.other_code is not None:
        rules.setdefault(column.other_code, []).append(("other", "", "", ""))
    return rules


def _header(study: Study) -> bytes:
    names = (_as_text(column.name) for column in (*study.columns, study.target))
    return _line(*names, *COUNT_COLUMNS)


def _row_starts(study: Study, cut: Cut) -> Iterator[bytes]:
    fields = [[_line(label, "")[:-1] for label in labels(*axis)] for axis in axes(study, cut)]
    return map(b"".join, product(*fields))


def _as_text(name: str) -> str:
    """A column's name in a form that a spreadsheet won't run as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _line(*fields: str) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(fields)  # its own "\r\n" makes it quote either character
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"
