"""One trait's mixed model, y = Xb + Σ Z u + e, in long form: a row a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.terms.term import GeneticTerm, GenomicTerm, GroupTerm, Term

RESIDUAL = "residual"
PERMANENT = "permanent"
MATERNAL = "maternal"
GENETIC = "genetic"
BREEDING_VALUE = "breeding_value"
TOTAL = "total"


def within(name: str, environment: str) -> str:
    """The name of a value, a deviation or a residual variance in one environment."""
    return f"{name}:{environment}"


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """One vector u, with var(u) = σ²K. Several may share a term's K, as direct and maternal effects do."""

    term: Term
    levels: Indexes
    """Each record's level of the term: the rows of Z. A record that the effect does not touch has −1."""
    label: str | None = None
    """For an effect that is not the term's own: a maternal one, or the deviation in one environment."""
    pooled: str | None = None
    """The name of a variance that several independent effects share, such as the deviations of all environments."""
    correlated_with: str | None = None
    """An earlier effect on the same term. Their covariance is a parameter too."""

    @property
    def name(self) -> str:
        return self.label or self.term.name

    @property
    def variance_name(self) -> str:
        return self.pooled or self.name

    @property
    def covariance_name(self) -> str:
        return f"{self.name}-covariance"


@dataclass(frozen=True, eq=False)
class Environments:
    """Classes of records, each with its own residual variance."""

    names: tuple[str, ...]
    codes: Indexes


@dataclass(frozen=True, eq=False)
class PooledFactor:
    """A fixed factor of an ordinal trait, with levels so small that the spread of their prior must be learnt."""

    name: str
    levels: Indexes
    """Each record's, from 0."""
    columns: Mask
    """Its own among the design's."""


@dataclass(frozen=True, eq=False)
class Problem:
    trait: str
    y: Floats
    weights: Floats
    """A record's residual variance is the residual variance divided by its weight."""
    design: sparse.csr_array
    """X, of full column rank, with the intercept first."""
    reporting: sparse.csr_array
    """The combinations of b whose standard errors are wanted."""
    effects: tuple[RandomEffect, ...]
    """The genetic terms' own effects come first. Every genetic term has the same individuals as its levels."""
    environments: Environments | None = None
    rows: Indexes | None = None
    """Each record's row of the table. In a joint model, the records of one row have correlated residuals."""
    ordinal: bool = False
    """Whether y holds ordered classes 0, 1, ..., each with some records, that are cut from a liability."""
    pooled_factors: tuple[PooledFactor, ...] = ()

    @property
    def residual_names(self) -> list[str]:
        return [within(RESIDUAL, name) for name in self.environments.names] if self.environments else [RESIDUAL]

    @property
    def variance_names(self) -> list[str]:
        """Every parameter of var(y): the effects' variances, their covariances, then the residual variances."""
        covariances = [effect.covariance_name for effect in self.effects if effect.correlated_with]
        return [*dict.fromkeys(effect.variance_name for effect in self.effects), *covariances, *self.residual_names]

    @property
    def genetic_effects(self) -> list[RandomEffect]:
        return [effect for effect in self.effects if not isinstance(effect.term, GroupTerm)]

    @cached_property
    def genetic_terms(self) -> list[GeneticTerm]:
        return [own.term for own in self.effects if own.label is None and isinstance(own.term, GeneticTerm)]

    @property
    def genomic_terms(self) -> list[GenomicTerm]:
        """The genetic terms that are regressions on features."""
        return [term for term in self.genetic_terms if isinstance(term, GenomicTerm)]

    @property
    def sums(self) -> dict[str, tuple[str, ...]]:
        """The values that every individual gets, each with the names of the effects that it adds up."""
        sums, named = genetic_sums(self.genetic_terms), {effect.name for effect in self.genetic_effects}
        if MATERNAL in named:
            sums[MATERNAL] = (MATERNAL,)
        for environment in self.environments.names if self.environments else ():
            for name in (BREEDING_VALUE, TOTAL):
                deviations = [within(term, environment) for term in sums[name]]
                sums[within(name, environment)] = (*sums[name], *filter(named.__contains__, deviations))
        return sums


def genetic_sums(terms: Sequence[GeneticTerm]) -> dict[str, tuple[str, ...]]:
    return {
        BREEDING_VALUE: tuple(term.name for term in terms if term.heritable),
        TOTAL: tuple(term.name for term in terms),
        **{term.name: (term.name,) for term in terms},
    }
