"""The public outcome of the selection. Both owners hold the same one."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from dpparty.errors import InputError
from dpparty.study.columns import Node, bounds
from dpparty.study.cut import Cut, Split
from dpparty.study.limits import MAX_VALUES

StepKind = Literal["specialization", "split points"]


@dataclass(frozen=True)
class Step:
    """One charge for a draw, or for draws over disjoint rows that share it."""

    kind: StepKind
    epsilon: Fraction
    candidates: int
    splits: tuple[Split, ...]
    """The winners. Only a specialization's, which is single, changes the cut."""


@dataclass(frozen=True)
class Selection:
    """Every ε here is for one person: totals, steps and counts add up to the request's."""

    cut: Cut
    steps: tuple[Step, ...]
    class_totals: tuple[int, ...]
    """Both owners' noisy class totals, added: two noises each. They may be negative."""
    totals_epsilon: Fraction
    counts_epsilon: Fraction
    rows_per_person: int
    """Noise is drawn at ε divided by this."""

    def __post_init__(self) -> None:
        if min(self.totals_epsilon, self.counts_epsilon) <= 0 or self.rows_per_person < 1:
            raise ValueError("noise needs an ε above 0")

    @property
    def totals_row_epsilon(self) -> Fraction:
        """Each owner's noise on a class total has scale 1 over this."""
        return self.totals_epsilon / self.rows_per_person

    @property
    def counts_row_epsilon(self) -> Fraction:
        """Each owner's noise on a cell's count has scale 1 over this."""
        return self.counts_epsilon / self.rows_per_person

    @property
    def specializations(self) -> tuple[Split, ...]:
        """The splits that lead from the root to the cut, in order."""
        return tuple(step.splits[0] for step in self.steps if step.kind == "specialization")

    def to_json(self) -> dict[str, Any]:
        """Nodes and fractions are text, so that any JSON reader keeps them exact."""
        return {
            "cut": [[_node_to_json(node) for node in nodes] for nodes in self.cut.nodes],
            "steps": [_step_to_json(step) for step in self.steps],
            "class_totals": list(self.class_totals),
            "totals_epsilon": str(self.totals_epsilon),
            "counts_epsilon": str(self.counts_epsilon),
            "rows_per_person": self.rows_per_person,
        }

    @classmethod
    def from_json(cls, data: Any) -> "Selection":
        try:
            return cls(
                Cut(tuple(map(_nodes_from_json, data["cut"]))),
                tuple(map(_step_from_json, data["steps"])),
                tuple(map(int, data["class_totals"])),
                _epsilon_from_json(data["totals_epsilon"]),
                _epsilon_from_json(data["counts_epsilon"]),
                int(data["rows_per_person"]),
            )
        except (ArithmeticError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The stored selection is damaged: {error!r}.") from None


def _step_to_json(step: Step) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "epsilon": str(step.epsilon),
        "candidates": step.candidates,
        "splits": [
            {"column": split.column, "children": [_node_to_json(child) for child in split.children]}
            for split in step.splits
        ],
    }


def _step_from_json(data: Any) -> Step:
    splits = []
    for split in data["splits"]:
        children = _nodes_from_json(split["children"])
        splits.append(Split(int(split["column"]), sum(children), children))
    return Step(
        data["kind"], _epsilon_from_json(data["epsilon"]), int(data["candidates"]), tuple(splits)
    )


def _epsilon_from_json(text: Any) -> Fraction:
    if not re.fullmatch(r"\d{1,200}(/\d{1,200})?", text):  # Fraction("1e999999999") would hang
        raise ValueError("an ε is not a plain fraction")
    return Fraction(text)


def _node_to_json(node: Node) -> str:
    """The first code, then the mask from there on in hex: `3:7` is codes 3, 4 and 5."""
    start = bounds(node)[0]
    return f"{start}:{node >> start:x}"


def _nodes_from_json(texts: Any) -> tuple[Node, ...]:
    if len(texts) > MAX_VALUES + 1:
        raise ValueError("a column has too many nodes")
    nodes = []
    for text in texts:
        found = re.fullmatch(r"(\d+):([0-9a-f]*[13579bdf])", text)
        if not found or int(found[1]) > MAX_VALUES:
            raise ValueError("a node is not a set of codes")
        nodes.append(int(found[2], 16) << int(found[1]))
    return tuple(nodes)
