"""A problem as the chains see it: y less its fitted fixed part with variance 1, weights with median 1, and priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.bayes.columns import Regressors
from genomerit.bayes.eigenbasis import Eigenbasis
from genomerit.bayes.fixed_part import FixedPart
from genomerit.bayes.priors import METHODS, EffectPrior, PriorSettings
from genomerit.bayes.scores import Scores
from genomerit.bayes.term_state import SampledTerm
from genomerit.bayes.variance_priors import HalfNormal, HeavyTailed, Known, VariancePrior
from genomerit.compute.arrays import Floats, Indexes, sums_at
from genomerit.model.least_squares import LeastSquares, quickest
from genomerit.model.problem import RESIDUAL, PooledFactor, Problem
from genomerit.terms.term import GenomicTerm, GroupTerm, Term

_NEGLIGIBLE = 1e-16  # stands in for a known variance of zero


@dataclass(frozen=True, eq=False)
class Regression:
    y: Floats
    """For an ordinal trait it is 0, and `scores` holds the records."""
    weights: Floats
    scores: Scores | None
    fixed: FixedPart
    whole_design: LeastSquares | None
    """Where `fixed` lacks the columns of pooled factors."""
    reporting: sparse.csr_array | Floats
    random: list[SampledTerm]
    """The problem's random effects. The genetic terms come first."""
    pooled: list[SampledTerm]
    """Fixed factors whose levels have a prior with a sampled variance."""
    residual_prior: VariancePrior
    known_variances: Mapping[str, float] | None
    recorded: Indexes
    """The individuals that are the genetic terms' rows."""
    candidates: Indexes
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
        heritability, genetic = settings.prior_heritability, problem.genetic_terms
        environment = (1 - heritability) / (len(problem.effects) - len(genetic) + 1)
        pooled, whole = [_pooled(own, order, weights) for own in problem.pooled_factors], None
        if problem.ordinal:
            fitted, y, unit = np.zeros(design.shape[1]), np.zeros(len(order)), typical_weight**-0.5
            if pooled:
                others = np.flatnonzero(~np.any([own.columns for own in problem.pooled_factors], axis=0))
                whole, design = LeastSquares(design, np.ones(len(order))), design[:, others]
            diagonals = [float(own.term.diagonal()[own.levels[order]].mean()) for own in problem.effects]
            scores = Scores.of(problem.y[order], design, diagonals + [1.0] * len(pooled))
            fixed = FixedPart(design, weights + scores.pulls)
            known = known and {name: own / known[RESIDUAL] for name, own in known.items()}
        else:
            scores, fixed = None, FixedPart(design, weights)
            # A heavy record has a small residual but a whole genetic value, so it says little more about the scale.
            tempered = 1 / (heritability + (1 - heritability) / weights)
            fitted, y = LeastSquares(design, tempered).fit(problem.y[order])
            unit = float(np.sqrt(np.sum(tempered * y**2) / max(len(y) - len(fitted), 1))) or 1.0

        def given(name: str, scale: float = 1.0) -> Known | None:
            return Known(max(known[name] / unit**2 / scale, _NEGLIGIBLE)) if known else None

        def default(share: float) -> HeavyTailed | HalfNormal:
            """For a share of the records' variance. A liability's unit is the residual's share."""
            return HalfNormal(share / environment) if scores else HeavyTailed(share)

        def prior_of(term: Term) -> EffectPrior:
            if isinstance(term, GroupTerm):
                return EffectPrior(given(term.name) or settings.variance_prior(default(environment)))
            share = heritability / len(genetic) / (float(term.diagonal().mean()) or 1.0)
            variance = given(term.name) or settings.genetic_variance_prior(default(share))
            return EffectPrior(variance, *METHODS[method].shape(settings) if isinstance(term, GenomicTerm) else ())

        recorded = np.unique(problem.effects[0].levels)
        candidates = np.setdiff1d(np.arange(genetic[0].size), recorded)
        names = [term.name for term in genetic]
        measured = given(RESIDUAL, typical_weight) or settings.variance_prior(HeavyTailed(environment, shape=1))
        return cls(
            y / unit,
            weights,
            scores,
            fixed,
            whole,
            quickest(problem.reporting),
            [_sampled(own.term, own.levels[order], weights, prior_of(own.term)) for own in problem.effects],
            pooled,
            Known(1.0) if scores else measured,
            known,
            recorded,
            candidates,
            {name: tuple(names.index(own) for own in members) for name, members in problem.sums.items()},
            unit,
            typical_weight,
            fitted,
        )

    @cached_property
    def terms(self) -> list[SampledTerm]:
        return self.random + self.pooled

    @cached_property
    def genetic(self) -> list[SampledTerm]:
        return self.random[: max(map(len, self.sums.values()))]

    @cached_property
    def genomic(self) -> list[int]:
        """The positions of the terms that are regressions on features."""
        return [k for k, term in enumerate(self.genetic) if term.basis is None]

    @cached_property
    def members(self) -> Floats:
        """(sums, genetic terms): 1 where the term is in the sum."""
        return np.array([[k in own for k in range(len(self.genetic))] for own in self.sums.values()], np.float64)

    @property
    def leading(self) -> int:
        """The position of the term whose effects are watched."""
        return next(iter(self.genomic), 0)

    @property
    def individuals(self) -> int:
        return len(self.recorded) + len(self.candidates)

    @property
    def work(self) -> int:
        """The size of an iteration, in genotypes."""
        return sum(term.size * len(term.regressors.weights) for term in self.genetic)

    def values(self, k: int, effects: Floats) -> Floats:
        """Every individual's value of genetic term k."""
        values = np.empty(self.individuals)
        self.fill_values(k, effects, self.terms[k].regressors.values(effects), values)
        return values

    def fill_values(self, k: int, effects: Floats, recorded: Floats, values: Floats) -> None:
        """The same, where those of the `recorded` are known."""
        values[self.recorded] = recorded
        if candidates := self.terms[k].candidates:
            values[self.candidates] = candidates.values(effects)


def _pooled(factor: PooledFactor, order: Indexes, weights: Floats) -> SampledTerm:
    """The prior's median is the residual variance."""
    term = GroupTerm(f"{factor.name}_levels", np.unique(factor.levels))
    return _sampled(term, factor.levels[order], weights, EffectPrior(HalfNormal(1.0)))


def _sampled(term: Term, of_records: Indexes, weights: Floats, prior: EffectPrior) -> SampledTerm:
    levels, rows = np.unique(of_records, return_inverse=True)
    row_weights, divisor, candidates, basis = sums_at(rows, weights), 1.0, None, None
    if isinstance(term, GroupTerm):
        regressors = Regressors.of_levels(levels, term.size, row_weights)
    elif isinstance(term, GenomicTerm):
        regressors, divisor = Regressors.of(term.features, levels, row_weights), term.divisor
        if len(others := np.setdiff1d(np.arange(term.size), levels)):
            candidates = Regressors.of(term.features, others, np.ones(len(others)))
    else:
        basis, regressors, candidates = Eigenbasis.of(term, levels, row_weights)
    return SampledTerm(term.name, regressors, rows, divisor, prior, _spread(term, levels), candidates, basis)


def _spread(term: Term, levels: Indexes) -> float:
    """The mean diagonal of K among these levels, less its mean."""
    share = np.zeros((term.size, 1))
    share[levels] = 1 / len(levels)
    return float(term.diagonal()[levels].mean() - term.apply(share)[levels].mean())
