"""Dense linear algebra on C-ordered arrays, without copies. Symmetric matrices live in their lower triangle.

All of it goes through scipy's BLAS: numpy brings another, and alternating between the two leaves each one's idle
threads spinning in the other's way.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, cast

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from threadpoolctl import ThreadpoolController

from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.linear import triangles

_LEAST_THREADED_ROWS = 1500
_LARGE_MATRIX = 1 << 17  # entries


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def threads_for(rows: int) -> AbstractContextManager[object]:
    """Small matrices get one thread: more gain little, and on a busy machine they stall each other twentyfold."""
    return nullcontext() if rows >= _LEAST_THREADED_ROWS else one_thread()


def one_thread() -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], _libraries().limit(limits=1, user_api="blas"))


def _blas(name: str, *arrays: Array) -> Any:
    return get_blas_funcs(name, arrays)


def _lapack(name: str, *arrays: Array) -> Any:
    return get_lapack_funcs(name, arrays)


def multiply(a: Array, b: Array) -> Array:
    """a @ b, for a matrix or vector b."""
    left, flip_left = (a, 0) if a.flags.f_contiguous else (a.T, 1)
    if b.ndim == 1:
        return np.asarray(_blas("gemv", a, b)(1, left, b, trans=flip_left))
    if a.size >= _LARGE_MATRIX and 0 < b.shape[1] <= 2:  # gemm would first copy all of a, which takes longer
        return np.transpose([multiply(a, own) for own in b.T])
    right, flip_right = (b, 0) if b.flags.f_contiguous else (b.T, 1)
    return np.asarray(_blas("gemm", a, b)(1, left, right, trans_a=flip_left, trans_b=flip_right))


def cross_product(a: Array) -> Array:
    """The lower triangle of aᵀa."""
    product = np.zeros((a.shape[1], a.shape[1]), np.result_type(a, np.float32))
    add_outer_in_place(product, a.T)
    return product


def add_outer_in_place(matrix: Array, columns: Array, times: float = 1.0) -> None:
    """matrix += times × columns @ columnsᵀ."""
    if matrix.shape != (len(columns), len(columns)):
        raise ValueError(f"Columns of shape {columns.shape} do not fit a matrix of shape {matrix.shape}.")
    order: Any = "F" if columns.flags.f_contiguous else "C"
    triangles.add_outer(matrix, np.asarray(columns, matrix.dtype, order), float(times))


def subtract_outer_in_place(matrix: Array, columns: Array) -> None:
    """matrix −= columns @ columnsᵀ."""
    add_outer_in_place(matrix, columns, -1.0)


def factor_in_place(matrix: Array) -> bool:
    """Replace a symmetric matrix by its Cholesky factor L. False if it is not positive definite."""
    return triangles.factor(matrix) and bool(np.isfinite(matrix.diagonal()).all())


def invert_in_place(factor: Array) -> None:
    """Replace L by (LLᵀ)⁻¹."""
    triangles.invert(factor)


def invert_factor_in_place(factor: Array) -> None:
    """Replace L by L⁻¹."""
    triangles.invert_factor(factor)


def solve_factor(factor: Array, b: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
    """L⁻¹b, or L⁻ᵀb, in L's precision."""
    solve = _lapack("trtrs", factor)
    return np.asarray(solve(factor.T, b, trans=int(not transposed), overwrite_b=overwrite)[0])


def log_determinant(factor: Array) -> float:
    """log |LLᵀ|."""
    return 2 * float(np.log(factor.diagonal().astype(np.float64)).sum())


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Indexes]:
    """The Cholesky factor of as many columns as have a pivot above `tolerance`, and those columns. Spoils `matrix`."""
    if matrix.diagonal().max(initial=0) <= tolerance:  # pstrf does not test its first pivot
        return matrix[:0, :0], np.empty(0, np.intp)
    with one_thread() if len(matrix) > triangles.MOST_THREADED_ROWS else nullcontext():  # it calls syrk
        factor, pivots, rank, _ = _lapack("pstrf", matrix)(matrix.T, tol=tolerance, overwrite_a=1)
    return factor.T[:rank, :rank], pivots[:rank].astype(np.intp) - 1


def independent_columns(gram: Array, groups: list[slice], tolerance: float) -> Indexes:
    """A largest set of linearly independent columns, given their Gram matrix, that prefers earlier groups.

    A column is dependent when the others leave less than `tolerance` of its sum of squares.
    """
    norms = np.sqrt(gram.diagonal().clip(np.finfo(float).tiny))
    gram = gram / norms / norms[:, None]
    kept, factor = np.empty(0, np.intp), np.empty((0, 0))
    for group in groups:
        columns = np.arange(len(gram))[group]
        rest, explained = gram[group, group], gram[np.ix_(kept, columns)]
        if explained.size:
            explained = solve_factor(factor, explained)
            rest = rest - cross_product(explained)
        own, chosen = pivoted_factor(np.array(rest, order="C"), tolerance)
        if rank := len(chosen):
            factor = np.block([[factor, np.zeros((len(kept), rank))], [explained[:, chosen].T, own]])
            kept = np.concatenate([kept, columns[chosen]])
    return np.sort(kept)
