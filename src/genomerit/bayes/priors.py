"""The methods. Each is a prior on a term's effects, made of a mixture, a shape of tails and a prior on the variance.

An effect of class c has the variance σ² × relative[c] / (divisor × Σ weights × relative) × its local factor, so σ² is
the variance of the whole term, on the scale that GBLUP estimates, whatever the method and the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from genomerit.bayes.tails import Laplace, Student, Tails
from genomerit.bayes.variance_priors import HalfNormal, HeavyTailed, InverseChiSquare, Known, VariancePrior


@dataclass(frozen=True)
class Classes:
    """Class 0 has no effect; the others have these relative variances, in rising order."""

    relative: tuple[float, ...] = (1.0,)
    weights: tuple[float, ...] = (0.0, 1.0)
    """The classes' probabilities, or the counts of their Dirichlet prior if they are sampled."""
    sampled: bool = False

    def describe(self) -> str:
        numbers = ", ".join(f"{weight:g}" for weight in self.weights)
        if len(self.relative) > 1:
            relative = ", ".join(f"{own:g}" for own in (0, *self.relative))
            return f"classes of relative variance {relative} with shares ~ Dirichlet({numbers})"
        return f"null share ~ Beta({numbers})" if self.sampled else f"null share fixed at {self.weights[0]:g}"


@dataclass(frozen=True)
class EffectPrior:
    variance: VariancePrior
    classes: Classes = Classes()
    tails: Tails | None = None
    """None for normal effects."""

    def describe(self, unit: float) -> dict[str, Any]:
        effects = self.tails.describe() if self.tails else "normal"
        return {
            "effects": effects if self.classes == Classes() else f"{effects}, {self.classes.describe()}",
            "variance": self.variance.describe(unit),
        }


@dataclass(frozen=True, kw_only=True)
class PriorSettings:
    """The names are those of the options."""

    prior_heritability: float = 0.5
    prior_df: float | None = None
    fixed_scale: bool = False
    marker_df: float = 5.0
    null_share: float | None = None
    null_share_prior: tuple[float, ...] | None = None
    class_variances: tuple[float, ...] = (0.0001, 0.001, 0.01)
    class_prior: tuple[float, ...] | None = None

    def variance_prior(self, default: HeavyTailed | HalfNormal) -> VariancePrior:
        return default if self.prior_df is None else InverseChiSquare(default.median, self.prior_df)

    def genetic_variance_prior(self, default: HeavyTailed | HalfNormal) -> VariancePrior:
        return Known(default.median) if self.fixed_scale else self.variance_prior(default)

    def spike(self, default: Classes) -> Classes:
        if self.null_share is not None:
            return Classes(weights=(self.null_share, 1 - self.null_share))
        return Classes(weights=self.null_share_prior, sampled=True) if self.null_share_prior else default

    def normal_mixture(self) -> Classes:
        return Classes(self.class_variances, self.class_prior or (1.0,) * (len(self.class_variances) + 1), sampled=True)


@dataclass(frozen=True)
class Method:
    shape: Callable[[PriorSettings], tuple[Classes, Tails | None]]
    options: tuple[str, ...] = ()
    """The settings that only some methods take."""


_SPIKE = ("null_share", "null_share_prior")

METHODS = {
    "bayes-a": Method(lambda own: (Classes(), Student(own.marker_df)), ("marker_df",)),
    "bayes-b": Method(
        lambda own: (own.spike(Classes(weights=(0.95, 0.05))), Student(own.marker_df)), ("marker_df", *_SPIKE)
    ),
    "bayes-cpi": Method(lambda own: (own.spike(Classes(weights=(1.0, 1.0), sampled=True)), None), _SPIKE),
    "bayes-r": Method(lambda own: (own.normal_mixture(), None), ("class_variances", "class_prior")),
    "bayes-ridge": Method(lambda own: (Classes(), None)),
    "bayes-lasso": Method(lambda own: (Classes(), Laplace())),
}
