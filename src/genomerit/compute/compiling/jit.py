"""Compiler options for every kernel, in one place.

numba's cache notices a change only in a kernel's own file. Ours also notices one in the version and in `_SHARED`, so
kernels call only their own file's helpers and those.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from genomerit import progress
from genomerit.version import __version__

Function = TypeVar("Function", bound=Callable[..., Any])


# Kernels are handed all their arrays, so they need no reference counts, which cost an atomic operation a slice.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


_SHARED = ("jit.py", "simd.py", "byte_tables.py", "elementary.py")
_COMPILING = "Compiling what this work needs for this processor."


@cache
def _fingerprint(file: str) -> str:
    """Taken on import, since an upgrade may replace the files while this process runs."""
    digest = hashlib.sha256(__version__.encode())
    for path in (Path(file), *map(Path(__file__).with_name, _SHARED)):
        with suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class _Cache(NullCache):  # type: ignore[misc]
    """numba's own probes the disk for every kernel on import, and loads the whole compiler before it looks for one.

    That takes longer than a small fit. Its methods are private, so tests/compute/test_jit.py guards their use.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, _fingerprint(inspect.getfile(function))

    @cached_property
    def _files(self) -> Any:
        """None if no folder can be written."""
        with suppress(RuntimeError):
            return FunctionCache(self._function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._files is None:
            progress.announce(f"{_COMPILING} To keep it for later runs, set NUMBA_CACHE_DIR to a writable folder.")
            return None
        for needs_runtime in (False, True):  # starting numba's runtime takes as long as loading five kernels
            if needs_runtime:
                rtsys.initialize(context)
            with suppress(OSError):
                if compiled := self._files._load_overload((self._source, signature, needs_runtime), context):
                    return compiled
        progress.announce(f"{_COMPILING} Later runs will not wait for it.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._files is not None:
            needs_runtime = "NRT_" in compiled.library.get_llvm_str()
            with suppress(OSError):  # a full disk should cost only time
                self._files.save_overload((self._source, signature, needs_runtime), compiled)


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
