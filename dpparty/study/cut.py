"""The cut: how far each column is generalized. Its cells partition all possible rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpparty.study.columns import Children, Node, codes_of
from dpparty.study.model import Study


@dataclass(frozen=True)
class Split:
    """One specialization: in column `column`, `children` take the place of `parent`."""

    column: int
    parent: Node
    children: Children


@dataclass(frozen=True)
class Cut:
    """`nodes[j]` partitions the codes of column j. Cells are in C order over the columns."""

    nodes: tuple[tuple[Node, ...], ...]

    @classmethod
    def root(cls, study: Study) -> "Cut":
        return cls(tuple((column.root,) for column in study.columns))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """NumPy allows 64 axes, so leave out the ones of length 1 before a reshape."""
        return tuple(len(nodes) for nodes in self.nodes)

    @cached_property
    def cells(self) -> int:
        return math.prod(self.shape)

    def apply(self, split: Split) -> "Cut":
        """The cut with the children in their parent's place."""
        nodes = self.nodes[split.column]
        at = nodes.index(split.parent)
        changed = (*nodes[:at], *split.children, *nodes[at + 1 :])
        return Cut((*self.nodes[: split.column], changed, *self.nodes[split.column + 1 :]))

    def positions(self, column: int) -> NDArray[np.int64]:
        """For each code of a column, the index of the node that holds it."""
        nodes = self.nodes[column]
        positions = np.empty(max(nodes).bit_length(), np.int64)
        for position, node in enumerate(nodes):
            positions[codes_of(node)] = position
        return positions
