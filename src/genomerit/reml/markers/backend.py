"""The backend for more records than features: mixed-model equations for the features' effects, with X absorbed.

V = σ²(I + FΛ²Fᵀ), where Λ² holds each column's variance over the residual's. With S the projection that takes out X,
and M = I + ΛFᵀSFΛ = LLᵀ,

    σ²P = S − SFΛM⁻¹ΛFᵀS,   σ²ΛFᵀPFΛ = I − M⁻¹,   and the effects' errors have covariance σ²ΛM⁻¹Λ.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import gram_precision
from genomerit.compute.linear import dense
from genomerit.compute.resources import require_memory
from genomerit.model.problem import Problem
from genomerit.reml.dense.cholesky import LARGE_ROWS, LARGE_TOLERANCE
from genomerit.reml.dense.whitened import EXACT_TOLERANCE
from genomerit.reml.markers.random_design import RandomDesign, width_of
from genomerit.reml.standardise import standardised
from genomerit.terms.term import GenomicTerm, GroupTerm

_LEAST_RATIO = 1e-12  # stands in for a variance of zero, whose trace is a limit
_WIDEST_WEIGHTS = 1e6  # beyond this FᵀSF has too few digits for the light records
_ROUGH_DIAGONAL = 1000  # of ΛFᵀFΛ. The information loses as many digits, which refining Py does not show
_PROBING = 1000  # a step's probes cost as much as inverting L where its rows squared are this many times the records
_BYTES_A_RECORD = 4000
_ROWS_A_PIECE, _INDIVIDUALS_A_PIECE = 128, 16384


def obstacle(problems: Sequence[Problem]) -> str | None:
    """Why this backend cannot take a model, if it cannot."""
    problem = problems[0]
    if len(problems) > 1 or problem.environments or any(own.label for own in problem.effects):
        return "it takes no --joint, --environment or --maternal"
    if other := [own.name for own in problem.effects if not isinstance(own.term, GenomicTerm | GroupTerm)]:
        return f"the term '{other[0]}' is not a regression on markers or haplotypes alone"
    if problem.weights.max() > _WIDEST_WEIGHTS * problem.weights.min():
        return "the weights differ more than a millionfold"
    return None


def equations(problem: Problem) -> int:
    return sum(width_of(own.term) for own in problem.effects)


def is_large(problem: Problem) -> bool:
    return equations(problem) > LARGE_ROWS and equations(problem) ** 2 > _PROBING * len(problem.y)


def memory_needed(problem: Problem) -> int:
    """FᵀSF, L, FᵀQ and a copy of it, a copy of the genotypes, and the vectors."""
    size, records, columns = equations(problem), len(problem.y), int(problem.design.shape[1])
    return (12 if is_large(problem) else 16) * size**2 + 16 * columns * size + records * (size // 2 + _BYTES_A_RECORD)


class MarkerBackend:
    iterative = False
    intact = False

    def __init__(
        self, problems: Sequence[Problem], large: bool | None = None, product: Callable[[], Floats] | None = None
    ) -> None:
        """`product` makes FᵀF as `RandomDesign.of_records` would, for a caller that has a quicker way."""
        self.system, self.large = standardised(problems), is_large(*problems) if large is None else large
        self.tolerance = LARGE_TOLERANCE if self.large else EXACT_TOLERANCE
        self.variances: Floats = np.empty(0)
        self._design, self._given_product = RandomDesign.of(self.system), product
        self._owners = np.repeat(
            [own.parameters[0, 0] for own in self.system.random], [width_of(own.term) for own in self.system.random]
        )
        self._contrasts = self.system.contrasts + int(self.system.spare_rows.sum())
        self._pieces = executor.spans(self._design.width, _ROWS_A_PIECE)
        self._roots: Floats = np.empty(0)
        """Λ."""
        self._absorb(np.float32 if self.large else np.float64)
        self._inverted = False
        """Whether `_factor` holds L⁻¹ in place of L."""

    def _absorb(self, precision: type) -> None:
        """Makes FᵀSF = FᵀF − FᵀQQᵀF, where Q is the basis of X, and room for L."""
        if self._given_product is None:
            whole, scales = self._design.cross_product(), np.ones(self._design.width)
        else:
            units = self.system.variance_units
            whole, scales = self._given_product(), np.sqrt(units / units[-1])[self._owners]
        self._product: Array = whole if precision is np.float64 else np.zeros(whole.shape, precision)
        for rows in self._pieces:
            self._product[rows, : rows.stop] = whole[rows, : rows.stop] * (scales[rows, None] * scales[: rows.stop])
        self._squares = self._product.diagonal().copy()
        del whole
        with progress.stage("relationships"):
            self._coordinates = self._design.coordinates(self.system.basis, precision)
            dense.subtract_outer_in_place(self._product, self._coordinates)
        self._factor: Array = np.zeros(self._product.shape, precision)

    def move_to(self, variances: Floats) -> float | None:
        self.variances, self._inverted, factor = variances, False, self._factor
        if not variances[-1] > 0:
            return None
        self._roots = roots = np.sqrt(np.maximum(variances / variances[-1], _LEAST_RATIO))[self._owners]
        if factor.dtype == np.float32 and (self._squares * roots**2).max() > _ROUGH_DIAGONAL:
            return None  # which asks for float64

        def assemble(rows: slice) -> None:
            factor[rows, : rows.stop] = self._product[rows, : rows.stop] * roots[rows, None] * roots[: rows.stop]
            factor[rows, rows] = np.tril(factor[rows, rows]) + np.eye(rows.stop - rows.start)

        executor.run(assemble, self._pieces)
        if not dense.factor_in_place(factor):
            return None
        return dense.log_determinant(factor) + self._contrasts * float(np.log(variances[-1]))

    def _solve(self, vectors: Floats, transposed: bool = False) -> Array:
        """L⁻¹ @ vectors, or L⁻ᵀ @ vectors."""
        if not self._inverted:
            return dense.solve_factor(self._factor, vectors, transposed=transposed)
        return dense.multiply(self._factor.T if transposed else self._factor, vectors.astype(self._factor.dtype))

    def _inverse(self) -> Array:
        if not self._inverted:
            dense.invert_factor_in_place(self._factor)
            self._inverted = True
        return self._factor

    def project(self, vectors: Floats) -> Floats:
        vectors, roots = self.system.without_fixed(vectors), self._roots[:, None]
        effects = roots * self._solve(self._solve(roots * self._design.multiply_transposed(vectors)), transposed=True)
        return np.asarray(self.system.without_fixed(vectors - self._design.multiply(effects)) / self.variances[-1])

    def traces(self) -> Floats:
        """From the diagonal of I − M⁻¹, without subtracting from 1: near a variance of zero that would leave no digits.

        With e = Lⱼⱼ² − 1, an entry is e / (1 + e) less the squares below the diagonal in column j of L⁻¹.
        """

        def squares(rows: slice) -> Floats:
            own = np.square(self._factor[rows, : rows.stop], dtype=np.float64)
            np.fill_diagonal(own[:, rows], 0)
            return np.asarray(own)

        if self._inverted:
            self.move_to(self.variances)
        beside = np.concatenate(executor.run(lambda rows: squares(rows).sum(axis=1), self._pieces))
        excess = self._product.diagonal() * self._roots**2 - beside
        shares = excess / (1 + excess)
        self._inverse()
        for below in executor.stream(lambda rows: squares(rows).sum(axis=0), self._pieces):
            shares[: len(below)] -= below
        traces = np.bincount(self._owners, shares / self._roots**2)
        return np.asarray(np.append(traces, self._contrasts - shares.sum()) / self.variances[-1])

    def sharpen(self) -> bool:
        if self._factor.dtype == np.float64:
            return False
        size = self._design.width
        self._factor = self._product = np.empty(0)  # let them go before their successors are made
        work = f"Solving {size:,} ill-conditioned equations in double precision"
        require_memory(16 * size**2, work, "Fit fewer markers or terms.")
        self._absorb(np.float64)
        return True

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        """Those of least squares, and what the errors of the random effects add."""
        basis, added = self.system.basis, np.empty(combinations.shape[0])
        with_levels, with_matrix = map(np.ascontiguousarray, np.split(self._coordinates.T, [basis.levels.count]))
        for some in executor.spans(len(added), 8 * _ROWS_A_PIECE):
            of_levels, of_matrix = basis.restated(combinations[some])
            regressions = of_levels.astype(with_levels.dtype) @ with_levels + dense.multiply(of_matrix, with_matrix)
            halves = self._solve((regressions * self._roots).T)
            added[some] = np.square(halves, dtype=np.float64).sum(axis=0)
        return np.asarray(self.variances[-1] * (basis.plain_variances(combinations) + added))

    def explained(self, individuals: Indexes) -> Floats:
        spans = zip(self.system.random, self._design.spans, strict=True)
        terms = [(own.term, span) for own, span in spans if isinstance(own.term, GenomicTerm)]
        errors = np.zeros((len(individuals), len(terms), len(terms)))
        precision = np.float32 if self.large else gram_precision(self._design.width, len(individuals))
        self._inverse()
        with progress.bar("Computing reliabilities", len(individuals)) as advance, dense.one_thread():
            for some in executor.spans(len(individuals), _INDIVIDUALS_A_PIECE):
                chosen = [(term.features.take_rows(individuals[some]), span) for term, span in terms]
                for part in executor.stream(partial(self._errors, chosen, precision), self._pieces):
                    errors[some] += part
                    advance(len(part) / len(self._pieces))
        scales = np.array(
            [self._roots[span.start] * (self.variances[-1] / term.divisor) ** 0.5 for term, span in terms]
        )
        squares = np.column_stack([term.diagonal()[individuals] * term.divisor for term, _ in terms])
        scales *= [self.variances[self._owners[span.start]] > 0 for _, span in terms]
        return np.asarray((squares[:, :, None] * np.eye(len(terms)) - errors) * np.outer(scales, scales))

    def _errors(self, terms: list[tuple[Features, slice]], precision: type, rows: slice) -> Floats:
        """(individuals, terms, terms): some rows' share of wₐM⁻¹w_bᵀ. L⁻¹ is zero beyond its diagonal."""
        halves = np.zeros((len(terms), terms[0][0].shape[0], rows.stop - rows.start))
        for half, (features, span) in zip(halves, terms, strict=True):
            if span.start < rows.stop:
                view, held = features.around(slice(0, min(rows.stop, span.stop) - span.start))
                half[:] = view.multiply_many(self._factor[rows, span][:, held].T.astype(precision))
        return np.asarray(np.einsum("air,bir->iab", halves, halves))
