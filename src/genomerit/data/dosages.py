"""Allele amounts that two bits cannot hold: fractions from imputation, and polyploid counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import MISSING

_STEPS: dict[np.dtype[np.generic], int] = {np.dtype(np.uint8): 1, np.dtype(np.uint16): 10_000, np.dtype(np.float32): 1}
"""The kinds of store, narrowest first, with the steps of each to one copy of an allele."""


@dataclass(frozen=True, eq=False)
class Dosages:
    """(markers, individuals), in the narrowest type that loses nothing. The calls beside it say which are missing."""

    stored: Array
    called: bool = False
    """The calls are the file's own, not these amounts rounded."""

    @property
    def steps(self) -> int:
        return _STEPS[self.stored.dtype]


def decoded(stored: Array) -> Floats:
    return np.asarray(np.divide(stored, _STEPS[stored.dtype], dtype=np.float64))


def encoded(amounts: Array, kind: np.dtype[np.generic]) -> Array:
    scaled = np.nan_to_num(amounts) * _STEPS[kind]
    return np.asarray(scaled if kind.kind == "f" else np.rint(scaled), kind)


def narrowest(amounts: Array, ploidy: int) -> np.dtype[np.generic]:
    known = np.nan_to_num(amounts)
    for kind, steps in list(_STEPS.items())[:-1]:
        fits = ploidy * steps < 256**kind.itemsize
        if fits and abs(np.rint(known * steps) / steps - known).max(initial=0) < 1e-7 * ploidy:  # float32's error
            return kind
    return np.dtype(np.float32)


def widest(kinds: Sequence[np.dtype[np.generic]]) -> np.dtype[np.generic]:
    return max(kinds, key=lambda kind: kind.itemsize)


def of_calls(calls: Array) -> Array:
    return np.where(calls == MISSING, np.float32(np.nan), calls)


@kernel
def _round(amounts: Array, ploidy: int, codes: Array) -> bool:
    half, most, changed = np.float32(0.5), np.float32(ploidy - 0.5), np.uint8(0)
    for k in range(len(amounts)):
        own = amounts[k]
        code = np.uint8(np.uint8(own >= half) + np.uint8(own > most))
        codes[k] = code if own == own else MISSING
        changed = np.uint8(changed | np.uint8((own == own) & (own != np.float32(code))))
    return bool(changed)


def hard_calls(amounts: Array, ploidy: int) -> tuple[Array, bool]:
    """0 and 2 for the homozygotes and 1 for any heterozygote, after rounding, and whether that loses anything."""
    amounts = amounts if amounts.flags.forc else np.ascontiguousarray(amounts)
    codes = np.empty_like(amounts, np.uint8)
    return codes, _round(amounts.ravel("K"), ploidy, codes.ravel("K")) or ploidy != 2
