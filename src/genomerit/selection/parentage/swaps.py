"""Pairs of samples that each fit the other's recorded parents and offspring."""

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.compute.arrays import Array, Indexes

_MOST_RELATIVES = 0.75
_COINCIDENCES = 0.05


def _graph(pairs: Indexes, size: int) -> sparse.csr_array:
    """Symmetric, with a 1 for each pair."""
    both = np.unique(np.concatenate([pairs, pairs[:, ::-1]]) @ np.array([size, 1]))
    return sparse.csr_array((np.ones(len(both), np.intp), np.divmod(both, size)), (size, size))


def _entries(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    return np.asarray(matrix[rows, columns]) if len(rows) else np.empty(0, np.intp)


def find_swaps(size: int, tested: Indexes, failed: Indexes, fitting: Indexes) -> pd.DataFrame:
    """From rows of (child, parent): the recorded links that were tested, those that failed, and all that fit.

    `relatives` counts the links that the exchange would mend, less any that it would break.
    """
    relatives, faults, fits = (_graph(own, size) for own in (tested, failed, fitting))
    counts, fault_counts = relatives.sum(axis=1), faults.sum(axis=1)
    # A dam who was swapped with her calf may have no failed link, since theirs holds whichever is which.
    mending = faults @ fits
    possible = mending.multiply(mending.T) + relatives.multiply(mending + mending.T)
    pairs = np.column_stack(sparse.triu(possible, 1).nonzero())
    first, second = pairs.T
    linked, broken = _entries(relatives, first, second), _entries(faults, first, second)
    chosen = np.unique(pairs)
    holding = relatives[chosen] @ fits
    gains, fitted = np.zeros(len(pairs), np.intp), np.ones(len(pairs), np.bool_)
    for place, sample in ((first, second), (second, first)):
        after = _entries(holding, np.asarray(np.searchsorted(chosen, place)), sample)
        gains += after - (counts[place] - fault_counts[place] - (linked - broken))
        fitted &= after >= _MOST_RELATIVES * (counts[place] - linked)
    swaps = pd.DataFrame({"first": first, "second": second, "relatives": gains})[fitted & (gains > 0)]

    # Each sample is in one swap at most: its best, if that has no equal.
    ends = swaps.melt("relatives", value_name="sample", ignore_index=False)
    ends = ends[ends["relatives"] == ends.groupby("sample")["relatives"].transform("max")]
    ends = ends[~ends.duplicated("sample", keep=False)]
    swaps = swaps.loc[ends.index[ends.index.duplicated()]]
    # Among many wrong sires from a few families, some two are each other's by chance.
    shares = np.unique(tested[:, 1], return_counts=True)[1] / max(len(tested), 1)
    lone = np.sum(counts[failed[:, 0]] == 1)
    by_chance = lone * (lone - 1) / 2 * np.sum(shares**2) ** 2
    sure = (swaps["relatives"] > 2) | (linked[swaps.index] > 0) | (by_chance < _COINCIDENCES)
    swaps = swaps[sure].assign(offspring=np.isin(pairs[swaps.index[sure]], tested[:, 1]).sum(axis=1))
    # Two swapped calves make their dams look swapped too. The best swap, and else the younger, explains the links.
    explained, kept = np.zeros(size, np.bool_), []
    for row in swaps.sort_values(["relatives", "offspring"], ascending=[False, True]).index:
        if not explained[faults[pairs[row]].indices].all():
            explained[pairs[row]] = True
            kept.append(row)
    return pd.DataFrame(swaps.loc[sorted(kept), ["first", "second", "relatives"]].reset_index(drop=True))
