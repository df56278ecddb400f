"""Pairs of samples that each fit the other's recorded parents and offspring."""

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.compute.arrays import Array, Indexes
from genomerit.selection.parentage.family import Family

_MOST_RELATIVES = 0.75
_COINCIDENCES = 0.05


def _graph(pairs: Array, size: int) -> sparse.csr_array:
    """Symmetric, with a 1 for each pair."""
    both = np.unique(np.concatenate([pairs, pairs[:, ::-1]]) @ np.array([size, 1]))
    return sparse.csr_array((np.ones(len(both), np.intp), np.divmod(both, size)), (size, size))


def find_swaps(family: Family, tested: Indexes, failed: Indexes, fitting: Indexes) -> pd.DataFrame:
    """From rows of (child, parent): the recorded links that were tested, those that failed, and all that fit.

    `relatives` counts the links that the exchange would mend.
    """
    relatives, faults, fits = (_graph(own, family.genotyped) for own in (tested, failed, fitting))
    counts, fault_counts = relatives.sum(axis=1), faults.sum(axis=1)
    suspects = np.flatnonzero(fault_counts)
    mended = (faults[suspects] @ fits[:, suspects]).tocoo()
    first, second = suspects[mended.row], suspects[mended.col]
    # A link between the two themselves holds or fails whichever is which.
    between = relatives[first].multiply(sparse.eye_array(family.genotyped, format="csr")[second]).sum(axis=1)
    kept = relatives[first].multiply(fits[second]).sum(axis=1)
    better = (kept >= _MOST_RELATIVES * (counts[first] - between)) & (kept + between > (counts - fault_counts)[first])
    moves = pd.DataFrame({"first": first, "second": second, "relatives": mended.data})[better]
    swaps = moves.merge(moves, left_on=["first", "second"], right_on=["second", "first"], suffixes=("", "_back"))
    swaps = swaps.assign(relatives=swaps["relatives"] + swaps["relatives_back"])
    swaps = swaps[swaps["relatives"] == swaps.groupby("first")["relatives"].transform("max")]
    swaps = swaps[~swaps.duplicated("first", keep=False) & ~swaps.duplicated("second", keep=False)]
    swaps = swaps[swaps.duplicated("relatives", keep=False) & swaps["second"].isin(swaps["first"])]
    # Among many wrong sires from a few families, some two are each other's by chance.
    shares = np.unique(tested[:, 1], return_counts=True)[1] / max(len(tested), 1)
    lone = np.sum(fault_counts[failed[:, 0]] == 1)
    by_chance = lone * (lone - 1) / 2 * np.sum(shares**2) ** 2
    swaps = swaps[(swaps["first"] < swaps["second"]) & ((swaps["relatives"] > 2) | (by_chance < _COINCIDENCES))]
    return pd.DataFrame(swaps[["first", "second", "relatives"]].sort_values("first", ignore_index=True))
