"""A study's columns: their finest public bins (codes), and how sets of codes split and read.

Every raw value maps to one code in `range(column.size)`. Missing, where it is allowed, is the last.
"""

from collections.abc import Callable
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from dpparty.study.limits import MAX_GROUPS, MAX_SPLIT_POINTS, MAX_VALUES

Node: TypeAlias = int
"""A set of one column's codes, as a bit mask."""

Children: TypeAlias = tuple[Node, ...]

EPOCH = date(1970, 1, 1)
ROOT_LABEL = "*"
MISSING_LABEL = "(missing)"
_LABEL_LENGTH = 500  # a label is repeated on many rows; labels.csv lists all of its values
_ESCAPES = str.maketrans({"|": "\\|", "\\": "\\\\"})


def span(start: int, stop: int) -> Node:
    """The node of the codes in `range(start, stop)`."""
    return (1 << stop) - (1 << start)


def bounds(node: Node) -> tuple[int, int]:
    """The smallest `range(start, stop)` that holds the node's codes."""
    return (node & -node).bit_length() - 1, node.bit_length()


def codes_of(node: Node) -> NDArray[np.intp]:
    """The node's codes, in order."""
    packed = np.frombuffer(node.to_bytes(node.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


class Public(BaseModel):
    """An immutable public value, checked when it is read back from JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _Column(Public):
    name: str
    missing: tuple[str, ...] = ()
    """The spellings of a missing value, besides the empty cell."""
    has_missing: bool = True
    """False for the target (such a row is left out) and for `missing = false` (an error)."""

    @property
    def bins(self) -> int:
        """The number of codes, without missing."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return self.bins + self.has_missing

    @property
    def root(self) -> Node:
        return span(0, self.size)

    def present(self, node: Node) -> Node:
        """The node without missing."""
        return node & span(0, self.bins)

    def covers_missing(self, node: Node) -> bool:
        return bool(node >> self.bins)

    def splits(self, node: Node) -> list[Children]:
        """The ways to specialize a node. Missing stays with the last child, or leaves alone."""
        present = self.present(node)
        missing = node ^ present
        if not present:
            return []
        splits = [(*parts[:-1], parts[-1] | missing) for parts in self._split(present)]
        return [*splits, (present, missing)] if missing else splits

    def label(self, node: Node) -> str:
        """The node as `release.csv` writes it. Disjoint nodes have different labels."""
        if node == self.root:
            return ROOT_LABEL
        present = self.present(node)
        parts = [self._label(present)] if present else []
        return "|".join(parts + [MISSING_LABEL] * self.covers_missing(node))

    def _split(self, node: Node) -> list[Children]:
        raise NotImplementedError

    def _label(self, node: Node) -> str:
        raise NotImplementedError


class NumericColumn(_Column):
    """Numbers, or dates as days since `EPOCH`. A value's code is the number of points <= it."""

    kind: Literal["number", "date"] = "number"
    low: float
    high: float
    """The public range, both ends included. A value outside it falls in the first or last bin."""
    points: tuple[float, ...] = Field(max_length=MAX_SPLIT_POINTS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(left >= right for left, right in pairwise(self.points)):
            raise ValueError("split points must rise")
        first, last = (date.min - EPOCH).days, (date.max - EPOCH).days
        ends = (self.low, self.high, *self.points)
        if self.kind == "date" and not all(first <= day <= last for day in ends):
            raise ValueError("a date is outside the calendar")
        return self

    @property
    def bins(self) -> int:
        return len(self.points) + 1

    @property
    def ordered(self) -> bool:
        return True

    def interval(self, node: Node) -> tuple[float | None, float | None]:
        """The node covers `low <= value < high`; None is an open end. Not for missing alone."""
        start, stop = bounds(self.present(node))
        edges = (None, *self.points, None)
        return edges[start], edges[stop]

    def format(self, value: float) -> str:
        if self.kind == "date":
            return (EPOCH + timedelta(days=value)).isoformat()
        return repr(value).removesuffix(".0")

    def _split(self, node: Node) -> list[Children]:
        return _split_in_order(node)

    def _label(self, node: Node) -> str:
        low, high = self.interval(node)
        left = "(-inf" if low is None else f"[{self.format(low)}"
        return f"{left},{'inf' if high is None else self.format(high)})"


class CategoricalColumn(_Column):
    """Listed values. A raw value takes its `exact` code, else a prefix's, else `other_code`."""

    kind: Literal["category"] = "category"
    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_VALUES)
    """What each code is called in a label."""
    exact: tuple[tuple[str, int], ...]
    """(raw value, code). Several values may share a code."""
    prefixes: tuple[tuple[str, int], ...] = ()
    """(start of a raw value, code), from patterns such as `250*`. Longest first; the first wins."""
    other_code: int | None = None
    ordered: bool = False
    groups: tuple[tuple[str, int, int], ...] = Field(default=(), max_length=MAX_GROUPS)
    """The hierarchy: (name, start, stop) over `range(start, stop)` of codes, parents first."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        used = [code for _, code in self.exact + self.prefixes] + [self.other_code or 0]
        if not all(0 <= code < self.bins for code in used) or not all(
            0 <= start < stop <= self.bins for _, start, stop in self.groups
        ):
            raise ValueError("a code is out of range")
        if len(set(self.names)) < self.bins:
            raise ValueError("two values have one name")
        return self

    @property
    def bins(self) -> int:
        return len(self.names)

    @cached_property
    def named_nodes(self) -> dict[str, Node]:
        """Each value and group by name. A name that means two things stays with the value."""
        nodes: dict[str, Node] = {}
        for name, start, stop in self.groups:
            nodes.setdefault(name, span(start, stop))
        nodes.pop(ROOT_LABEL, None)
        return nodes | {name: 1 << code for code, name in enumerate(self.names)}

    @cached_property
    def _groups_at(self) -> dict[int, list[Node]]:
        """The groups that start at each code, widest first."""
        groups: dict[int, list[Node]] = {}
        for _, start, stop in self.groups:
            groups.setdefault(start, []).append(span(start, stop))
        return groups

    @cached_property
    def _node_names(self) -> dict[Node, str]:
        # A group of one value reads as the group: that is the level the hierarchy asked for.
        return {node: name for name, node in reversed(self.named_nodes.items())}

    def _split(self, node: Node) -> list[Children]:
        if self.ordered:
            return _split_in_order(node)
        parts = self._cover(node, lambda group: group != node)
        if len(parts) == 1:
            return []
        if self.groups or len(parts) == 2:
            return [parts]
        return [(part, node ^ part) for part in parts]

    def _label(self, node: Node) -> str:
        names = self._node_names
        parts = self._cover(node, names.__contains__)
        shown = [names[parts[0]].translate(_ESCAPES)]
        for part in parts[1:]:
            if sum(map(len, shown)) + len(shown) > _LABEL_LENGTH:
                shown.append(f"+{len(parts) - len(shown)} more")
                break
            shown.append(names[part].translate(_ESCAPES))
        return "{" + "|".join(shown) + "}"

    def _cover(self, node: Node, usable: Callable[[Node], bool]) -> Children:
        """The widest usable groups and the single codes that make up the node, in code order."""
        parts = []
        while node:
            code = bounds(node)[0]
            groups = (g for g in self._groups_at.get(code, ()) if g & node == g and usable(g))
            parts.append(next(groups, 1 << code))
            node ^= parts[-1]
        return tuple(parts)


Column: TypeAlias = Annotated[NumericColumn | CategoricalColumn, Field(discriminator="kind")]


def _split_in_order(node: Node) -> list[Children]:
    start, stop = bounds(node)
    return [(span(start, at), span(at, stop)) for at in range(start + 1, stop)]
