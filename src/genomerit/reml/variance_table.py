"""Variances, their shares and correlations in the traits' units, with errors by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genomerit.compute.arrays import Floats, Mask
from genomerit.model.estimate import Correlation, Variance
from genomerit.model.problem import GENETIC, RESIDUAL, Problem
from genomerit.reml.structure import Parameter


@dataclass(frozen=True, eq=False)
class VarianceTable:
    problems: Sequence[Problem]
    parameters: tuple[Parameter, ...]
    estimates: Floats
    covariance: Floats
    """Of the estimates."""
    held: Mask
    """Parameters that the records say nothing about, or cannot tell from others."""

    def variances(self, trait: int) -> dict[str, Variance]:
        """∂h²/∂θ = (the numerator's weights − h² × the denominator's) / the denominator.

        The denominator is the phenotypic variance. A direct-maternal covariance counts once in it.
        """
        problem = self.problems[trait]
        residuals = {name: self._sum([name], trait, trait) for name in problem.residual_names}
        rows = {name: self._sum([name], trait, trait) for name in problem.variance_names if name not in residuals}
        codes = problem.environments.codes if problem.environments else [0]
        residual = np.bincount(codes, minlength=len(residuals)) / len(codes) @ np.array([*residuals.values()])
        phenotypic = sum(rows.values()) + residual
        rows |= {GENETIC: self._sum(self._genetic_names, trait, trait), **residuals, RESIDUAL: residual}
        total, table = float(phenotypic @ self.estimates), {}
        for name, weights in rows.items():
            variance = float(weights @ self.estimates)
            slope = (weights - variance / total * phenotypic) / total
            arbitrary = variance and not weights @ ~self.held
            error, share_error = (np.nan, np.nan) if arbitrary else (self._error(weights), self._error(slope))
            table[name] = Variance(variance, error, variance / total, share_error)
        return table

    def correlations(self, trait: int) -> tuple[Correlation, ...]:
        """With each later trait, and between this trait's effects and those that are correlated with them."""
        problem, found = self.problems[trait], []
        for other, second in enumerate(self.problems):
            if other > trait:
                shared = {own.name for own in second.effects}
                rows = {own.name: [own.name] for own in problem.effects if own.name in shared}
                for term, names in (rows | {GENETIC: self._genetic_names, RESIDUAL: [RESIDUAL]}).items():
                    found.append(self._correlation(term, trait, other, names, names, names))
            for own in second.effects:
                if own.correlated_with in problem.variance_names:
                    name = own.covariance_name
                    found.append(self._correlation(name, trait, other, [name], [own.correlated_with], [own.name]))
        return tuple(found)

    def matrices(self) -> dict[str, Floats]:
        """For each variance name, (traits, traits). Only those of covariances between effects are not symmetric."""
        unequal = {own.covariance_name for problem in self.problems for own in problem.effects if own.correlated_with}
        matrices = {own.name: np.zeros((len(self.problems),) * 2) for own in self.parameters}
        for (name, trait, other), estimate in zip(self.parameters, self.estimates, strict=True):
            matrices[name][trait, other] = estimate
            if name not in unequal:
                matrices[name][other, trait] = estimate
        return matrices

    @cached_property
    def _genetic_names(self) -> list[str]:
        return [term.name for problem in self.problems for term in problem.genetic_terms]

    def _sum(self, names: list[str], trait: int, other: int) -> Floats:
        return np.array([own.name in names and own[1:] == (trait, other) for own in self.parameters], np.float64)

    def _error(self, slope: Floats) -> float:
        return float(np.sqrt(abs(slope @ self.covariance @ slope)))

    def _correlation(
        self, term: str, trait: int, other: int, between: list[str], left: list[str], right: list[str]
    ) -> Correlation:
        """r = c / √(vw), so ∂r = ∂c / √(vw) − r/2 (∂v / v + ∂w / w)."""
        weights = self._sum(between, trait, other), self._sum(left, trait, trait), self._sum(right, other, other)
        covariance, first, second = (float(own @ self.estimates) for own in weights)
        correlation = error = np.nan
        if first * second > 0 and all(own @ ~self.held for own in weights[1:]):
            correlation = float(np.clip(covariance / np.sqrt(first * second), -1, 1))
            slope = weights[0] / np.sqrt(first * second) - correlation / 2 * (weights[1] / first + weights[2] / second)
            error = self._error(slope) if weights[0] @ ~self.held else np.nan
        return Correlation(term, self.problems[trait].trait, self.problems[other].trait, covariance, correlation, error)
