"""The package's own loop on rows in the clear, for trying out defaults. It protects nothing.

One party holds all the rows and the other none, so a share is the value itself. The noise, the
budget, the candidates and the scores are the package's; only the secure steps are replaced.
"""

from functools import lru_cache
from itertools import groupby

import numpy as np

from dpparty.privacy.noise import add_noise, noise_scale, variance
from dpparty.protocol.budget import totals_epsilon
from dpparty.protocol.topdown import noisy_counts, select
from dpparty.release.metrics import score_cells
from dpparty.release.smoothing import class_probabilities
from dpparty.study.columns import codes_of


class PlainSelector:
    """Does what `TwoPartySelector` does, and adds up what that would cost."""

    leads = True

    def __init__(self, rng):
        self.rng = rng
        self.comparisons = self.candidates = self.draws = 0

    def maximum(self, shares, bound):
        assert shares.max(initial=0) <= bound
        self.comparisons += shares.size - shares[..., 0].size
        return shares.max(axis=-1)

    def draw(self, scores, bound, plan):
        self.draws += 1
        self.candidates += sum(map(len, scores))
        signed = [each.astype(np.int64) for each in scores]
        assert all(abs(each).max() <= bound for each in signed)
        return [int(np.argmax(plan.rate * s + self.rng.gumbel(size=len(s)))) for s in signed]


class EmptyPeer:
    """The channel to an owner with no rows: it answers with noise alone."""

    def __init__(self, epsilon):
        self.epsilon = epsilon

    def exchange(self, array):
        return add_noise(np.zeros_like(array), self.epsilon)

    def flush(self):
        pass


class ArraySnapshot:
    """Counts `codes[row, column]` and `classes[row]`, each row `repeats` times."""

    def __init__(self, study, codes, classes, repeats=1):
        self.study, self.classes, self.repeats = study, np.asarray(classes, np.int64), repeats
        self.codes = np.asarray(codes, np.int64).reshape(-1, len(study.columns)).T.copy()

    def cell_of_rows(self, cut, without=None):
        cells = np.zeros_like(self.classes)
        for column, nodes in enumerate(cut.nodes):
            if column != without and len(nodes) > 1:
                cells = cells * len(nodes) + cut.positions(column)[self.codes[column]]
        return cells

    def count(self, cut):
        return self._count(self.cell_of_rows(cut), cut.cells)

    def count_splits(self, cut, splits):
        by_code, whole = {}, self.cell_of_rows(cut)
        for column in {split.column for split in splits}:
            others, size = cut.cells // cut.shape[column], self.study.columns[column].size
            cells = whole if cut.shape[column] == 1 else self.cell_of_rows(cut, column)
            counts = self._count(self.codes[column] * others + cells, size * others)
            by_code[column] = counts.reshape(size, -1)
        arrays = []
        for column, group in groupby(splits, key=lambda split: split.column):
            children = [split.children for split in group]
            size = self.study.columns[column].size
            members = np.array([_members(child, size) for each in children for child in each])
            sums = (members @ by_code[column]).astype(np.int64)
            sums = sums.reshape(len(members), -1, self.study.target.size).swapaxes(0, 1)
            arrays += np.split(sums, np.cumsum([len(each) for each in children])[:-1], axis=1)
        return arrays

    def _count(self, cells, size):
        classes = self.study.target.size
        counts = np.bincount(cells * classes + self.classes, minlength=size * classes)
        return counts.reshape(size, classes) * self.repeats


@lru_cache(maxsize=1 << 14)
def _members(node, size):
    return np.bincount(codes_of(node), minlength=size).astype(float)


class NoPeer(EmptyPeer):
    """For one owner alone, who needs no second noise."""

    def exchange(self, array):
        return np.zeros_like(array)


def plain_release(study, request, snapshot, rng, owners=2):
    """The selection, all owners' noisy counts together, and the selector with its costs."""
    selector = PlainSelector(rng)
    peer = (EmptyPeer if owners == 2 else NoPeer)(totals_epsilon(study, request))
    selection = select(study, request, snapshot, peer, selector)
    counts = noisy_counts(selection, snapshot)
    if owners == 2:
        counts = add_noise(counts, selection.counts_row_epsilon)
    return selection, counts, selector


def plain_scores(study, request, train, test, owners=2):
    """One release's accuracy and AUC with the package's classifier, its cells, and its selector."""
    selection, counts, selector = plain_release(
        study, request, train, np.random.default_rng(), owners
    )
    grid = counts.reshape(*(size for size in selection.cut.shape if size > 1), -1)
    noise = owners * variance(noise_scale(selection.counts_row_epsilon))
    result = score_cells(class_probabilities(grid, noise), test.count(selection.cut), study.classes)
    return result.accuracy, result.auc, selection.cut.cells, selector


def encoded_snapshot(study, table, repeats=1):
    from dpparty.tables.rows import encode_rows  # slow to import

    rows = encode_rows(study, table, need_target=True)
    return ArraySnapshot(study, rows.codes, rows.target, repeats)
