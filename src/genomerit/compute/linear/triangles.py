"""In-place work on the lower triangles of C-ordered matrices of any size.

OpenBLAS's threaded syrk packs a thread's whole share of the columns into one 32 MB buffer and never checks that it
fits. From about 15,000 rows it overwrites what lies beyond, and potrf and potri call it. So matrices are halved until
their diagonal blocks are safe, and the rest goes to gemm, trsm and trmm, which loop over their buffers.

scipy's Python wrappers would copy each block, so its routines are called by address. They see every array transposed.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from genomerit.compute.arrays import Array

MOST_THREADED_ROWS = 8192

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}
_NUMBERS = {"s": ctypes.c_float, "d": ctypes.c_double}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = {**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__}[name]
    return ctypes.CFUNCTYPE(None)(_capsule_address(capsule, _capsule_name(capsule)))


def _call(name: str, *arguments: str | int | float | Array) -> int:
    """Each array stands for its address and leading dimension. Returns LAPACK's status, which BLAS leaves at 0."""
    arrays = [own for own in arguments if isinstance(own, np.ndarray)]
    kind, status = arrays[0].dtype, ctypes.c_int()
    if not all(own.size for own in arrays):
        return 0
    prefix = _PREFIXES[kind]
    passed: list[object] = []
    for own in arguments:
        if isinstance(own, np.ndarray):
            step = own.strides[0] // own.itemsize if len(own) > 1 else own.shape[1]
            if own.dtype != kind or not own[0].flags.c_contiguous or step < own.shape[1]:
                raise ValueError(f"{name} needs blocks of C-ordered arrays of one type.")
            passed += [ctypes.c_void_p(own.ctypes.data), ctypes.byref(ctypes.c_int(step))]
        elif isinstance(own, str):
            passed.append(own.encode())
        else:
            number: Any = ctypes.c_int if isinstance(own, int) else _NUMBERS[prefix]
            passed.append(ctypes.byref(number(own)))
    _routine(prefix + name)(*passed, ctypes.byref(status))
    return status.value


def _quarters(matrix: Array) -> tuple[Array, Array, Array]:
    half = len(matrix) // 2
    return matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]


def add_outer(matrix: Array, columns: Array, times: float) -> None:
    """matrix += times × columns @ columnsᵀ. The columns are a block of a C-ordered array, or its transpose."""
    flipped = not columns[:1].flags.c_contiguous
    first, second = "NT" if flipped else "TN"

    def stored(part: Array) -> Array:
        return part.T if flipped else part

    if len(matrix) <= MOST_THREADED_ROWS:
        _call("syrk", "U", first, *columns.shape, times, stored(columns), 1.0, matrix)
        return
    top, corner, bottom = _quarters(matrix)
    upper, lower = columns[: len(top)], columns[len(top) :]
    add_outer(top, upper, times)
    _call("gemm", first, second, len(upper), *lower.shape, times, stored(upper), stored(lower), 1.0, corner)
    add_outer(bottom, lower, times)


def factor(matrix: Array) -> bool:
    """Cholesky's L in place of LLᵀ. False if there is none."""
    if len(matrix) <= MOST_THREADED_ROWS:
        return _call("potrf", "U", len(matrix), matrix) == 0
    top, corner, bottom = _quarters(matrix)
    if not factor(top):
        return False
    _call("trsm", "L", "U", "T", "N", len(top), len(bottom), 1.0, top, corner)
    add_outer(bottom, corner, -1.0)
    return factor(bottom)


def invert_factor(lower: Array) -> None:
    """L⁻¹ in place of L."""
    _call("trtri", "U", "N", len(lower), lower)


def invert(lower: Array) -> None:
    """(LLᵀ)⁻¹ = L⁻ᵀL⁻¹ in place of L."""
    invert_factor(lower)
    _square(lower)


def _square(lower: Array) -> None:
    """LᵀL in place of L."""
    if len(lower) <= MOST_THREADED_ROWS:
        _call("lauum", "U", len(lower), lower)
        return
    top, corner, bottom = _quarters(lower)
    _square(top)
    add_outer(top, corner.T, 1.0)
    _call("trmm", "R", "U", "T", "N", len(top), len(bottom), 1.0, bottom, corner)
    _square(bottom)
