"""Which splits a round offers. They follow from the study and the cut, never from a count."""

from dpparty.study.cut import Cut, Split
from dpparty.study.limits import MAX_COUNTS
from dpparty.study.model import Study


def added_cells(cut: Cut, split: Split) -> int:
    return cut.cells // cut.shape[split.column] * (len(split.children) - 1)


def fits(study: Study, cut: Cut, split: Split) -> bool:
    return (cut.cells + added_cells(cut, split)) * study.target.size <= MAX_COUNTS


def grid_candidates(study: Study, cut: Cut) -> list[Split]:
    splits = (
        Split(index, node, children)
        for index, column in enumerate(study.columns)
        for node in cut.nodes[index]
        for children in column.splits(node)
    )
    return [split for split in splits if fits(study, cut, split)]
