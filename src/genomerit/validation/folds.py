"""Ways to divide a trait's records into training and test sets. No individual ever has records in both."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.data.markers import natural_key


@dataclass(frozen=True, eq=False)
class Fold:
    """The masks are over the trait's records. A record may be in neither."""

    repeat: int
    name: int | str
    training: Mask
    test: Mask

    def among(self, records: Mask) -> Self:
        return replace(self, training=self.training[records], test=self.test[records])


def labelled_folds(labels: Array, repeat: int = 1) -> list[Fold]:
    """Each label is held out in turn. Records labelled '' take no part."""
    used = labels != ""
    names = sorted(set(labels[used]), key=lambda name: natural_key(str(name)))
    numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,8}", str(name)) for name in names)
    return [Fold(repeat, int(name) if numbered else name, used & (labels != name), labels == name) for name in names]


def random_folds(groups: Array, folds: int, repeats: int, seed: int) -> list[Fold]:
    """Whole groups are dealt in random order, each to the fold with the fewest records so far.

    The deal depends on the groups' names and not on the order of the records.
    """
    used = groups != ""
    _, codes, sizes = np.unique(groups[used], return_inverse=True, return_counts=True)
    if len(sizes) <= folds:  # every deal would be the same
        return labelled_folds(groups)
    found = []
    for repeat in range(1, repeats + 1):
        order = np.random.default_rng([seed, repeat]).permutation(len(sizes))
        # Groups that could fill half a fold go first, so that the smaller ones can even the folds out.
        order = order[np.argsort(sizes[order] < sizes.sum() / folds / 2, kind="stable")]
        filled, homes = [0] * folds, np.empty(len(sizes), np.intp)
        for group in order:
            homes[group] = home = filled.index(min(filled))
            filled[home] += sizes[group]
        labels = np.full(len(groups), "", object)
        labels[used] = homes[codes] + 1
        found += labelled_folds(labels, repeat)
    return found


def joined_groups(labels: Array, individuals: Indexes) -> Array:
    """Each record's group, once groups that share an individual are one, named for the first of them.

    It is '' only if none of the individual's records has a label.
    """
    known = labels != ""
    names, codes = np.unique(labels[known], return_inverse=True)
    nodes = len(names) + individuals
    links = sparse.coo_array((np.ones(len(codes)), (codes, nodes[known])), shape=(nodes.max() + 1,) * 2)
    parts = connected_components(links, directed=False)[1]
    first_names = pd.Series(names, dtype=object).groupby(parts[: len(names)]).first()
    return first_names.reindex(parts[nodes], fill_value="").to_numpy(object)


def forward_fold(early: Mask, late: Mask, individuals: Indexes) -> Fold:
    """Those with only late records are tested. Others' late records are the future, so they cannot train."""
    return Fold(1, 1, early, late & ~np.isin(individuals, individuals[early]))
