"""Taking the weakest links out of a pedigree until nobody is their own ancestor."""

import numpy as np

from genomerit.compute import descent
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.data.pedigree import UNKNOWN
from genomerit.selection.parentage.family import in_loops, loop_labels


def weakest_links(parents: Indexes, strengths: Floats) -> Mask:
    """Which of (individuals, 2) parents to remove: one from each loop."""
    looped, removed = in_loops(parents), np.zeros(parents.shape, np.bool_)
    if not len(involved := np.flatnonzero(looped.any(axis=1))):
        return removed
    labels = loop_labels(parents)[involved]
    order = np.argsort(labels, kind="stable")
    for members in np.split(involved[order], np.flatnonzero(np.diff(labels[order])) + 1):
        left = np.ascontiguousarray(np.where(looped[members], np.searchsorted(members, parents[members]), UNKNOWN).T)
        while len(loop := descent.ancestry(np.arange(len(members)), *left)[1]):
            roles = (left[0, loop] != np.roll(loop, -1)).astype(np.intp)
            weakest = np.argmin(strengths[members[loop], roles])
            left[roles[weakest], loop[weakest]] = UNKNOWN
            removed[members[loop[weakest]], roles[weakest]] = True
    return removed
