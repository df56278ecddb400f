"""The backend for equations too large to factor: preconditioned conjugate gradients, at known variances."""

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear.sparse_factor import SparseFactor
from genomerit.errors import InputError
from genomerit.reml.equations.approximation import approximate_reliabilities
from genomerit.reml.equations.iteration import iterate
from genomerit.reml.equations.model import Equations, Weights
from genomerit.reml.equations.preconditioner import Preconditioner
from genomerit.terms.pedigree import PedigreeTerm

_TOLERANCE = 1e-10  # values are made from the residuals by K, which magnifies their error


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
        weights, equations, fixed = self._weights, self._equations, self._equations.starts[0]
        random = Preconditioner(equations, weights.design.multiply(weights.weighted).sum(axis=0))

        def multiply(vector: Floats) -> Floats:
            return np.asarray(weights.weighted.T @ (weights.design @ vector) + equations.apply_prior(vector))

        def precondition(vector: Floats) -> Floats:
            solved = random(vector)
            solved[:fixed] = self._fixed.solve(vector[:fixed])
            return solved

        solved = np.empty((equations.starts[-1], vectors.shape[1]))
        for k, target in enumerate((weights.weighted.T @ vectors).T):
            solved[:, k], self.steps = iterate(multiply, precondition, target, _TOLERANCE)
        return np.asarray(weights.residual_inverse @ (vectors - weights.design @ solved))

    def traces(self) -> Floats:
        raise InputError("Conjugate gradients cannot estimate variances. Give them with --variances.")

    def sharpen(self) -> bool:
        return False

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        return np.full(combinations.shape[0], np.nan)

    def explained(self, individuals: Indexes) -> Floats:
        """With A's diagonal in place of K's."""
        root, term = self._weights.roots[self._equations.structure], self._equations.term
        shares = approximate_reliabilities(self._equations, self._weights)[individuals]
        return np.asarray(PedigreeTerm.diagonal(term)[individuals, None, None] * (root @ shares @ root.T))
