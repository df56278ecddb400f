"""V on a device, in float64. The array API has no triangular solve, so L⁻¹ is kept and every step is a product."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.compute.device.base import Device, Placed
from genomerit.compute.executor import spans
from genomerit.compute.linear.covariance import Columns, Pair, Parts, Side

_FALSE_FACTOR = 1e-9  # the relative error in LLᵀ beyond which L is not a factor


def bytes_needed(device: Device, rows: int, sizes: Iterable[int], columns: int) -> int:
    """The Ks of these sizes, V, as much again for copies of its blocks, and strips of so many columns."""
    sizes = list(sizes)
    strips = (4 * min(device.block, rows) + columns) * max(rows, *sizes)
    return 8 * (sum(size**2 for size in sizes) + 2 * rows**2 + strips)


def _invert_factor(device: Device, matrix: Placed, top: int, bottom: int) -> bool:
    """L⁻¹ in place of LLᵀ, in one block on the diagonal. False if that is not positive definite."""
    xp = device.xp
    if bottom - top <= device.block:
        lower = _small_factor(xp, matrix[top:bottom, top:bottom])
        if lower is not None:
            matrix[top:bottom, top:bottom] = xp.tril(xp.linalg.inv(lower.T).T)  # an upper triangle needs no pivoting
        return lower is not None
    middle = (top + bottom) // 2
    first, second = slice(top, middle), slice(middle, bottom)
    if not _invert_factor(device, matrix, top, middle):
        return False
    matrix[second, first] = matrix[second, first] @ matrix[first, first].T
    matrix[second, second] -= matrix[second, first] @ matrix[second, first].T
    if not _invert_factor(device, matrix, middle, bottom):
        return False
    matrix[second, first] = matrix[second, second] @ (matrix[second, first] @ matrix[first, first])
    matrix[second, first] *= -1.0
    matrix[first, second] = 0.0
    return True


def _small_factor(xp: Any, matrix: Placed) -> Placed | None:
    """The standard does not say what happens where there is none, and CuPy returns wrong numbers, so L is checked."""
    matrix = xp.tril(matrix) + xp.tril(matrix, k=-1).T
    try:
        lower = xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    roots = xp.sqrt(xp.abs(xp.linalg.diagonal(matrix)))
    close = xp.abs(lower @ lower.T - matrix) <= _FALSE_FACTOR * roots[:, None] * roots
    return lower if bool(xp.all(close)) and bool(xp.all(xp.linalg.diagonal(lower) > 0)) else None


def _as_pairs(rows: Indexes, columns: Indexes, parameters: Indexes) -> Iterator[Pair]:
    """Lone ones, as the identity between each row's column and the columns themselves."""
    for parameter in np.unique(parameters).tolist():
        own = parameters == parameter
        top, bottom = int(rows[own].min()), int(rows[own].max()) + 1
        partners, everyone = np.full(bottom - top, -1), np.arange(top, bottom)
        partners[rows[own] - top] = columns[own]
        yield Pair(parameter, None, (top, partners, np.ones(bottom - top)), (top, everyone, np.ones(bottom - top)))


class OnDevice:
    def __init__(self, device: Device, parts: Parts, rough: bool = False) -> None:
        if parts.levels and parts.levels.count:
            raise ValueError("A device takes the whole of X as dense columns.")
        self._device, self._xp, self._rows = device, device.xp, parts.rows
        self._originals = {id(own.matrix): own.matrix for own in parts.pairs if own.matrix is not None}
        """Kept so that no other array can take their ids."""
        self._matrices = {
            key: device.put(own if own.flags.c_contiguous else own.T) for key, own in self._originals.items()
        }
        self._pairs = [
            (own.parameter, self._matrices.get(id(own.matrix)), self._placed(own.left), self._placed(own.right))
            for own in (*parts.pairs, *_as_pairs(*parts.ones))
        ]
        self._buffer = device.zeros(self._rows, self._rows)

    def _placed(self, side: Side) -> tuple[slice, Placed, Placed]:
        first, levels, loadings = side
        return slice(first, first + len(levels)), self._device.put(levels.astype(np.int64)), self._device.put(loadings)

    def _entries(self, rows: slice) -> Iterator[tuple[int, slice, slice, Placed]]:
        """The parts of the Vₖ in some rows: each one's parameter, rows, columns and entries."""
        xp = self._xp
        for parameter, matrix, (span, row_levels, row_loadings), (columns, levels, loadings) in self._pairs:
            top, bottom = max(rows.start, span.start), min(rows.stop, span.stop)
            if top < bottom and columns.start < columns.stop:
                own = slice(top - span.start, bottom - span.start)
                if matrix is None:
                    entries = xp.astype(row_levels[own, None] == levels, xp.float64)
                else:
                    entries = xp.take(xp.take(matrix, row_levels[own], axis=0), levels, axis=1)
                entries *= row_loadings[own, None]
                entries *= loadings
                yield parameter, slice(top, bottom), columns, entries

    def related(self, matrix: Floats, vectors: Floats) -> Floats:
        return self._device.fetch(self._matrices[id(matrix)] @ self._device.put(vectors))

    def factor(self, variances: Floats) -> float | None:
        xp, buffer = self._xp, self._buffer
        buffer[...] = 0.0
        for piece in spans(self._rows, self._device.block):
            for parameter, rows, columns, entries in self._entries(piece):
                buffer[rows, columns] += float(variances[parameter]) * entries
        if not _invert_factor(self._device, buffer, 0, self._rows):
            return None
        return -2 * float(xp.sum(xp.log(xp.linalg.diagonal(buffer))))

    def whiten(self, vectors: Array, transposed: bool, overwrite: bool) -> Array:
        return self._device.fetch((self._buffer.T if transposed else self._buffer) @ self._device.put(vectors))

    def traces(self, lost: Array) -> Floats:
        placed, parameters, traces = self._device.put(lost), [], []
        for piece in spans(self._rows, self._device.block):
            below = self._buffer[piece.start :, :]
            strip = below[:, piece].T @ below - placed[piece, :] @ placed.T
            for parameter, rows, columns, entries in self._entries(piece):
                entries *= strip[rows.start - piece.start : rows.stop - piece.start, columns]
                parameters.append(parameter)
                traces.append(float(self._xp.sum(entries)))
        return sums_at(np.array(parameters), np.array(traces))

    def inner_products(self, columns: Sequence[Columns], basis: Array) -> Floats:
        xp, device, placed = self._xp, self._device, self._device.put(basis)
        halves = xp.zeros((len(columns[0][2]), len(columns), self._rows), dtype=xp.float64, device=device.place)
        for a, (matrix, side, chosen) in enumerate(columns):
            source = self._matrices[id(matrix)] if id(matrix) in self._matrices else device.put(matrix)
            rows, levels, loadings = self._placed(side)
            gathered = xp.take(xp.take(source, device.put(chosen), axis=0), levels, axis=1) * loadings
            half = gathered @ self._buffer[:, rows].T
            halves[:, a, :] = half - (half @ placed) @ placed.T
        return device.fetch(halves @ xp.matrix_transpose(halves))

    def sharpen(self) -> bool:
        return False
