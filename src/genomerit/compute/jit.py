"""Compiler options for every kernel, in one place.

numba's cache does not notice a change in a kernel that another file's kernel calls, so kernels call
only their own file's helpers, `simd` and `elementary`. After editing either of those two,
delete the `__pycache__` folders.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from genomerit import progress

Function = TypeVar("Function", bound=Callable[..., Any])


# Kernels are handed all their arrays, so they need no reference counts, which cost an atomic operation a slice.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own loads the whole compiler before it looks on disk, which takes longer than a small fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        progress.announce("Compiling what this work needs for this processor. Later runs will not wait for it.")
        return super().load_overload(signature, context)


def _cached(function: Function, **options: Any) -> Function:
    compiled = njit(**_OPTIONS, **options)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compiled on first use, cached on disk, and free of the GIL. It cannot allocate or return an array."""
    return _cached(function)


def fused_kernel(function: Function) -> Function:
    """A kernel whose multiplications and additions may be fused."""
    return _cached(function, fastmath={"contract"})


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums the compiler may regroup into vectors. The grouping is fixed, so results repeat."""
    return _cached(function, fastmath={"reassoc", "contract"})


HELPER_OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}, "forceinline": True}


def helper(function: Function) -> Function:
    """Called only by kernels. It is typed once and merged into each caller, whose loops can then vectorise."""
    return cast(Function, njit(**HELPER_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


def inline(function: Function) -> Function:
    """A helper that is compiled into its caller, where constant arguments unroll its loops."""
    return cast(Function, njit(inline="always", error_model="numpy")(function))
