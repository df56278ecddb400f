"""A fitted model: all that is needed to score new candidates."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats, Indexes
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import Pedigree
from genomerit.model.estimate import EffectDraws
from genomerit.model.layout import RecordLayout
from genomerit.model.problem import Problem
from genomerit.model.scores import Scores
from genomerit.terms.fixed import FixedCoding
from genomerit.terms.genomic import TermCoding
from genomerit.terms.kernel import GivenTerm
from genomerit.terms.kernel_candidates import CandidateKernel
from genomerit.terms.single_step import Tuning
from genomerit.terms.term import Term

PEDIGREE = "pedigree"


@dataclass(frozen=True, eq=False)
class FixedMarkers:
    """Markers fitted as covariates. They are the last columns of the design."""

    indexes: Indexes
    means: Floats

    def covariates(self, cohort: Cohort) -> Floats:
        """(individuals, markers) copies of the counted allele less the training mean; 0 for a missing call."""
        if not len(self.indexes):
            return np.empty((len(cohort), 0))
        assert cohort.genotypes
        return np.nan_to_num(cohort.genotypes.dosages(self.indexes) - self.means)


@dataclass(frozen=True, eq=False)
class TraitModel:
    variances: dict[str, float]
    effects: dict[str, Floats]
    """For each effect of a term with a coding: those of its markers or haplotypes, or a kernel's weights."""
    fixed_coding: FixedCoding
    fixed: Floats
    marker_slopes: Floats
    """The effects of the fixed markers."""
    draws: dict[str, EffectDraws] | None = None
    """For each genomic term, if the effects were sampled."""
    group_effects: Floats = field(default_factory=lambda: np.empty(0))
    """Of the unknown-parent groups."""
    environments: tuple[str, ...] = ()
    scores: Scores | None = None

    def with_fixed(self, fixed: Floats) -> Self:
        """The design ends with the parent groups and then the fixed markers."""
        groups = len(self.group_effects)
        inherited = self.fixed_coding.last(fixed, groups + len(self.marker_slopes))
        return replace(self, fixed=fixed, group_effects=inherited[:groups], marker_slopes=inherited[groups:])


@dataclass(frozen=True, eq=False)
class Training:
    """The private part of a model: it holds the training individuals' genotypes and pedigree."""

    cohort: Cohort
    layouts: dict[str, RecordLayout]
    records: dict[str, Floats] = field(default_factory=dict)
    """Only for a model that scores candidates `through_relatives`. Scores are held as their working values."""
    sketches: dict[str, Floats] = field(default_factory=dict)
    """For each of the user's matrices, its `sketch`, by which a later one is known to be the same."""
    maternal: dict[str, Floats] = field(default_factory=dict)
    """For each trait, everyone's value as a dam, since candidates' dams are seldom candidates too."""

    @property
    def genotypes(self) -> Genotypes | None:
        return self.cohort.genotypes

    @property
    def pedigree(self) -> Pedigree | None:
        return self.cohort.pedigree

    @cached_property
    def involved(self) -> Indexes:
        return np.unique(np.concatenate([layout.involved for layout in self.layouts.values()]))

    def itself(self) -> Self:
        """For a model whose training part is already in memory."""
        return self


@dataclass(frozen=True, eq=False)
class FittedModel:
    method: str
    scale: str
    markers: pd.DataFrame
    """Without rows if the model has no genotypes."""
    frequencies: Floats
    typical_calls: int
    """How many markers the median training individual has a call for."""
    terms: dict[str, bool]
    """Every genetic term, and whether it is heritable."""
    codings: dict[str, TermCoding]
    """Of the terms that come from genotypes."""
    fixed_markers: FixedMarkers
    traits: dict[str, TraitModel]
    training: Callable[[], Training | None]
    """Read only when it is needed; None if the model was shared without it."""
    tuning: Tuning | None = None
    """If the additive term is single-step."""
    parent_groups: tuple[str, ...] = ()
    environment: str | None = None
    """The column of the environments."""
    maternal: str | None = None
    """The column of the dams, or `pedigree`."""
    covariances: dict[str, Floats] | None = None
    """If the traits were fitted jointly: (traits, traits) for each variance."""
    diagonals: dict[str, float] = field(default_factory=dict)
    """The `mean_diagonals` of the user's matrices, and for scores of every term."""

    @property
    def matrices(self) -> list[str]:
        """The terms whose matrices the user gave."""
        return [name for name in self.terms if name not in self.codings and name != PEDIGREE]

    @property
    def uses_pedigree(self) -> bool:
        return PEDIGREE in (*self.terms, self.maternal) or self.tuning is not None or bool(self.parent_groups)

    @property
    def through_relatives(self) -> bool:
        """Whether some term has no effects that would score a candidate by themselves."""
        return self.uses_pedigree or bool(self.matrices)

    def outline(self, trait: str) -> Problem:
        """The trait's genetic effects and their sums, on terms without individuals."""
        terms = [GivenTerm(name, np.empty((0, 0)), heritable) for name, heritable in self.terms.items()]
        layout = RecordLayout.without_records(self.maternal is not None, self.traits[trait].environments)
        return layout.problem(trait, terms, {})

    def summary(self) -> dict[str, object]:
        """What the summaries of a fit and of its predictions both say of it."""
        return {"model": self.digest(), "heritable_terms": [name for name, own in self.terms.items() if own]}

    def digest(self) -> str:
        """The same for two models only if they give the same values."""
        digest = hashlib.sha256()
        for trait in self.traits.values():
            for array in (trait.fixed, *trait.effects.values()):
                digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def mean_diagonals(terms: Iterable[Term | CandidateKernel]) -> dict[str, float]:
    """An individual's value varies by the term's variance times this, on average."""
    return {term.name: float(term.diagonal().mean()) for term in terms}


def sketch(term: Term, individuals: Indexes) -> Floats:
    """K among these individuals times a fixed, irregular vector. It changes with any of those cells."""
    vector = np.zeros((term.size, 1))
    vector[individuals, 0] = np.cos(np.arange(len(individuals)) ** 2.0)
    return np.asarray(term.apply(vector)[individuals, 0])
