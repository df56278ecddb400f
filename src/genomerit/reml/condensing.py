"""Rotates one trait's records that share all their random levels into their mean and contrasts, so repeats cost little.

The contrasts have their run's residual variance alone, so their part of X and y packs into as many rows as those have
columns. An absorbed factor survives that only in cells that lie within its levels. Where repeats cross the levels, as
test days do, V can be far smaller if the factor is released: made dense columns of the condensed rows.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, offsets_of, sums_at
from genomerit.compute.linear import dense
from genomerit.compute.linear.absorption import Levels
from genomerit.reml.fixed_part import Basis

_ROUNDING = 1e-14  # of a sum of squares


@dataclass(frozen=True, eq=False)
class Rows:
    """One trait's rows, in a run for each environment."""

    roots: Floats
    """Of the weights, where the usual one is 1."""
    levels: Indexes
    """(effects, rows)."""
    lengths: Indexes
    """Of the runs."""


def runs_of(lengths: Indexes) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(offsets_of(lengths).tolist())]


class Shape(NamedTuple):
    """Of the work for a backend that factors V."""

    rows: int
    """Of V, at most."""
    columns: int
    """The dense ones of X."""
    released: bool = False

    @property
    def cost(self) -> float:
        """Of a step, where a factorisation costs the cube of its rows."""
        return self.rows * (self.rows**2 + 3 * self.rows * self.columns + 3 * self.columns**2)


def cheapest_shape(rows: Rows, levels: Levels, columns: int) -> Shape:
    """`columns` counts the absorbed ones too."""

    def condensed_rows(keys: Indexes, width: int) -> int:
        cells = [cells_of(keys[:, run]) for run in runs_of(rows.lengths)]
        return sum(min(len(members), len(first) + width + 1) for first, members in cells)

    others = columns - levels.count
    kept = Shape(condensed_rows(np.vstack([rows.levels, levels.codes]), others) - levels.count, others)
    released = Shape(condensed_rows(rows.levels, columns), columns, True) if levels.count else kept
    return released if released.cost < kept.cost else kept


def cells_of(keys: Indexes) -> tuple[Indexes, Indexes]:
    """The first row of each distinct column of the keys, and each row's cell."""
    order, cells = np.lexsort(keys[::-1]), np.empty(keys.shape[1], np.intp)
    starts = np.diff(keys[:, order], prepend=-2).any(axis=0)
    cells[order] = np.cumsum(starts) - 1
    return order[starts], cells


def condensed(rows: Rows, fixed: Basis, y: Floats, release: bool) -> tuple[Rows, Basis, Floats]:
    """Runs that would not shrink stay as they are."""
    keys = np.vstack([rows.levels, np.full(len(y), -1) if release else fixed.levels.codes])
    runs = [(run, cells_of(keys[:, run])) for run in runs_of(rows.lengths)]
    if not release and all(len(cells) - len(first) <= fixed.matrix.shape[1] + 1 for _, (first, cells) in runs):
        return rows, fixed, y
    loose, data = fixed.levels.basis[:, : fixed.levels.count * release], np.column_stack([fixed.matrix, y])
    parts = [condensed_run(rows.roots[run], keys[:, run], *cells, loose[run], data[run]) for run, cells in runs]
    each_roots, each_keys, each_data = zip(*parts, strict=True)
    lengths = np.array([len(own) for own in each_roots])
    roots, keys, data = np.concatenate(each_roots), np.hstack(each_keys), np.vstack(each_data)
    fixed = replace(
        with_released(fixed) if release else fixed, levels=Levels(keys[-1], roots), matrix=data[:, :-1].copy()
    )
    return Rows(roots, keys[:-1], lengths), fixed, data[:, -1].copy()


def with_released(fixed: Basis) -> Basis:
    """For a matrix that is to have the levels' columns before its own."""
    from_matrix = np.hstack([fixed.from_levels.toarray(), fixed.from_matrix])
    return replace(fixed, from_levels=fixed.from_levels[:, :0], from_matrix=from_matrix)


def condensed_run(
    roots: Floats, keys: Indexes, first: Indexes, cells: Indexes, loose: sparse.csr_array, data: Floats
) -> tuple[Floats, Indexes, Floats]:
    """The roots, keys and dense [loose, data] of the rows that take the run's place."""
    if len(roots) - len(first) <= loose.shape[1] + data.shape[1]:
        return roots, keys, np.hstack([loose.toarray(), data])
    cell_roots = np.sqrt(sums_at(cells, roots**2))
    means = sparse.csr_array((roots / cell_roots[cells], (cells, np.arange(len(roots)))))
    loose_means, data_means = means @ loose, means @ data
    within = data - means.T @ data_means
    norms = np.sqrt(np.einsum("ik,ik->k", within, within)).clip(1e-150)
    within /= norms
    within -= means.T @ (means @ within)  # a column that is constant in each cell has left only rounding, now enlarged
    crossed = loose.T @ within
    gram = np.block(
        [
            [(loose.T @ loose - loose_means.T @ loose_means).toarray(), crossed],
            [crossed.T, dense.multiply(within.T, within)],
        ]
    )
    factor, chosen = dense.pivoted_factor(gram.copy(), _ROUNDING * len(gram))
    packed = dense.solve_factor(np.ascontiguousarray(factor), gram[chosen]) if len(chosen) else gram[:0]
    packed[:, loose.shape[1] :] *= norms
    return (
        np.pad(cell_roots, (0, len(packed))),
        np.pad(keys[:, first], ((0, 0), (0, len(packed))), constant_values=-1),
        np.block([[loose_means.toarray(), data_means], [packed]]),
    )
