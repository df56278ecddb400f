"""From the exact Gram matrix of integer counts C to that of the centred counts W, with gaps at their mean.

With μ the column means, M the indicator of gaps (where C is 0) and U = C − 1μᵀ, W = U + Mμ. So
WWᵀ = CCᵀ − (Cμ)1ᵀ − 1(Cμ)ᵀ + μᵀμ + E + Eᵀ, where E = Mμ(U + Mμ/2)ᵀ costs one row of work a gap.
"""

from collections.abc import Callable

import numpy as np
import scipy

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Mask, aligned_zeros
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.compiling.simd import load, splat, store

SCORE_ROWS = 16
_BAND = 64


@kernel
def _add_scores(starts: Array, loci: Array, scores: Array, top: int, bottom: int, total: Array, out: Floats) -> None:
    mirrored = top >= out.shape[1]
    for row in range(out.shape[1] if mirrored else len(out)):
        if starts[row] < starts[row + 1]:
            low = high = splat(0.0)
            for locus in loci[starts[row] : starts[row + 1]]:
                low, high = low + load(scores, locus * SCORE_ROWS), high + load(scores, locus * SCORE_ROWS + 8)
            store(total, 0, low)
            store(total, 8, high)
            if mirrored:
                for lane in range(bottom - top):
                    out[top + lane, row] += total[lane]
            else:
                target = out[row, top:]
                for lane in range(bottom - top):
                    target[lane] += total[lane]


def add_gap_rows(gaps: Mask, fill_scores: Callable[[slice, Floats], None], out: Floats) -> None:
    """Add some loci's part of E: out[i] += scores[locus] wherever gaps[locus, i].

    `fill_scores(rows, scores)` writes μ(U + Mμ/2)ᵀ for a few rows into the first columns of a (loci, 16) array.
    If `out` has the first columns alone, the mirror images of the entries beyond them are added instead.
    """
    loci, rows = np.divmod(np.flatnonzero(gaps), gaps.shape[1])
    if not len(loci):
        return
    by_row = scipy.sparse.csr_array((np.ones(len(loci), np.bool_), (rows, loci)), shape=gaps.shape[::-1])

    def work(band: slice) -> None:
        scores, total = aligned_zeros(len(gaps) * SCORE_ROWS, np.float64).reshape(len(gaps), -1), np.empty(SCORE_ROWS)
        for top in range(band.start, band.stop, SCORE_ROWS):
            rows = slice(top, min(top + SCORE_ROWS, band.stop))
            fill_scores(rows, scores)
            _add_scores(by_row.indptr, by_row.indices, scores, top, rows.stop, total, out)

    width = out.shape[1]
    executor.run(work, executor.spans(width, 4 * _BAND))
    executor.run(work, [slice(top, min(top + 4 * _BAND, len(out))) for top in range(width, len(out), 4 * _BAND)])


@kernel
def _fold(out: Floats, top: int, bottom: int) -> None:
    for left in range(0, bottom, _BAND):
        for row in range(top, bottom):
            for column in range(left, min(left + _BAND, row + 1)):
                out[row, column] += out[column, row]


def fold_into_lower(out: Floats) -> None:
    """Make the lower triangle of the top square that of out + outᵀ."""
    executor.run(lambda band: _fold(out, band.start, band.stop), executor.spans(out.shape[1], _BAND))


@kernel
def _finish(out: Floats, shifts: Floats, factor: float, top: int, bottom: int) -> None:
    for left in range(0, bottom, _BAND):
        for row in range(top, bottom):
            for column in range(left, min(left + _BAND, row + 1)):
                out[row, column] = out[column, row] = (out[row, column] - shifts[row] - shifts[column]) * factor


def finish_symmetric(out: Floats, shifts: Floats, divisor: float) -> None:
    """Both triangles become (lower[i, j] − shifts[i] − shifts[j]) / divisor. `out` may be the first columns."""
    width = out.shape[1]
    executor.run(lambda band: _finish(out, shifts, 1 / divisor, band.start, band.stop), executor.spans(width, _BAND))
    below = out[width:]
    below -= shifts[width:, None]
    below -= shifts[:width]
    below *= 1 / divisor
