"""From the model's options and the phenotype rows to each trait's records and problem."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.cohort import Cohort
from genomerit.data.markers import find_markers, natural_key
from genomerit.data.records import Rows
from genomerit.data.table import Table
from genomerit.errors import InputError, some
from genomerit.model.fitted import PEDIGREE, FixedMarkers
from genomerit.model.layout import DEVIATIONS, RecordLayout
from genomerit.model.least_squares import LeastSquares
from genomerit.model.problem import GENETIC, MATERNAL, PERMANENT, RESIDUAL, Environments, Problem
from genomerit.tasks.options.fitting import ModelOptions
from genomerit.terms.fixed import FixedCoding, Predictors
from genomerit.terms.genomic import CODINGS
from genomerit.terms.term import GeneticTerm, GroupTerm

_MOST_CLASSES = 30
_FEWEST_IN_AN_ENVIRONMENT = 3


def check_columns(table: Table, options: ModelOptions, terms: Collection[str] = ()) -> None:
    """Before the genotypes are read, which may take minutes."""
    for name in (*options.trait, *options.covariate, *filter(None, [options.weight, dam_column(options)])):
        table.text(name)
    for name in (*factors_of(options), *options.random):
        table.levels(name)
    roles = {"trait": options.trait, "factor": options.factor, "covariate": options.covariate}
    roles["environment"] = factors_of(options)[len(options.factor) :]
    roles |= {"fixed-marker": options.fixed_marker, "random": options.random}
    seen: dict[str, str] = {}
    for role, columns in roles.items():
        for name in columns:
            if seen.setdefault(name, role) != role:
                raise InputError(f"{name!r} is given to both --{seen[name]} and --{role}. Choose one.")
    taken = {*CODINGS, *terms, PERMANENT, GENETIC, RESIDUAL, *([MATERNAL] if options.maternal else [])}
    for name in set(options.random) & taken:
        raise InputError(f"A random effect cannot be called {name!r}, which names a term. Rename the column.")


def factors_of(options: ModelOptions) -> tuple[str, ...]:
    """The environments' own means are fixed effects."""
    return tuple(dict.fromkeys(filter(None, [*options.factor, options.environment])))


def dam_column(options: ModelOptions) -> str | None:
    return None if options.maternal == PEDIGREE else options.maternal


def read_dams(rows: Rows, cohort: Cohort, maternal: str) -> Indexes:
    """Each row's dam among the individuals, or −1."""
    if maternal != PEDIGREE:
        return cohort.find(rows.levels(maternal))
    assert cohort.pedigree is not None
    levels = np.full(len(cohort.pedigree) + 1, -1)
    levels[cohort.positions] = np.arange(len(cohort))
    return np.where(rows.joined, levels[cohort.pedigree.dams[cohort.positions[rows.individuals]]], -1)


def group_covariates(cohort: Cohort, groups: Sequence[str]) -> dict[str, Floats]:
    """Each individual's share of genes from each unknown-parent group."""
    if not groups:
        return {}
    assert cohort.pedigree is not None
    fractions = cohort.pedigree.group_fractions(cohort.positions)
    return {f"parent group {name}": own for name, own in zip(groups, fractions.T, strict=True)}


def read_predictors(
    rows: Rows, factors: Collection[str], covariates: Collection[str], inherited: Mapping[str, Floats]
) -> Predictors:
    """`inherited` holds the covariates that go by individual: those of parent groups and fixed markers."""
    numbers = {name: rows.measurements(name) for name in covariates}
    numbers |= {name: values[rows.individuals] for name, values in inherited.items()}
    return Predictors(len(rows.ids), {name: rows.levels(name) for name in factors}, numbers)


@dataclass(frozen=True, eq=False)
class TraitRecords:
    """One trait's usable records."""

    trait: str
    y: Floats
    fixed_coding: FixedCoding
    layout: RecordLayout
    groups: dict[str, GroupTerm]
    classes: Floats | None = None
    """The distinct scores of an ordinal trait."""

    def as_measured(self) -> Self:
        return replace(self, classes=None)

    def problem(self, terms: Sequence[GeneticTerm]) -> Problem:
        y = self.y if self.classes is None else np.searchsorted(self.classes, self.y).astype(np.float64)
        problem = self.layout.problem(self.trait, terms, self.groups)
        return replace(problem, y=y, reporting=self.fixed_coding.reporting(), ordinal=self.classes is not None)


