"""A genetic term without features, as a regression on the eigenvectors of its K among the recorded levels.

With W the levels' weights and W½KW½ = UΛUᵀ, the columns F = W^-½UΛ½ have FFᵀ = K, so independent normal effects β
give the values the term's covariance. The columns are orthogonal under W, so one sweep draws all the effects afresh.
The values are Kα with α = W½UΛ^-½β, and for a level without records Kα is its mean given the recorded ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from genomerit.bayes.columns import Regressors
from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.errors import InputError
from genomerit.terms.term import Term

_ROUNDING = 1e-9  # eigenvalues below this share of the largest are zero
_INDEFINITE = 1e-3  # a negative one above this share is no rounding of a matrix that was saved as text
_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    recorded: Indexes
    dual: Floats
    """(columns, recorded): each column's α."""
    unexplained: Floats
    """For every level: its variance given the recorded levels' values, for each unit of the term's variance."""

    @classmethod
    def of(cls, term: Term, recorded: Indexes, weights: Floats) -> tuple[Self, Regressors, Regressors | None]:
        """With the regressors of the recorded levels, and of the others if there are any."""
        roots, matrix = np.sqrt(weights), term.block(recorded, recorded)
        matrix *= roots
        matrix *= roots[:, None]
        spectrum, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        if spectrum[-1] <= 0 or spectrum[0] < -_INDEFINITE * spectrum[-1]:
            raise InputError(
                f"The {term.name} matrix is not a covariance among the recorded individuals: its eigenvalues run "
                f"from {spectrum[0]:.3g} to {spectrum[-1]:.3g}."
            )
        first = np.searchsorted(spectrum, max(_ROUNDING * spectrum[-1], -2 * spectrum[0]), "right")
        dual, sizes = vectors.T[first:], np.sqrt(spectrum[first:, None])
        dual *= sizes
        regressors = Regressors.of_floats((dual / roots).astype(np.float32), weights)
        dual *= roots
        dual /= sizes**2

        others = np.setdiff1d(np.arange(term.size), recorded)
        loadings, unexplained = np.empty((len(dual), len(others)), np.float32), np.zeros(term.size)
        unexplained[others] = term.diagonal()[others]
        for piece in executor.spans(len(others), _BLOCK_CELLS // len(recorded) + 1):
            loadings[:, piece] = own = dense.multiply(dual, term.block(recorded, others[piece]))
            unexplained[others[piece]] -= np.einsum("ji,ji->i", own, own)
        candidates = Regressors.of_floats(loadings, np.ones(len(others))) if len(others) else None
        return cls(recorded, dual, unexplained.clip(0)), regressors, candidates

    def weights(self, effects: Floats) -> Floats:
        """α for every level, from the columns' effects."""
        weights = np.zeros(len(self.unexplained))
        weights[self.recorded] = dense.multiply(self.dual.T, effects)
        return weights


def memory_needed(recorded: int, levels: int) -> int:
    """Bytes: the decomposition's three matrices, or what is kept, which includes the other levels' columns."""
    return recorded * max(24 * recorded, 8 * recorded + 4 * levels) + 16 * min(_BLOCK_CELLS, recorded * levels)
