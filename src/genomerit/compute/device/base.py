"""A place for arrays, and the one that the current work uses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.errors import InputError

Placed: TypeAlias = Any
"""An array on the device."""


@dataclass(frozen=True, eq=False)
class Device:
    xp: Any
    """An array-API namespace whose arrays can be changed in place."""
    place: Any
    """Its `device` argument."""
    fetch: Callable[[Placed], Array]
    """A NumPy copy."""
    spare_memory: Callable[[], int]
    block: int = 2048
    """The rows that are worked on at once, which bounds the temporary arrays."""

    def put(self, array: Array) -> Placed:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.place)

    def zeros(self, rows: int, columns: int) -> Placed:
        return self.xp.zeros((rows, columns), dtype=self.xp.float64, device=self.place)

    def require_memory(self, size: float, work: str) -> None:
        if size > (spare := self.spare_memory()):
            raise InputError(
                f"{work} needs {size / 1e9:,.2f} GB of the GPU's memory, and {spare / 1e9:,.2f} GB is free. "
                "Leave out --device."
            )


_device: ContextVar[Device | None] = ContextVar("device", default=None)


@contextmanager
def using_device(device: Device | None) -> Iterator[None]:
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def current_device() -> Device | None:
    """None for the processor."""
    return _device.get()
