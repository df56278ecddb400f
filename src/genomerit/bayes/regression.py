"""A problem as the chains see it: y less its fitted fixed part with variance 1, weights with median 1, and priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.bayes.columns import Regressors
from genomerit.bayes.priors import METHODS, EffectPrior, PriorSettings
from genomerit.bayes.term_state import SampledTerm
from genomerit.bayes.variance_priors import Known, VariancePrior
from genomerit.compute.arrays import Floats, Indexes, sums_at
from genomerit.model.least_squares import LeastSquares, quickest
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.terms.term import GenomicTerm, Term

_NEGLIGIBLE = 1e-16  # stands in for a known variance of zero


@dataclass(frozen=True, eq=False)
class Regression:
    y: Floats
    fixed: LeastSquares
    reporting: sparse.csr_array | Floats
    terms: list[SampledTerm]
    """The genomic terms come first."""
    residual_prior: VariancePrior
    known_variances: Mapping[str, float] | None
    recorded: Indexes
    """The individuals that are the genomic terms' rows."""
    candidates: Indexes
    candidate_regressors: list[Regressors]
    """For each genomic term, if there are candidates."""
    sums: dict[str, tuple[int, ...]]
    """The values that every individual gets, by the positions of their terms."""
    trait_unit: float
    typical_weight: float
    fitted: Floats
    """The fixed effects that were taken out of y."""

    @classmethod
    def of(cls, problem: Problem, method: str, settings: PriorSettings, known: Mapping[str, float] | None) -> Self:
        # A fixed order of the records, so that the order of the file changes no random number's use.
        order = np.lexsort((problem.weights, problem.y, problem.effects[0].levels))
        typical_weight = float(np.median(problem.weights))
        weights, design = problem.weights[order] / typical_weight, sparse.csr_array(problem.design[order])
        fixed = LeastSquares(design, weights)
        # A heavy record has a small residual but a whole genetic value, so it says little more about the scale.
        tempered = 1 / (settings.prior_heritability + (1 - settings.prior_heritability) / weights)
        fitted, y = (LeastSquares(design, tempered) if np.ptp(weights) else fixed).fit(problem.y[order])
        unit = float(np.sqrt(np.sum(tempered * y**2) / max(len(y) - len(fitted), 1))) or 1.0
        genomic, terms = problem.genomic_terms, []
        groups = len(problem.effects) - len(genomic)
        environment = (1 - settings.prior_heritability) / (groups + 1)

        def given(name: str, scale: float = 1.0) -> Known | None:
            return Known(max(known[name] / unit**2 / scale, _NEGLIGIBLE)) if known else None

        for effect in problem.effects:
            term = effect.term
            levels, rows = np.unique(effect.levels[order], return_inverse=True)
            row_weights = sums_at(rows, weights)
            if isinstance(term, GenomicTerm):
                guess = settings.prior_heritability / len(genomic) / float(term.diagonal().mean())
                prior = EffectPrior(
                    given(term.name) or settings.marker_variance_prior(guess), *METHODS[method].shape(settings)
                )
                regressors, divisor = Regressors.of(term.features, levels, row_weights), term.divisor
            else:
                prior = EffectPrior(given(term.name) or settings.variance_prior(environment))
                regressors, divisor = Regressors.of_levels(levels, term.size, row_weights), 1.0
            terms.append(SampledTerm(term.name, regressors, rows, divisor, prior, _spread(term, levels)))

        recorded = np.unique(problem.effects[0].levels)
        candidates = np.setdiff1d(np.arange(genomic[0].size), recorded)
        others = [
            Regressors.of(term.features, candidates, np.ones(len(candidates))) for term in genomic if len(candidates)
        ]
        names = [term.name for term in genomic]
        sums = {name: tuple(names.index(own) for own in members) for name, members in problem.sums.items()}
        residual = given(RESIDUAL, typical_weight) or settings.variance_prior(environment, shape=1)
        return cls(
            y / unit,
            fixed,
            quickest(problem.reporting),
            terms,
            residual,
            known,
            recorded,
            candidates,
            others,
            sums,
            unit,
            typical_weight,
            fitted,
        )

    @property
    def genomic(self) -> list[SampledTerm]:
        return self.terms[: max(map(len, self.sums.values()))]

    @property
    def individuals(self) -> int:
        return len(self.recorded) + len(self.candidates)

    @property
    def work(self) -> int:
        """The size of an iteration, in genotypes."""
        return sum(term.size * len(term.regressors.weights) for term in self.genomic)

    def values(self, k: int, effects: Floats, recorded: Floats | None = None) -> Floats:
        """Every individual's value of genomic term k. `recorded` saves computing those of the recorded again."""
        values, own = np.empty(self.individuals), self.terms[k].regressors
        values[self.recorded] = own.values(effects) if recorded is None else recorded
        if len(self.candidates):
            values[self.candidates] = self.candidate_regressors[k].values(effects)
        return values


def _spread(term: Term, levels: Indexes) -> float:
    """The mean diagonal of K among these levels, less its mean."""
    share = np.zeros((term.size, 1))
    share[levels] = 1 / len(levels)
    return float(term.diagonal()[levels].mean() - term.apply(share)[levels].mean())
