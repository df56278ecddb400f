"""Which columns of a sparse design repeat the others, from its Gram matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, Mask, ratio
from genomerit.compute.linear import dense
from genomerit.compute.linear.sparse_factor import SparseFactor, some_basis

_FEW_COLUMNS = 1000  # up to here the Gram matrix is handled whole
_TOLERANCE = 1e-10  # of a column's sum of squares
_SPARSE_TOLERANCE = 1e-8  # elimination without pivoting rounds more
_NEGLIGIBLE = 1e-6  # of a null vector's largest entry
_VECTORS_A_SOLVE = 128


def aliasing(gram: sparse.csr_array, groups: list[slice]) -> tuple[Mask, Floats]:
    """A largest independent set of columns that prefers earlier groups, and a generic vector of the null space."""
    size, norms = gram.shape[0], np.sqrt(gram.diagonal())
    if size <= _FEW_COLUMNS:
        kept = np.isin(np.arange(size), dense.independent_columns(gram.toarray(), groups, _TOLERANCE))
    else:
        scales = sparse.diags_array(ratio(1, norms))
        kept = _earliest_basis(sparse.csr_array(scales @ gram @ scales))
    null = np.zeros(size)
    if not kept.all():
        null[~kept] = np.random.default_rng(0).uniform(1, 2, int(np.sum(~kept))) / np.where(norms, norms, 1)[~kept]
        complete_null(gram, kept, null)
    return kept, null


def complete_null(gram: sparse.csr_array, kept: Mask, vectors: Floats) -> None:
    """Fill the vectors' `kept` rows, which are zero, so that they lie in the null space."""
    vectors[kept] = -factored(gram[kept][:, kept]).solve(gram[kept] @ vectors)


def factored(gram: sparse.csr_array) -> SparseFactor | linalg.SuperLU:
    """Of independent columns, for its `solve`. SuperLU starts sooner, and is slow on a large matrix that fills in."""
    if gram.shape[0] > _FEW_COLUMNS and (factor := SparseFactor.of(gram)):
        return factor
    return linalg.splu(sparse.csc_array(gram), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _earliest_basis(gram: sparse.csr_array) -> Mask:
    """Eliminating in the columns' own order would fill the matrix, so any basis is found first.

    Its null vectors are then combined until each ends at a different column. Those columns repeat earlier ones.
    """
    basis = some_basis(gram, _SPARSE_TOLERANCE)
    if basis.all():
        return basis
    others, factor, beside = np.flatnonzero(~basis), factored(gram[basis][:, basis]), gram[~basis][:, basis]
    ending: dict[int, tuple[Indexes, Floats]] = {}
    for piece in executor.spans(len(others), _VECTORS_A_SOLVE):
        for column, solved in zip(others[piece], factor.solve(beside[piece].toarray().T).T, strict=True):
            vector = np.zeros(len(basis))
            vector[basis], vector[column] = -solved, 1
            while (
                last := int((places := np.flatnonzero(abs(vector) > _NEGLIGIBLE * abs(vector).max()))[-1])
            ) in ending:
                earlier, values = ending[last]
                vector[earlier] -= vector[last] * values
            ending[last] = places, vector[places] / vector[last]
    return ~np.isin(np.arange(len(basis)), list(ending))