@dataclass(frozen=True, eq=False)
class Specification:
    """The columns that the model uses, parsed once for all the traits."""

    options: ModelOptions
    rows: Rows
    observed: dict[str, Floats]
    predictors: Predictors
    groups: dict[str, Array]
    weights: Floats
    fixed_markers: FixedMarkers
    parent_groups: tuple[str, ...]
    dams: Indexes | None

    @classmethod
    def read(cls, rows: Rows, cohort: Cohort, options: ModelOptions) -> Self:
        fixed_markers = FixedMarkers(np.empty(0, np.intp), np.empty(0))
        if herd := cohort.genotypes:
            indexes = find_markers(herd.markers, options.fixed_marker, herd.source)
            fixed_markers = FixedMarkers(indexes, np.nan_to_num(herd.means()[indexes]))
        parent_groups = cohort.pedigree.groups if cohort.pedigree else ()
        inherited = group_covariates(cohort, parent_groups)
        inherited |= dict(zip(options.fixed_marker, fixed_markers.covariates(cohort).T, strict=True))
        return cls(
            options,
            rows,
            {trait: rows.measurements(trait) for trait in options.trait},
            read_predictors(rows, factors_of(options), options.covariate, inherited),
            {name: rows.levels(name) for name in options.random},
            rows.weights(options.weight),
            fixed_markers,
            parent_groups,
            read_dams(rows, cohort, options.maternal) if options.maternal else None,
        )

    @property
    def inherited(self) -> list[str]:
        """The last covariates, whose effects count in breeding values: parent groups, then fixed markers."""
        return list(self.predictors.covariates)[len(self.options.covariate) :]

    def usable(self, trait: str) -> Mask:
        """The rows that are records of the trait. Every other joined row is named with its reason."""
        gaps = {"no value": np.isnan(self.observed[trait]), "no weight": np.isnan(self.weights)}
        gaps["a weight of zero"] = self.weights == 0
        gaps |= {f"no {name}": levels == "" for name, levels in (self.predictors.factors | self.groups).items()}
        gaps |= {f"no {name}": np.isnan(values) for name, values in self.predictors.covariates.items()}
        if self.dams is not None:
            gaps["no dam among the model's individuals"] = self.dams < 0
        usable = self.rows.joined
        for reason, lacking in gaps.items():
            progress.drop("records", reason, self.rows.ids[usable & lacking], trait)
            usable = usable & ~lacking
        return usable

    def each_traits_records(self, chosen: Mapping[str, Mask], estimating: bool) -> dict[str, TraitRecords]:
        """The traits of a joint model share their grouping terms, whose levels are then those of any trait."""
        pool = np.any(list(chosen.values()), axis=0) if self.options.joint else None
        shared: dict[str, GroupTerm] = {}
        records = {trait: self.records(trait, own, estimating, pool) for trait, own in chosen.items()}
        if pool is None:
            return records
        return {
            trait: replace(own, groups={name: shared.setdefault(name, term) for name, term in own.groups.items()})
            for trait, own in records.items()
        }

    def records(self, trait: str, chosen: Mask, estimating: bool, pool: Mask | None = None) -> TraitRecords:
        """`estimating` says that variances are to come from these records, which asks more of them.

        The levels of grouping terms are those in the rows of `pool`, or else in the chosen ones.
        """
        y, individuals, source = self.observed[trait][chosen], self.rows.individuals[chosen], self.rows.table.source
        if len(y) < 2:
            raise InputError(f"{source} has {len(y)} usable records of {trait!r}. Check its columns and IDs.")
        if np.ptp(y) == 0:
            raise InputError(f"Every record of {trait!r} in {source} is {y[0]:g}, so there is nothing to evaluate.")
        predictors = self.predictors.take(chosen)
        coding = FixedCoding.learn(predictors)
        aliased = [
            " ".join(filter(None, label)) for label, kept in zip(coding.labels(), coding.kept, strict=True) if not kept
        ]
        progress.drop("fixed effects", "aliased with other fixed effects", aliased, trait)
        self._warn_of_unseen_groups(trait, predictors)
        named, groups, levels = dict(self.groups), {}, {}
        if len(np.unique(individuals)) < len(individuals) and self.rows.id_column not in named:
            named[PERMANENT] = self.rows.ids
        pool = chosen if pool is None else pool
        for name, labels in named.items():
            distinct, codes = np.unique(labels[pool], return_inverse=True)
            groups[name], levels[name] = GroupTerm(name, distinct), codes[chosen[pool]]
        layout = RecordLayout(
            individuals,
            self.weights[chosen],
            coding.design(predictors)[0],
            levels,
            None if self.dams is None else self.dams[chosen],
            self._environments(trait, predictors, estimating),
            np.flatnonzero(chosen) if self.options.joint else None,
        )
        classes = _classes(y, f"{trait!r} in {source}") if self.options.ordinal else None
        if estimating:
            _require_variation(y, layout, f"{trait!r} in {source}", self.options.ordinal)
        if self.options.ordinal:
            _warn_of_extreme_levels(trait, y, predictors)
        return TraitRecords(trait, y, coding, layout, groups, classes)

    def _warn_of_unseen_groups(self, trait: str, predictors: Predictors) -> None:
        shares = (predictors.covariates[name] for name in self.inherited)
        if unseen := [name for name, own in zip(self.parent_groups, shares, strict=False) if not own.any()]:
            progress.warn(
                f"{trait}: no record descends from the parent groups {some(unseen)}, so they count as the base. "
                "Merge each with a similar group."
            )

    def _environments(self, trait: str, predictors: Predictors, estimating: bool) -> Environments | None:
        if (column := self.options.environment) is None:
            return None
        labels = predictors.factors[column]
        names = sorted(set(labels), key=natural_key)
        codes = pd.Index(names).get_indexer(pd.Index(labels))
        if DEVIATIONS in names:
            raise InputError(
                f"An environment cannot be called {DEVIATIONS!r}. Is a heading repeated among the records?"
            )
        if estimating and len(names) < 2:
            raise InputError(f"Every record of {trait!r} has the same {column}. --environment needs two or more.")
        if estimating and len(small := np.array(names)[np.bincount(codes) < _FEWEST_IN_AN_ENVIRONMENT]):
            raise InputError(
                f"{trait!r} has fewer than {_FEWEST_IN_AN_ENVIRONMENT} records in {column} {some(small.tolist())}, "
                f"too few for a residual variance. Merge such environments, or give {column} to --factor instead."
            )
        return Environments(tuple(names), codes)


