"""WᵀW for centred counts, from the exact integer Gram matrix of the transposed codes.

With U the codes counted from 1, M the indicator of gaps (where U is 0) and ν the values of code 1, W = V + 1νᵀ for
V = U − Mν. So VᵀV = UᵀU + E + Eᵀ, where E = −νMᵀ(U − Mν/2) costs one row of work a gap.
"""

from functools import partial

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.features import centring, lookup
from genomerit.compute.features.coded import FROM_ONE, CentredCounts
from genomerit.compute.linear import dense
from genomerit.compute.packed import MISSING, PER_WORD, Packed, pack_words, word_count
from genomerit.progress import Advance

_COLUMNS_A_PIECE, _GAP_ROWS = 8 * PER_WORD, 2048


def _transposed(packed: Packed) -> Packed:
    words = np.empty((word_count(packed.rows), packed.columns), np.uint32)

    def fill(columns: slice) -> None:
        words[:, columns] = pack_words(packed.codes(columns).T)

    executor.run(fill, executor.spans(packed.columns, _COLUMNS_A_PIECE))
    return Packed(words, packed.rows)


def cross_product(counts: CentredCounts, advance: Advance) -> Floats:
    """The lower triangle of WᵀW."""
    (rows, columns), flipped = counts.shape, _transposed(counts.packed)
    used, ones, out = counts.used, counts.values[:, 1], np.zeros((columns, columns))

    def fill(codes: Array, some: slice, into: Floats) -> None:
        own = codes[:, some]
        into[:, : own.shape[1]] = np.where(own == MISSING, -ones[some] / 2, own - 1.0)

    if counts.gaps:
        for piece in executor.spans(rows, _GAP_ROWS):
            codes = flipped.codes(piece)
            centring.add_gap_rows((codes == MISSING) & used, partial(fill, codes), out)
        out *= -ones[:, None]
        centring.fold_into_lower(out)
    lookup.add_code_gram(flipped.words, np.tile(FROM_ONE, (rows, 1)), out, advance)
    means = counts.multiply_transposed(np.ones(rows)) / rows
    dense.add_outer_in_place(out, means[:, None], rows)
    dense.add_outer_in_place(out, (means - ones)[:, None], -rows)
    out[~used], out[:, ~used] = 0, 0
    return out
