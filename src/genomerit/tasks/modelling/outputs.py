"""From the estimates of a fit to its saved model and its tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats
from genomerit.data.cohort import Cohort
from genomerit.data.markers import marker_table
from genomerit.model.estimate import Estimate, squared_shares
from genomerit.model.fitted import FittedModel, Training, TraitModel, mean_diagonals, sketch
from genomerit.model.problem import MATERNAL, Problem
from genomerit.model.scores import Scores
from genomerit.results import individuals, loci, parameters
from genomerit.results.forecasts import forecasts
from genomerit.tasks.modelling.genetics import Genetics
from genomerit.tasks.modelling.specification import Specification, TraitRecords
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.outcome import stack_traits
from genomerit.terms.genomic import ScaledCoding, TermCoding
from genomerit.terms.haplotype import HaplotypeCoding
from genomerit.terms.single_step import SingleStepTerm


@dataclass(frozen=True, eq=False)
class FittedTrait:
    records: TraitRecords
    problem: Problem
    estimate: Estimate

    @cached_property
    def values(self) -> dict[str, Floats]:
        """Of the levels of each random effect."""
        return {own.name: own.term.values(self.estimate.effects[own.name]) for own in self.problem.effects}

    @cached_property
    def by_locus(self) -> Estimate:
        """The estimate, with single-step's values solved back into marker effects."""
        solved = {
            own.name: own.term.back_solve(self.values[own.name]).marker_effects
            for own in self.problem.effects
            if isinstance(own.term, SingleStepTerm)
        }
        shares = {name: squared_shares(own) for name, own in solved.items()}
        return replace(self.estimate, effects=self.estimate.effects | solved, shares=self.estimate.shares | shares)

    @property
    def scores(self) -> Scores | None:
        classes, thresholds = self.records.classes, self.estimate.thresholds
        return None if classes is None or thresholds is None else Scores(classes, thresholds)

    def measurements(self) -> tuple[Floats, Floats]:
        """The records and their weights. Scores become their working values."""
        problem = self.problem
        if (scores := self.scores) is None:
            return problem.y, problem.weights
        means = problem.design @ self.estimate.fixed + sum(self.values[own.name][own.levels] for own in problem.effects)
        return scores.working(problem.y.astype(np.intp), means, problem.weights)


def fitted_model(
    options: FitOptions,
    genetics: Genetics,
    spec: Specification,
    codings: dict[str, TermCoding],
    traits: Mapping[str, FittedTrait],
) -> FittedModel:
    first, herd = next(iter(traits.values())), genetics.cohort.genotypes
    terms = first.problem.genetic_terms
    model = FittedModel(
        method=options.method,
        scale=options.scale,
        markers=herd.markers if herd else marker_table(()),
        frequencies=herd.frequencies() if herd else np.empty(0),
        typical_calls=genetics.typical_calls,
        terms={term.name: term.heritable for term in terms},
        codings=codings,
        fixed_markers=spec.fixed_markers,
        traits={name: _trait_model(own, spec, codings) for name, own in traits.items()},
        training=lambda: None,
        tuning=next((term.tuning for term in terms if isinstance(term, SingleStepTerm)), None),
        parent_groups=spec.parent_groups,
        environment=options.environment,
        maternal=options.maternal,
        covariances=first.estimate.joint.covariances if first.estimate.joint else None,
        diagonals=mean_diagonals(own for own in terms if options.ordinal or own.name in genetics.matrices),
    )
    measured = {name: own.measurements() for name, own in traits.items()}
    layouts = {name: replace(own.records.layout, weights=measured[name][1]) for name, own in traits.items()}
    maternal = {name: own.values[MATERNAL] for name, own in traits.items() if options.maternal}
    training = Training(genetics.cohort, layouts, maternal=maternal)
    if model.through_relatives:
        sketches = {term.name: sketch(term, training.involved) for term in terms if term.name in model.matrices}
        training = replace(training, records={name: own[0] for name, own in measured.items()}, sketches=sketches)
    return replace(model, training=training.itself)


