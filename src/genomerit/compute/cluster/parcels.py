"""How work travels: pickled, with large arrays uncopied and with references in place of what a worker already holds."""

import io
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client
from distributed.deploy import Cluster
from threadpoolctl import ThreadpoolController

from genomerit.compute import executor
from genomerit.compute.arrays import Array, aligned_zeros

_SEPARATE_BYTES = 1 << 16


class Parcel:
    """Not a dataclass or a tuple, whose insides Dask would search for tasks."""

    def __init__(self, value: object, key_of: Callable[[object], int | None] = lambda _: None) -> None:
        """Objects to which `key_of` gives a key are left out."""
        stream = io.BytesIO()
        self._arrays: list[Array] = []
        _Packer(stream, self._set_aside, key_of).dump(value)
        self._pickled = stream.getvalue()

    def _set_aside(self, buffer: pickle.PickleBuffer) -> bool:
        if small := buffer.raw().nbytes < _SEPARATE_BYTES:
            return small
        self._arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    @property
    def size(self) -> int:
        return len(self._pickled) + sum(own.size for own in self._arrays)

    def open(self, held: Mapping[int, "Held"]) -> Any:
        return _Unpacker(io.BytesIO(self._pickled), [_own_copy(own) for own in self._arrays], held).load()


def _own_copy(array: Array) -> memoryview:
    """What arrives may be read-only, for which kernels would be compiled again, and need not start on a cache line."""
    copy = aligned_zeros(array.size, np.uint8)
    copy[:] = array
    return copy.data


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, stream: io.BytesIO, set_aside: Callable[[pickle.PickleBuffer], bool], key_of: Callable[[object], Any]
    ) -> None:
        self.persistent_id = key_of
        super().__init__(stream, protocol=5, buffer_callback=set_aside)

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, threading.local):  # scratch space
            return threading.local, ()
        if isinstance(value, Client | Cluster):  # among the options
            return str, ("this cluster",)
        if is_dataclass(type(value)):  # another thread may cache a property while the attributes are being written
            return tuple(dict(own) if type(own) is dict else own for own in value.__reduce_ex__(5))
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, buffers: list[memoryview], held: Mapping[int, "Held"]) -> None:
        super().__init__(stream, buffers=buffers)
        self._held = held

    def persistent_load(self, key: int) -> Any:
        return self._held[key].value


class Held:
    """A value that stays on one worker. If Dask moves or spills it, only the empty box goes."""

    value: Any

    def __getstate__(self) -> None:
        return None


def hold(parcel: Parcel, held: Mapping[int, Held]) -> Held:
    box = Held()
    box.value = parcel.open(held)
    return box


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded before it can be limited)

    return ThreadpoolController()


def perform(parcel: Parcel, held: Mapping[int, Held], threads: int, blas_threads: int) -> Parcel:
    """On a worker: the work's result, its error and its seconds. An error that escapes is therefore the cluster's."""
    work, piece = parcel.open(held)

    def attempt() -> tuple[Any, Exception | None]:
        _libraries().limit(limits=blas_threads, user_api="blas")  # never lifted: other pieces may be running
        try:
            with executor.using_threads(threads):
                return work(piece), None
        except Exception as error:
            error.add_note(f"On a worker:\n{traceback.format_exc()}")
            return None, error

    start = time.perf_counter()
    result, error = Context().run(attempt)
    return Parcel((result, error, time.perf_counter() - start))
