"""Taking the weakest links out of a pedigree until nobody is their own ancestor."""

import numpy as np

from genomerit.compute import descent
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.data.pedigree import UNKNOWN
from genomerit.selection.parentage.family import in_loops


def weakest_links(parents: Indexes, strengths: Floats) -> Mask:
    """Which of (individuals, 2) parents to remove: one from each loop."""
    looped = in_loops(parents)
    members, removed = np.flatnonzero(looped.any(axis=1)), np.zeros(parents.shape, np.bool_)
    left = np.ascontiguousarray(np.where(looped[members], np.searchsorted(members, parents[members]), UNKNOWN).T)
    while len(loop := descent.ancestry(np.arange(len(members)), *left)[1]):
        roles = (left[0, loop] != np.roll(loop, -1)).astype(np.intp)
        weakest = np.argmin(strengths[members[loop], roles])
        left[roles[weakest], loop[weakest]] = UNKNOWN
        removed[members[loop[weakest]], roles[weakest]] = True
    return removed
