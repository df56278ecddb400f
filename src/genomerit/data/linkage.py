"""Linkage disequilibrium between nearby markers, and the runs of markers that it holds together."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.elementary import bit_count
from genomerit.compute.compiling.jit import helper, kernel
from genomerit.compute.packed import MISSING, Packed

_MARKERS_A_PIECE = 1024


@helper
def _shared(one: Array, other: Array) -> int:
    total = 0
    for word in range(len(one)):
        total += bit_count(one[word] & other[word])
    return total


@kernel
def _correlate(planes: Array, counts: Array, first: int, out: Floats) -> None:
    """planes[marker] holds a bit for each individual with one copy, with two, and with a call."""
    for j in range(len(out)):
        x, of_x = planes[first + j], counts[first + j]
        for lag in range(min(out.shape[1], first + j)):
            y, of_y = planes[first + j - lag - 1], counts[first + j - lag - 1]
            n, x1, x2, y1, y2 = of_x[0] + of_x[1] + of_x[2], of_x[1], of_x[2], of_y[1], of_y[2]
            if of_x[MISSING] or of_y[MISSING]:
                n, x1, x2 = _shared(x[2], y[2]), _shared(x[0], y[2]), _shared(x[1], y[2])
                y1, y2 = _shared(y[0], x[2]), _shared(y[1], x[2])
            sxy = 0
            for k in range(x.shape[1]):
                sxy += bit_count(x[0, k] & y[0, k]) + 4 * bit_count(x[1, k] & y[1, k])
                sxy += 2 * bit_count((x[0, k] & y[1, k]) | (x[1, k] & y[0, k]))
            sx, sy = x1 + 2 * x2, y1 + 2 * y2
            spread = float(n * (x1 + 4 * x2) - sx * sx) * float(n * (y1 + 4 * y2) - sy * sy)
            out[j, lag] = float(n * sxy - sx * sy) ** 2 / spread if spread else 0.0


def squared_correlations(calls: Packed, markers: Indexes, reach: int) -> Floats:
    """r²[j, lag] between the allele counts of marker j and the one lag + 1 before it, over those called at both.

    It is 0 where either does not vary. The sums are whole numbers, so no order of rows or allele swap moves a digit.
    """

    out, counts = np.zeros((len(markers), reach)), calls.counts

    def work(piece: slice) -> None:
        start = max(piece.start - reach, 0)
        codes = calls.codes(chosen := markers[start : piece.stop])
        planes = np.zeros((len(codes), 3, -(-calls.rows // 256) * 32), np.uint8)
        for k, bits in enumerate((codes == 1, codes == 2, codes != MISSING)):
            planes[:, k, : -(-calls.rows // 8)] = np.packbits(bits, axis=1)
        _correlate(planes.view(np.uint64), counts[chosen], piece.start - start, out[piece])

    executor.run(work, executor.spans(len(markers), _MARKERS_A_PIECE))
    return out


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
