"""The exact backend for pedigrees: the equations' sparse factor gives solves, and its selected inverse S the rest."""

from hashlib import sha256
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, sums_at
from genomerit.compute.linear.sparse_factor import Analysis, SparseFactor
from genomerit.reml.equations.model import Equations, Weights

_LARGE_TAIL = 2500
_BYTES_A_PROBED_ROW, _MOST_PROBE_BYTES = 8 * 64, 32  # the latter for each entry of the tail
_COMBINATIONS_A_SOLVE = 16

_analyses: WeakValueDictionary[bytes, Analysis] = WeakValueDictionary()


def analyse(equations: Equations) -> Analysis:
    """Traits with the same records share one, for as long as any of them holds it."""
    last = np.concatenate([np.empty(0, np.intp), *(run for _, run in equations.genotyped)])
    pattern = equations.pattern()
    key = b"".join(sha256(own.tobytes()).digest() for own in (pattern.indptr, pattern.indices, last))
    analysis = _analyses[key] = _analyses.get(key) or Analysis.of(pattern, last)
    return analysis


def probe_bytes(equations: Equations, analysis: Analysis) -> int:
    """What the optimiser's probes would hold, or 0 where they do not repay it by sparing inverses of the tail."""
    system = equations.system
    needed = _BYTES_A_PROBED_ROW * ((len(system.parameters) + 4) * len(system.y) + 4 * int(equations.starts[-1]))
    return needed if analysis.tail > _LARGE_TAIL and needed < _MOST_PROBE_BYTES * analysis.tail**2 else 0


class DirectBackend:
    iterative, intact = False, True
    _weights: Weights
    _factor: SparseFactor

    def __init__(self, equations: Equations, analysis: Analysis | None = None) -> None:
        self.system, self._equations, self._analysis = equations.system, equations, analysis or analyse(equations)
        self.tolerance = 1e-3 if self._analysis.tail > _LARGE_TAIL else 1e-6
        self.large = probe_bytes(equations, self._analysis) > 0
        self.variances: Floats = np.empty(0)

    def move_to(self, variances: Floats) -> float | None:
        """log|V| + log|XᵀV⁻¹X| = log|R| + log|I ⊗ K| + the log-determinant of the equations."""
        self.variances, equations = variances, self._equations
        vars(self).pop("_factor", None)  # let it go before its successor is made
        if (weights := equations.at(variances)) is None:
            return None
        corners = [term.corner.matrix for term, _ in equations.genotyped]
        if (factor := SparseFactor.of(weights.information + equations.prior, self._analysis, corners)) is None:
            return None
        self._weights, self._factor = weights, factor
        return weights.residual_log_determinant + equations.prior_log_determinant + factor.log_determinant

    def project(self, vectors: Floats) -> Floats:
        weights = self._weights
        solved = self._factor.solve(weights.weighted.T @ vectors)
        return np.asarray(weights.residual_inverse @ (vectors - weights.design @ solved))

    def traces(self) -> Floats:
        traces = self._residual_traces()
        for k, own in enumerate(self.system.random):
            found = self._structure_traces(k)
            for a, b, parameter in own.pairs:
                traces[parameter] += found[a, b]
        return traces

    def _structure_traces(self, structure: int) -> Floats:
        """tr(ZₐᵀPZ_b K). Between Λᵀ and Λ it is the trace of a block of WᵀR⁻¹W S, which loses no digits near zero."""
        own, root = self.system.random[structure], self._weights.roots[structure]
        unknowns = self._equations.unknowns(structure, np.arange(own.term.size))
        traces = np.zeros(root.shape)
        for block in own.blocks:
            rotated = np.empty((len(block), len(block)))
            for i, a in enumerate(block):
                part = self._weights.information[unknowns[a]]
                rotated[i] = [self._factor.inverse_dot(part, unknowns[b]) for b in block]
            columns_of_root = root[np.ix_(block, block)]
            undo = columns_of_root / np.sum(columns_of_root**2, axis=0)  # Λ⁻ᵀ, since its columns are orthogonal
            traces[np.ix_(block, block)] = undo @ rotated @ undo.T
        return traces

    def _residual_traces(self) -> Floats:
        """tr(PRₖ) = tr(R⁻¹Rₖ) − tr(S WᵀR⁻¹RₖR⁻¹W)."""
        (rows, columns, parameters), weights = self.system.residual_entries, self._weights
        traces = sums_at(parameters, np.asarray(weights.residual_inverse[rows, columns]), len(self.variances))
        for parameter in np.unique(parameters):
            chosen = parameters == parameter
            lower, counts = chosen & (rows >= columns), 1 + (rows != columns)
            part = sparse.csr_array(weights.weighted[rows[lower]].T) @ weights.weighted[columns[lower]]
            traces[parameter] -= counts[chosen][0] * self._factor.inverse_dot(part, np.arange(part.shape[0]))
        return traces

    def sharpen(self) -> bool:
        return False

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        single, variances = np.diff(combinations.indptr) == 1, np.empty(combinations.shape[0])
        places = combinations.indptr[:-1][single]
        columns = combinations.indices[places]
        variances[single] = combinations.data[places] ** 2 * self._factor.inverse_at(columns, columns)
        others = np.flatnonzero(~single)
        for piece in executor.spans(len(others), _COMBINATIONS_A_SOLVE):
            vectors = np.zeros((len(self._analysis.order), piece.stop - piece.start))
            vectors[: combinations.shape[1]] = combinations[others[piece]].toarray().T
            variances[others[piece]] = np.sum(vectors * self._factor.solve(vectors), axis=0)
        return variances

    def explained(self, individuals: Indexes) -> Floats:
        """Λ(Kᵢᵢ I − Sᵢᵢ)Λᵀ."""
        equations = self._equations
        unknowns, root = equations.unknowns(equations.structure, individuals), self._weights.roots[equations.structure]
        explained = -np.array([[self._factor.inverse_at(left, right) for right in unknowns] for left in unknowns])
        explained[np.diag_indices(len(unknowns))] += equations.term.diagonal()[individuals]
        return np.asarray(root @ explained.transpose(2, 0, 1) @ root.T)