def _classes(y: Floats, trait: str) -> Floats:
    if len(classes := np.unique(y)) > _MOST_CLASSES:
        raise InputError(
            f"--ordinal takes up to {_MOST_CLASSES} classes, and {trait} has {len(classes):,} different values. "
            "Fit it as a measurement, without --ordinal."
        )
    return classes


def _warn_of_extreme_levels(trait: str, y: Floats, predictors: Predictors) -> None:
    for factor, levels in predictors.factors.items():
        scores = pd.Series(y).groupby(levels)
        extreme = (scores.max() == y.min()) | (scores.min() == y.max())
        if extreme.any():
            progress.warn(
                f"{trait}: the scores of {factor} {some(extreme.index[extreme].tolist())} are all the lowest or all "
                "the highest. Such a level's effect rests on its prior, and its records say little about breeding "
                f"values. Merge levels, or give {factor} to --random."
            )


def _require_variation(y: Floats, layout: RecordLayout, trait: str, scored: bool) -> None:
    design = layout.design
    if len(y) - design.shape[1] < 2:
        raise InputError(
            f"The {len(y):,} records of {trait} are too few to estimate variances after {design.shape[1]:,} fixed "
            "effects. Fit fewer factors, or give --variances."
        )
    if LeastSquares(design, np.ones(len(y))).fit(y)[1].std() < 1e-7 * y.std():
        raise InputError(
            f"The fixed effects explain {trait} exactly. Is the trait among the covariates under another name?"
        )
    if (classes := layout.environments) and (flat := pd.Series(y).groupby(classes.codes).nunique() == 1).any():
        raise InputError(
            f"The records of {trait} are all equal within {some([classes.names[k] for k in flat.index[flat]])}. A "
            "residual variance of zero there would force every genetic variance to zero. Leave out those records."
        )
    if _only_copies(y, layout.individuals) and not (scored and _agree_by_chance(y, layout.individuals)):
        raise InputError(
            f"Every repeated record of {trait} equals that individual's others, so they look like copies and would "
            "drive the residual variance to zero. Keep one row an individual."
        )


def _only_copies(y: Floats, individuals: Indexes) -> bool:
    return (
        len(individuals) > len(np.unique(individuals)) == len(set(zip(individuals.tolist(), y.tolist(), strict=True)))
    )


def _agree_by_chance(y: Floats, individuals: Indexes) -> bool:
    """Whether so few scores are repeated that all might agree."""
    agreement = np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2)
    return bool(agreement ** (len(y) - len(np.unique(individuals))) > 1e-9)
