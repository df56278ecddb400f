"""The backend for equations too large to factor: preconditioned conjugate gradients, at known variances."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.sparse_factor import SparseFactor
from genomerit.errors import InputError
from genomerit.reml.equations.approximation import approximate_reliabilities
from genomerit.reml.equations.model import Equations, Weights
from genomerit.terms.pedigree import PedigreeTerm

_TOLERANCE = 1e-10  # values are made from the residuals by K, which magnifies their error
_MOST_STEPS = 20_000


class GradientBackend:
    large, iterative, intact, tolerance = False, True, True, 1e-3
    _weights: Weights
    _fixed: SparseFactor

    def __init__(self, equations: Equations) -> None:
        self.system, self._equations = equations.system, equations
        self.variances: Floats = np.empty(0)
        self.steps = 0
        """Taken by the last solve."""

    def move_to(self, variances: Floats) -> float | None:
        self.variances, design = variances, sparse.csr_array(self.system.fixed.matrix)
        if (weights := self._equations.at(variances)) is None:
            return None
        if (fixed := SparseFactor.of(sparse.csr_array(design.T @ (weights.residual_inverse @ design)))) is None:
            return None
        self._weights, self._fixed = weights, fixed
        return np.nan

    def project(self, vectors: Floats) -> Floats:
        weights = self._weights
        solved = np.column_stack([self._solve(own) for own in (weights.weighted.T @ vectors).T])
        return np.asarray(weights.residual_inverse @ (vectors - weights.design @ solved))

    def _multiply(self, vector: Floats) -> Floats:
        product = self._weights.weighted.T @ (self._weights.design @ vector) + self._equations.prior @ vector
        for term, run in self._equations.genotyped:
            product[run] += blas.dsymv(1, term.corner.matrix.T, vector[run])
        return np.asarray(product)

    def _preconditioner(self) -> Callable[[Floats], Floats]:
        """The fixed effects' own block, and the diagonal elsewhere."""
        weights, fixed = self._weights, self._equations.starts[0]
        diagonal = weights.design.multiply(weights.weighted).sum(axis=0) + self._equations.prior.diagonal()
        for term, run in self._equations.genotyped:
            diagonal[run] += term.corner.matrix.diagonal()
        return lambda vector: np.append(self._fixed.solve(vector[:fixed]), vector[fixed:] / diagonal[fixed:])

    def _solve(self, target: Floats) -> Floats:
        precondition, solution, residual = self._preconditioner(), np.zeros(len(target)), target.copy()
        direction = precondition(residual)
        start = size = blas.ddot(residual, direction)
        with progress.bar("Solving the equations, step") as advance:
            for self.steps in range(_MOST_STEPS):
                if size <= _TOLERANCE**2 * start:
                    return solution
                image = self._multiply(direction)
                length = size / blas.ddot(direction, image)
                solution += length * direction
                residual -= length * image
                guess = precondition(residual)
                size, before = blas.ddot(residual, guess), size
                direction = guess + size / before * direction
                advance(1)
        raise InputError(
            f"The mixed-model equations were not solved in {_MOST_STEPS:,} steps. Is the residual variance tiny beside "
            "the others, or --blend near zero?"
        )

    def traces(self) -> Floats:
        raise InputError("Conjugate gradients cannot estimate variances. Give them with --variances.")

    def sharpen(self) -> bool:
        return False

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        return np.full(combinations.shape[0], np.nan)

    def explained(self, individuals: Indexes) -> Floats:
        """With A's diagonal in place of K's."""
        (structure,) = self._equations.genetic
        root, term = self._weights.roots[structure], self.system.random[structure].term
        assert isinstance(term, PedigreeTerm)
        shares = approximate_reliabilities(self._equations, self._weights)[individuals]
        return np.asarray(PedigreeTerm.diagonal(term)[individuals, None, None] * (root @ shares @ root.T))
