"""The numbers that a chain notes at each iteration: the columns of the trace."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from genomerit.bayes.passes import dot
from genomerit.bayes.regression import Regression
from genomerit.bayes.term_sampler import TermSampler
from genomerit.compute.arrays import Floats
from genomerit.model.problem import GENETIC, RESIDUAL

_PROJECTIONS = 3
_EFFECT, _EFFECT_VARIANCE = "effect_", "effect_variance"


class Kind(Enum):
    VARIANCE = auto()
    """Or a threshold. These must settle before burn-in ends, and before sampling does."""
    SHARE = auto()
    """Of the markers that have no effect."""
    EFFECT = auto()
    PROJECTION = auto()
    """Of the genetic values on a random direction. It judges burn-in and is not written."""
    OTHER = auto()


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: float = 1.0
    """Turns the chain's number into the trait's units."""


def variance_column(term: str) -> str:
    return f"{term}_variance"


def threshold_column(number: int) -> str:
    """Threshold 1 parts the two lowest classes. It is 0, and has no column."""
    return f"threshold_{number}"


def effect_column(marker: str) -> str:
    """A marker that is called `variance` must not take the column of the effects' variance."""
    return f"{_EFFECT}{marker}" + "_marker" * (f"{_EFFECT}{marker}" == _EFFECT_VARIANCE)


def effect_columns(names: Iterable[str]) -> dict[str, str]:
    """Those of a trace's columns that hold one marker's effect, each with its marker."""
    return {own: own.removeprefix(_EFFECT) for own in names if own.startswith(_EFFECT) and own != _EFFECT_VARIANCE}


class Monitor:
    def __init__(self, regression: Regression, watched: dict[str, int], rng: np.random.Generator) -> None:
        """`watched` names some effects of the leading term, by their positions."""
        self._genetic, self._watched = len(regression.genetic), np.array(list(watched.values()), np.intp)
        self._random = len(regression.random)
        self._mixtures = regression.genomic or [regression.leading]
        self._directions = list(rng.standard_normal((_PROJECTIONS, len(regression.recorded))))
        self._known = regression.known_variances
        self._typical_weight, square = regression.typical_weight, regression.trait_unit**2
        names = [GENETIC, *(term.name for term in regression.terms)]
        self.columns = [Column(variance_column(RESIDUAL), Kind.VARIANCE, square * regression.typical_weight)]
        self.columns += [Column(variance_column(name), Kind.VARIANCE, square) for name in names]
        self.columns.append(Column("heritability", Kind.OTHER))
        for number in range(2, len(regression.scores.counts)) if regression.scores else ():
            self.columns.append(Column(threshold_column(number), Kind.VARIANCE, regression.trait_unit))
        for k in self._mixtures:
            term = regression.terms[k]
            prefix, classes = "" if k == regression.leading else f"{term.name}_", len(term.prior.classes.relative)
            self.columns += [
                Column(f"{prefix}null_share", Kind.SHARE),
                Column(prefix + _EFFECT_VARIANCE, Kind.OTHER, square),
            ]
            self.columns += [Column(f"{prefix}class_{c + 1}_share", Kind.OTHER) for c in range(classes) if classes > 1]
        self.columns += [Column(effect_column(name), Kind.EFFECT, regression.trait_unit) for name in watched]
        self.columns += [Column(f"projection_{k}", Kind.PROJECTION) for k in range(_PROJECTIONS)]

    def positions(self, *kinds: Kind) -> list[int]:
        return [k for k, column in enumerate(self.columns) if column.kind in kinds]

    def row(self, samplers: list[TermSampler], noise: float, thresholds: Floats) -> list[float]:
        # A matrix's variance is the parameter itself, as in REML and other samplers.
        variances = [
            own.state.variance if self._known or own.term.basis else own.realised_variance() for own in samplers
        ]
        genetic = sum(variances[: self._genetic])
        row = [noise, genetic, *variances, genetic / (sum(variances[: self._random]) + noise * self._typical_weight)]
        row += thresholds.tolist()[1:]
        for k in self._mixtures:
            state = samplers[k].state
            shares = state.weights[1:]
            row += state.weights[0], state.variance / samplers[k].term.divisor / sum(shares)
            row += shares if len(shares) > 1 else ()
        row += samplers[self._mixtures[0]].state.effects[self._watched].tolist()
        total = samplers[0].values
        for own in samplers[1 : self._genetic]:
            total = total + own.values
        return row + [dot(direction, total) for direction in self._directions]
