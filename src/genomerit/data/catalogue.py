"""The markers of a merge so far. A file's are looked up and entered in time that does not grow with the others."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import COLUMNS, chromosome_keys


class Catalogue:
    def __init__(self, first: Genotypes) -> None:
        self.first, self.size = first, 0
        self._frequencies = np.append(np.nan_to_num(first.frequencies(), nan=0.5), 0.5)
        self._columns = {name: np.asarray(first.markers[name])[:0].copy() for name in COLUMNS}
        self._by_name, self._by_place = dict[str, int](), dict[tuple[str, int], tuple[int, ...]]()
        self.extend(first.markers)

    def table(self, rows: Indexes) -> pd.DataFrame:
        return pd.DataFrame({name: column[rows] for name, column in self._columns.items()})

    def frequencies(self, rows: Indexes) -> Floats:
        """In the first file, and one half for a marker that has none there."""
        return self._frequencies.take(rows, mode="clip")

    def near(self, offered: pd.DataFrame) -> Indexes:
        """The markers that share a name or a place with an offered one, and the first, since an alignment needs one."""
        named = np.fromiter(map(self._by_name.get, offered["marker"].tolist(), repeat(-1)), np.intp, len(offered))
        placed = [row for place in _places(offered[named < 0]) for row in self._by_place.get(place, ())]
        rows = np.sort(np.concatenate([named[named >= 0], [0, *placed]]))
        return rows[np.diff(rows, prepend=-1) > 0]

    def extend(self, markers: pd.DataFrame) -> Indexes:
        rows, self.size = np.arange(self.size, self.size + len(markers)), self.size + len(markers)
        if self.size > len(self._columns["marker"]):
            self._columns = {name: np.resize(column, 2 * self.size) for name, column in self._columns.items()}
        self._enter(rows, markers, np.ones(len(rows), np.bool_))
        return rows

    def revise(self, rows: Indexes, markers: pd.DataFrame) -> None:
        changed = renamed_or_moved({name: column[rows] for name, column in self._columns.items()}, markers)
        for name in self._columns["marker"][rows[changed]]:
            del self._by_name[name]
        self._enter(rows, markers, changed)

    def _enter(self, rows: Indexes, markers: pd.DataFrame, unlisted: Mask) -> None:
        for name, column in self._columns.items():
            column[rows] = markers[name]
        if unlisted.any():
            listed, markers = rows[unlisted].tolist(), markers[unlisted]
            self._by_name.update(zip(markers["marker"].tolist(), listed, strict=True))
            for place, row in zip(_places(markers), listed, strict=True):
                if place[1]:
                    self._by_place[place] = (*self._by_place.get(place, ()), row)


def renamed_or_moved(first: pd.DataFrame | dict[str, Array], second: pd.DataFrame) -> Mask:
    return np.asarray(np.any([np.asarray(first[name]) != np.asarray(second[name]) for name in COLUMNS[:3]], axis=0))


def _places(markers: pd.DataFrame) -> Iterator[tuple[str, int]]:
    return zip(chromosome_keys(markers).tolist(), markers["position"].tolist(), strict=True)
