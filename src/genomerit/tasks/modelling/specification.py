"""From the model's options and the phenotype rows to each trait's records and problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.cohort import Cohort
from genomerit.data.markers import find_markers, natural_key
from genomerit.data.records import Rows
from genomerit.errors import InputError
from genomerit.model.fitted import FixedMarkers
from genomerit.model.layout import DEVIATIONS, RecordLayout
from genomerit.model.problem import PERMANENT, Environments, PooledFactor, Problem
from genomerit.tasks.modelling import record_checks
from genomerit.tasks.modelling.columns import factors_of, group_covariates, read_dams, read_predictors
from genomerit.tasks.modelling.pooled_factors import pooled_factors
from genomerit.tasks.options.fitting import ModelOptions
from genomerit.terms.fixed import FixedCoding, Predictors
from genomerit.terms.term import GeneticTerm, GroupTerm

Groupings = dict[str, tuple[GroupTerm, Indexes]]
"""Each grouping term, with the level of each row of the table."""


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
    pooled: tuple[PooledFactor, ...] = ()

    def counts(self, individuals: int) -> dict[str, int]:
        """For the summary of a model with so many."""
        recorded = len(np.unique(self.layout.individuals))
        return {"records": len(self.y), "recorded": recorded, "candidates": individuals - recorded}

    def as_measured(self) -> Self:
        return replace(self, classes=None, pooled=())

    def problem(self, terms: Sequence[GeneticTerm]) -> Problem:
        y = self.y if self.classes is None else np.searchsorted(self.classes, self.y).astype(np.float64)
        problem = self.layout.problem(self.trait, terms, self.groups)
        reporting, ordinal = self.fixed_coding.reporting(), self.classes is not None
        return replace(problem, y=y, reporting=reporting, ordinal=ordinal, pooled_factors=self.pooled)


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
            cohort.find(read_dams(rows, cohort, options.maternal)) if options.maternal else None,
        )

    @property
    def inherited(self) -> list[str]:
        """The last covariates, whose effects count in breeding values: parent groups, then fixed markers."""
        return list(self.predictors.covariates)[len(self.options.covariate) :]

    def mean_group_shares(self, chosen: Mask, weights: Array) -> dict[str, float]:
        """By the names of the parent groups' covariates."""
        names, total = self.inherited[: len(self.parent_groups)], max(weights.sum(), 1)
        return {name: float(self.predictors.covariates[name][chosen] @ weights / total) for name in names}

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

    def estimable(self, trait: str, chosen: Mask) -> Mask:
        """The chosen rows, less those of environments whose residual variance they could not tell."""
        kept = chosen.copy()
        if column := self.options.environment:
            places = self.predictors.factors[column][chosen]
            kept[chosen] = ~record_checks.without_residual_variance(self.observed[trait][chosen], places)
        return kept

    def each_traits_records(self, chosen: Mapping[str, Mask], estimating: bool) -> dict[str, TraitRecords]:
        """`estimating` says that variances are to come from these records, which asks more of them."""
        if not self.options.joint:
            return {trait: self.records(trait, own, estimating) for trait, own in chosen.items()}
        groupings, individuals = self._groupings(list(chosen.values())), self.rows.individuals
        if estimating and not {PERMANENT, self.rows.id_column} & set(groupings):
            record_checks.warn_of_unshared_rows(individuals[np.any(list(chosen.values()), axis=0)], self.rows.id_column)
        return {trait: self.records(trait, own, estimating, groupings) for trait, own in chosen.items()}

    def _groupings(self, chosen: Sequence[Mask]) -> Groupings:
        """The traits of a joint model share these terms, whose levels are those of any of the traits' rows."""
        named, pool, groupings = dict(self.groups), np.any(chosen, axis=0), {}
        if self.rows.id_column not in named and any(
            record_checks.has_repeats(self.rows.individuals[own]) for own in chosen
        ):
            named[PERMANENT] = self.rows.ids
        for name, labels in named.items():
            codes = np.full(len(pool), -1)
            distinct, codes[pool] = np.unique(labels[pool], return_inverse=True)
            groupings[name] = GroupTerm(name, distinct), codes
        return groupings

    def records(self, trait: str, chosen: Mask, estimating: bool, groupings: Groupings | None = None) -> TraitRecords:
        y, individuals, source = self.observed[trait][chosen], self.rows.individuals[chosen], self.rows.table.source
        if len(y) < 2:
            raise InputError(f"{source} has {len(y)} usable records of {trait!r}. Check its columns and IDs.")
        if np.ptp(y) == 0:
            raise InputError(f"Every record of {trait!r} in {source} is {y[0]:g}, so there is nothing to evaluate.")
        predictors = self.predictors.take(chosen)
        coding = FixedCoding.learn(predictors)
        record_checks.require_true_aliases(y, coding, predictors, f"{trait!r} in {source}")
        aliased = [
            " ".join(filter(None, label)) for label, kept in zip(coding.labels(), coding.kept, strict=True) if not kept
        ]
        progress.drop("fixed effects", "aliased with other fixed effects", aliased, trait)
        if self.parent_groups:
            shares = {
                name: predictors.covariates[own] for name, own in zip(self.parent_groups, self.inherited, strict=False)
            }
            record_checks.warn_of_weak_groups(trait, shares, coding.kept[-len(self.inherited) :][: len(shares)])
        groupings = groupings or self._groupings([chosen])
        layout = RecordLayout(
            individuals,
            self.weights[chosen],
            coding.design(predictors)[0],
            {name: codes[chosen] for name, (_, codes) in groupings.items()},
            None if self.dams is None else self.dams[chosen],
            self._environments(predictors),
            np.flatnonzero(chosen) if self.options.joint else None,
        )
        classes = record_checks.score_classes(y, f"{trait!r} in {source}") if self.options.ordinal else None
        if estimating and self.options.environment:
            record_checks.require_environments(layout, trait, self.options.environment)
        if estimating:
            record_checks.require_variation(y, layout, f"{trait!r} in {source}", self.options.ordinal)
        pooled = pooled_factors(predictors, coding) if self.options.ordinal else ()
        if self.options.ordinal:
            record_checks.warn_of_extreme_levels(trait, y, predictors, {own.name for own in pooled})
        groups = {name: term for name, (term, _) in groupings.items()}
        return TraitRecords(trait, y, coding, layout, groups, classes, pooled)

    def _environments(self, predictors: Predictors) -> Environments | None:
        if (column := self.options.environment) is None:
            return None
        labels = predictors.factors[column]
        names = sorted(set(labels), key=natural_key)
        codes = pd.Index(names).get_indexer(pd.Index(labels))
        if DEVIATIONS in names:
            raise InputError(
                f"An environment cannot be called {DEVIATIONS!r}. Is a heading repeated among the records?"
            )
        return Environments(tuple(names), codes)
