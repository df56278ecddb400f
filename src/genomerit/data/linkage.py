"""Linkage disequilibrium between nearby markers, and the runs of markers that it holds together."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, ratio
from genomerit.compute.elementary import bit_count
from genomerit.compute.jit import kernel
from genomerit.compute.packed import MISSING, Packed

_MARKERS_A_PIECE = 1024


@kernel
def _cross_tables(planes: Array, first: int, tables: Array) -> None:
    """tables[a, b, j, lag]: the individuals with a copies at marker first + j, and b at the one lag + 1 before it."""
    for j in range(tables.shape[2]):
        for lag in range(min(tables.shape[3], first + j)):
            for a in range(MISSING):
                for b in range(MISSING):
                    own, other, total = planes[a, first + j], planes[b, first + j - lag - 1], 0
                    for word in range(len(own)):
                        total += bit_count(own[word] & other[word])
                    tables[a, b, j, lag] = total


def squared_correlations(calls: Packed, markers: Indexes, reach: int) -> Floats:
    """r²[j, lag] between the allele counts of marker j and the one lag + 1 before it, over those called at both.

    It is 0 where either does not vary. The sums are whole numbers, so no order of rows or allele swap moves a digit.
    """

    def work(piece: slice) -> Floats:
        start = max(piece.start - reach, 0)
        codes = calls.codes(markers[start : piece.stop])
        planes = np.zeros((MISSING, len(codes), -(-calls.rows // 64) * 8), np.uint8)
        for copies, plane in enumerate(planes):
            plane[:, : -(-calls.rows // 8)] = np.packbits(codes == copies, axis=1)
        tables = np.zeros((MISSING, MISSING, piece.stop - piece.start, reach), np.int64)
        _cross_tables(planes.view(np.uint64), piece.start - start, tables)
        x, y = np.indices((MISSING, MISSING))
        n, sx, sy, sxx, syy, sxy = np.tensordot([x**0, x, y, x * x, y * y, x * y], tables)
        return ratio((n * sxy - sx * sy).astype(float) ** 2, (n * sxx - sx**2).astype(float) * (n * syy - sy**2))

    return np.concatenate(executor.run(work, executor.spans(len(markers), _MARKERS_A_PIECE)))


@kernel
def _best_starts(gains: Floats, best: Floats, within: Floats, starts: Indexes) -> None:
    """starts[j] opens the last run of the best partition of the markers up to j. Ties go to the shorter run."""
    for j in range(len(gains)):
        best[j + 1], starts[j], added = best[j], j, 0.0
        for lag in range(min(gains.shape[1], j)):
            first = j - lag - 1
            added += gains[j, lag]
            within[first] += added
            if best[first] + within[first] > best[j + 1]:
                best[j + 1], starts[j] = best[first] + within[first], first


def linked_runs(calls: Packed, markers: Indexes, threshold: float, longest: int) -> list[Indexes]:
    """The partition into runs of at most `longest` markers with the greatest Σ (r² − threshold) over pairs in a run."""
    gains, starts = squared_correlations(calls, markers, longest - 1) - threshold, np.empty(len(markers), np.intp)
    _best_starts(gains, np.zeros(len(markers) + 1), np.zeros(len(markers)), starts)
    runs, stop = [], len(markers)
    while stop:
        runs.append(markers[starts[stop - 1] : stop])
        stop = int(starts[stop - 1])
    return runs[::-1]
