"""Everyone in the genotypes or the pedigree, with what was recorded about them. The genotyped come first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genomerit.compute import descent
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.pedigree import FEMALE, MALE, UNKNOWN
from genomerit.data.pedigree_rows import PedigreeRows

SIRE, DAM = 0, 1
ROLES = np.array(["sire", "dam"], object)
SEXES = np.array([MALE, FEMALE])
_BOTH_ROLES_BY_MISTAKE = 0.05
_INBRED, _FIXED = 0.35, 0.75


@dataclass(frozen=True, eq=False)
class Family:
    ids: Array
    genotyped: int
    links: pd.DataFrame
    """child, role and parent: each recorded parent once, in the order of the file."""
    sexes: Array
    births: Floats
    places: Indexes
    """Each one's first row in the pedigree, or −1."""
    samples: Indexes
    """The first of each set of duplicates stands for the set."""
    inbreeding: Floats
    """Genomic. NaN for those without genotypes."""

    @classmethod
    def of(cls, genotyped: Array, rows: PedigreeRows | None, duplicate_of: Indexes, inbreeding: Floats) -> Self:
        cells = np.array([rows.ids, rows.sires, rows.dams], object) if rows else np.empty((3, 0), object)
        numbers, named = np.full(cells.shape, UNKNOWN), cells != ""
        codes, ids = pd.factorize(np.concatenate([genotyped, cells[named]]))
        numbers[named] = codes[len(genotyped) :]
        own, *parents = numbers
        columns = {"child": own.repeat(2), "role": np.tile([SIRE, DAM], len(own)), "parent": np.ravel(parents, "F")}
        links = pd.DataFrame(columns).query("parent >= 0").drop_duplicates(ignore_index=True)
        sexes, births, places = np.full(len(ids), ""), np.full(len(ids), np.nan), np.full(len(ids), UNKNOWN)
        if rows:
            given = (sexes, rows.sexes, rows.sexes != ""), (births, rows.births, ~np.isnan(rows.births))
            for column, values, known in (*given, (places, np.arange(len(own)), own >= 0)):
                who, first = np.unique(own[known], return_index=True)
                column[who] = values[known][first]
        samples = np.arange(len(ids))
        samples[: len(genotyped)] = np.where(duplicate_of >= 0, duplicate_of, samples[: len(genotyped)])
        inbreeding = np.append(inbreeding, np.full(len(ids) - len(genotyped), np.nan))
        return cls(np.asarray(ids, object), len(genotyped), links, sexes, births, places, samples, inbreeding)

    def __len__(self) -> int:
        return len(self.ids)

    def slots(self, links: pd.DataFrame) -> Indexes:
        """(individuals, 2): the first parent that these links give each in each role, or −1."""
        parents = np.full((len(self), 2), UNKNOWN)
        slots, first = np.unique((2 * links["child"] + links["role"]).to_numpy(), return_index=True)
        parents.flat[slots] = links["parent"].to_numpy()[first]
        return parents

    @cached_property
    def inbred(self) -> Mask:
        """So much that it may come from generations of selfing."""
        return self.inbreeding >= _INBRED

    @cached_property
    def fixed(self) -> Mask:
        """So inbred that all its gametes are much the same."""
        return self.inbreeding >= _FIXED

    @cached_property
    def recorded(self) -> Indexes:
        return self.slots(self.links)

    @cached_property
    def offspring(self) -> Indexes:
        """(individuals, 2): how many have each recorded as their sire, and as their dam."""
        return np.bincount(2 * self.links["parent"] + self.links["role"], minlength=2 * len(self)).reshape(-1, 2)

    @cached_property
    def likely_sexes(self) -> Array:
        """Those recorded, or else those of the roles, unless the pedigree uses individuals in both as plants' do."""
        sired, bore = (self.offspring > 0).T
        if np.sum(sired & bore) > _BOTH_ROLES_BY_MISTAKE * np.sum(sired | bore):
            return self.sexes
        return np.where((self.sexes == "") & (sired != bore), SEXES[bore.astype(int)], self.sexes)

    @cached_property
    def generations(self) -> Indexes:
        """As recorded. Even a wrong parent is usually one of the right generation."""
        parents = np.where(in_loops(self.recorded), UNKNOWN, self.recorded)
        order = descent.ancestry(np.arange(len(self)), *map(np.ascontiguousarray, parents.T))[0]
        places, depths = np.append(np.argsort(order), UNKNOWN), np.zeros(len(self), np.intp)
        descent.count_generations(places[parents[order, SIRE]], places[parents[order, DAM]], depths)
        return np.asarray(depths[places[:-1]])

    def longest_gaps(self, children: Array, parents: Array) -> Floats:
        """The most years that can lie between the births. A year alone may mean any of its days."""
        births = self.births[children]
        return np.asarray(births + 0.999 * (births % 1 == 0) - self.births[parents])


def loop_labels(parents: Indexes) -> Indexes:
    """The same for individuals who are each other's ancestors, given (individuals, 2) parents."""
    children, roles = np.nonzero(parents >= 0)
    graph = sparse.csr_array((np.ones(len(children)), (children, parents[children, roles])), (len(parents),) * 2)
    return np.asarray(connected_components(graph, connection="strong")[1], np.intp)


def in_loops(parents: Indexes) -> Mask:
    """Whether each of (individuals, 2) parents is also a descendant."""
    labels = loop_labels(parents)
    return np.asarray((parents >= 0) & (labels[parents] == labels[:, None]))