def _trait_model(own: FittedTrait, spec: Specification, codings: Mapping[str, TermCoding]) -> TraitModel:
    problem, estimate, coding = own.problem, own.by_locus, own.records.fixed_coding
    coded = [effect.name for effect in problem.genetic_effects if effect.term.name in codings]
    all_drawn = estimate.posterior and len(problem.genomic_terms) == len(problem.genetic_terms)
    return TraitModel(
        variances={name: estimate.variances[name].variance for name in problem.variance_names},
        effects={name: estimate.effects[name] for name in coded},
        fixed_coding=coding,
        fixed=estimate.fixed,
        marker_slopes=np.empty(len(spec.fixed_markers.indexes)),
        draws=estimate.posterior.draws if estimate.posterior and all_drawn else None,
        group_effects=np.empty(len(spec.parent_groups)),
        environments=problem.environments.names if problem.environments else (),
        scores=own.scores,
    ).with_fixed(estimate.fixed)


def fit_tables(
    model: FittedModel, cohort: Cohort, spec: Specification, traits: Mapping[str, FittedTrait]
) -> dict[str, pd.DataFrame]:
    by_locus = _locus_tables(model, cohort, traits)
    frames = stack_traits({name: _tables(model, cohort, spec, own) | by_locus[name] for name, own in traits.items()})
    joint = next(iter(traits.values())).estimate.joint
    if joint and joint.errors is not None and joint.priors is not None:
        frames["error_covariances"] = individuals.error_covariances(cohort.ids, [*traits], joint.errors, joint.priors)
    return frames


def _tables(
    model: FittedModel, cohort: Cohort, spec: Specification, own: FittedTrait
) -> dict[str, pd.DataFrame | None]:
    problem, estimate, name = own.problem, own.estimate, own.problem.trait
    trait, reliabilities = model.traits[name], estimate.reliabilities
    by_effect = {effect.name: own.values[effect.name] for effect in problem.genetic_effects}
    values = individuals.genetic_values(problem, by_effect, individuals.inherited_parts(model, trait, cohort))
    counts, counts_within = individuals.record_counts(own.records.layout, len(cohort))
    maternal = None if spec.dams is None else np.append(values[MATERNAL], 0)[spec.dams]
    return {
        "breeding_values": individuals.breeding_values(cohort.ids, name, counts, values, reliabilities).assign(
            **individuals.posterior_sds(estimate), **individuals.pedigree_columns(cohort)
        ),
        "environments": individuals.by_environment(cohort.ids, name, counts_within, values, reliabilities),
        "variances": parameters.variances(estimate),
        "correlations": parameters.correlations(estimate),
        "thresholds": parameters.thresholds(trait.scores),
        "fixed_effects": parameters.fixed_effects(trait.fixed_coding, problem, estimate),
        "random_effects": parameters.random_effects(problem, estimate),
        "forecasts": forecasts(
            model, name, spec.rows, spec.predictors, spec.observed[name], maternal, values, reliabilities
        ),
        "trace": estimate.posterior.trace if estimate.posterior else None,
    }


def _locus_tables(
    model: FittedModel, cohort: Cohort, traits: Mapping[str, FittedTrait]
) -> dict[str, dict[str, pd.DataFrame]]:
    if (herd := cohort.genotypes) is None:
        return {name: {} for name in traits}
    plain = (own.coding for own in model.codings.values() if isinstance(own, ScaledCoding))
    haplotypes = next((own for own in plain if isinstance(own, HaplotypeCoding)), None)
    layout = loci.haplotype_layout(haplotypes, herd.markers) if haplotypes else {}
    return {
        name: {"markers": loci.markers(herd, own.by_locus, model.fixed_markers, own.records.fixed_coding)}
        | (loci.haplotype_effects(haplotypes, layout, own.estimate) if haplotypes else {})
        for name, own in traits.items()
    }
