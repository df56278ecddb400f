"""The records of one or more traits in the form that every backend solves: y = Xb + e, var(e) = V = Σ θₖ Vₖ.

Rows are in runs, one for each trait or environment. reml/standardise.py makes a system from problems.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.reml.fixed_part import Basis, SparseDesign
from genomerit.reml.structure import Parameter, Slot, Structure
from genomerit.terms.term import GroupTerm


@dataclass(frozen=True, eq=False)
class System:
    y: Floats
    fixed: Basis | SparseDesign
    """X is block diagonal, a block a trait."""
    random: tuple[Structure, ...]
    """One for each term, in the order of the problems' effects."""
    residual: Structure
    """Its slots are the runs of rows, with loadings of 1. Its levels are the rows of the table."""
    parameters: tuple[Parameter, ...]
    """What θ holds. For one trait, the problem's variance names in their order. The residual's come last."""
    spares: tuple[tuple[int, Indexes], ...]
    """Rows of the table that were condensed away, and are zero in y and X: how many, and the parameters of the residual
    covariance matrix that is all they have."""
    least_squares: Floats
    """The b that was taken out of y, in the traits' units."""
    column_units: Floats
    """For each column of X: the SD of its trait's records about their fixed effects."""
    log_likelihood_shift: float
    weight_range: tuple[float, float]
    """The least and greatest weight, where the usual one is 1."""

    @property
    def structures(self) -> tuple[Structure, ...]:
        return (*self.random, self.residual)

    @property
    def genetic(self) -> list[Structure]:
        """The structures whose levels are the individuals."""
        return [own for own in self.random if not isinstance(own.term, GroupTerm)]

    @property
    def genetic_slots(self) -> list[Slot]:
        return [slot for own in self.genetic for slot in own.slots]

    @property
    def basis(self) -> Basis:
        if not isinstance(self.fixed, Basis):
            raise TypeError("This system was made without an orthonormal basis.")
        return self.fixed

    @property
    def contrasts(self) -> int:
        """Without the spare rows."""
        return len(self.y) - self.fixed.columns

    @cached_property
    def variance_units(self) -> Floats:
        """θ times this is in the traits' units."""
        units = np.empty(len(self.parameters))
        for own in self.structures:
            for a, b, parameter in own.pairs:
                units[parameter] = own.slots[a].unit * own.slots[b].unit
        return units

    @cached_property
    def is_variance(self) -> Mask:
        """The other parameters are covariances."""
        diagonals = np.concatenate([own.parameters.diagonal() for own in self.structures])
        return np.isin(np.arange(len(self.parameters)), diagonals)

    @cached_property
    def is_residual(self) -> Mask:
        return np.isin(np.arange(len(self.parameters)), self.residual.parameters)

    @cached_property
    def matrices(self) -> list[Indexes]:
        """The parameters of each covariance matrix that is larger than 1 × 1. These stay positive semi-definite."""
        return [own.parameters[np.ix_(at, at)] for own in self.structures for at in own.blocks if len(at) > 1]

    @cached_property
    def residual_entries(self) -> tuple[Indexes, Indexes, Indexes]:
        """The row, column and parameter of each entry of R, the residual's part of V, in both triangles."""
        slots, parts = self.residual.slots, []
        for a, b, parameter in self.residual.pairs:
            if a == b:
                rows = columns = np.arange(len(slots[a].levels))
            else:
                _, rows, columns = np.intersect1d(slots[a].levels, slots[b].levels, True, return_indices=True)
            parts.append([rows + slots[a].rows.start, columns + slots[b].rows.start, np.full(len(rows), parameter)])
        rows, columns, parameters = np.hstack(parts)
        return rows, columns, parameters

    @cached_property
    def spare_rows(self) -> Indexes:
        """Of V, for each parameter that is their variance."""
        counts = np.zeros(len(self.parameters), np.intp)
        for count, matrix in self.spares:
            counts[matrix.diagonal()] += count
        return counts

    def spare_log_determinant(self, variances: Floats) -> float:
        """The spare rows' share of log|V|."""
        return float(sum(count * np.linalg.slogdet(variances[matrix])[1] for count, matrix in self.spares))

    def spare_traces(self, variances: Floats) -> Floats:
        """Their share of each tr(PVₖ)."""
        traces = np.zeros(len(variances))
        for count, matrix in self.spares:
            np.add.at(traces, matrix, count * np.linalg.inv(variances[matrix]))
        return traces

    def apply_each(self, vectors: Floats) -> Floats:
        """(parameters, rows, k): every Vₖ @ vectors."""
        images = np.zeros((len(self.parameters), *vectors.shape))
        for own in self.structures:
            own.add_each(vectors, images)
        return images

    def apply(self, variances: Floats, vectors: Floats) -> Floats:
        """V @ vectors."""
        product = np.zeros(vectors.shape)
        for own in self.structures:
            own.add_product(variances, vectors, product)
        return product

    def sparse_product(self, variances: Floats, rows: sparse.csr_array) -> Floats:
        """rows @ V, which reads only the rows of each K that they touch."""
        product, read = np.zeros(rows.shape), np.bincount(rows.indices, minlength=rows.shape[1])
        for own in self.structures:
            gathered = {
                a: rows[:, slot.rows] @ slot.incidence(own.term.size)
                for a, slot in enumerate(own.slots)
                if read[slot.rows].any()
            }
            for slot, covariances in zip(own.slots, own.covariance(variances), strict=True):
                if parts := [covariances[a] * gathered[a] for a in gathered if covariances[a]]:
                    mixed = sparse.csr_array(sum(parts[1:], parts[0]))
                    if isinstance(own.term, GroupTerm):
                        entries = sparse.coo_array(mixed @ slot.incidence(own.term.size).T)
                        product[entries.row, slot.rows.start + entries.col] += entries.data
                    else:
                        touched = np.unique(mixed.indices)
                        related = mixed[:, touched] @ own.term.block(touched, slot.levels)
                        related *= slot.loadings
                        product[:, slot.rows] += related
        return product

    def without_fixed(self, vectors: Floats) -> Floats:
        return self.fixed.without(vectors)

    def moved(self, variances: Floats, step: Floats) -> Floats:
        """θ + step, where rounding takes no variance below zero."""
        return np.maximum(variances + step, np.where(self.is_variance, 0, -np.inf))
