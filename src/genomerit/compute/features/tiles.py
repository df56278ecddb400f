"""A symmetric matrix as tiles, each of which is the matrix of a few of the individuals alone.

Individuals are cut into q² runs, the points of an affine plane of prime order q. Any two points lie on exactly one of
its q² + q lines, so the lines' own symmetric matrices cover every pair. A tile needs 1/q of the genotypes and the
same kernels as the whole, and only the pairs within a run, 1/q of the work, are computed more than once.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.device.base import current_device
from genomerit.compute.device.gram import coded_gram
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import CodedMatrix, gram_precision
from genomerit.progress import Advance

_MOST_ROWS = 8192  # half a gigabyte a tile
_TILES_A_WORKER = 4


@dataclass(frozen=True)
class Tiling:
    size: int
    order: int

    @classmethod
    def among(cls, size: int, workers: int) -> Self:
        """Enough tiles to share out evenly, each small enough for any worker."""
        least = max(math.ceil(size / _MOST_ROWS), 2)
        primes = (q for q in itertools.count(least) if all(q % k for k in range(2, math.isqrt(q) + 1)))
        return cls(size, next(q for q in primes if q * q + q >= _TILES_A_WORKER * workers))

    def __len__(self) -> int:
        return self.order**2 + self.order

    def _runs(self, tile: int) -> list[range]:
        """In rising order. Point (x, y) is run xq + y. The last q lines are those of constant x."""
        q, (slope, intercept) = self.order, divmod(tile, self.order)
        points = [intercept * q + k if slope == q else k * q + (slope * k + intercept) % q for k in range(q)]
        return [range(point * self.size // q**2, (point + 1) * self.size // q**2) for point in points]

    def rows(self, tile: int) -> Indexes:
        return np.concatenate([np.arange(run.start, run.stop) for run in self._runs(tile)])

    def _blocks(self, tile: int) -> Iterator[tuple[tuple[slice, slice], tuple[slice, slice]]]:
        """Where each block that is the tile's to give lies in the tile, and in the lower triangle of the whole."""
        runs = self._runs(tile)
        ends = itertools.pairwise([0, *itertools.accumulate(map(len, runs))])
        places = [(slice(*own), slice(run.start, run.stop)) for own, run in zip(ends, runs, strict=True)]
        for k, (inner, outer) in enumerate(places):
            for inner_across, outer_across in places[: k + (tile < self.order)]:  # parallel lines hold each run once
                yield (inner, inner_across), (outer, outer_across)

    def entries(self, tile: int) -> int:
        return sum((rows.stop - rows.start) * (across.stop - across.start) for (rows, across), _ in self._blocks(tile))

    def cut(self, tile: int, matrix: Floats) -> Floats:
        """The entries that the tile gives, from the matrix of its rows."""
        return np.concatenate([matrix[inner].ravel() for inner, _ in self._blocks(tile)])

    def paste(self, tile: int, entries: Floats, whole: Floats) -> None:
        for _, (rows, across) in self._blocks(tile):
            target = whole[rows, across]
            block, entries = entries[: target.size].reshape(target.shape), entries[target.size :]
            whole[rows, across], whole[across, rows] = block, block.T


@dataclass(frozen=True, eq=False)
class Share:
    """All that is needed for one tile."""

    features: Features
    precision: type
    """That of the whole matrix, so that an entry does not depend on the size of its tile."""

    @classmethod
    def of(cls, features: Features, rows: Indexes) -> Self:
        return cls(features.take_rows(rows), gram_precision(*features.shape))

    def gram(self, divisor: float) -> Floats:
        return self.features.gram(divisor, lambda _: None, self.precision)


def _tile_entries(tiling: Tiling, divisor: float, piece: tuple[int, Share]) -> Floats:
    return tiling.cut(piece[0], piece[1].gram(divisor))


def gram(features: Features, divisor: float, advance: Advance) -> Floats:
    """WWᵀ / divisor, by tiles if there is a cluster. A device takes packed codes, but not haplotypes or dosages."""
    if (device := current_device()) and isinstance(features, CodedMatrix):
        return coded_gram(device, features, divisor, advance)
    if not (workers := executor.capacity()):
        return features.gram(divisor, advance)
    tiling = Tiling.among(features.shape[0], workers)
    tiles = [tile for tile in range(len(tiling)) if tiling.entries(tile)]
    shares = ((tile, Share.of(features, tiling.rows(tile))) for tile in tiles)
    found = executor.spread("relationships", partial(_tile_entries, tiling, divisor), shares)
    whole = np.empty((tiling.size, tiling.size))
    for tile, entries in zip(tiles, found, strict=True):
        tiling.paste(tile, entries, whole)
        advance(1 / len(tiles))
    return whole
