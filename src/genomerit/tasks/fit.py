"""`fit`: estimate variances and effects from genotypes and records, and give everyone a breeding value."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.data.gaps import survey
from genomerit.data.genotypes import Genotypes
from genomerit.data.records import Rows, record_ids
from genomerit.errors import InputError
from genomerit.formats import folder, model_file
from genomerit.formats.model_checks import read_checked_model
from genomerit.model.estimate import Estimate
from genomerit.model.fitted import FittedModel, Training, TraitModel
from genomerit.model.problem import Problem
from genomerit.results import individuals, loci, parameters
from genomerit.tasks import inputs, specification
from genomerit.tasks.estimation import Estimation
from genomerit.tasks.options.base import path
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.outcome import PathLike, Results, read_tables, stack_traits
from genomerit.tasks.predict import predict
from genomerit.tasks.preparation import prepare
from genomerit.tasks.run import running
from genomerit.tasks.specification import Specification, TraitRecords
from genomerit.tasks.term_settings import coding_settings
from genomerit.terms.genomic import learn_term
from genomerit.terms.haplotype import HaplotypeCoding


class Fit(Results):
    """The tables of a fit, and the model that scores new candidates."""

    def __init__(self, frames: dict[str, pd.DataFrame], summary: dict[str, Any], model: FittedModel) -> None:
        super().__init__(frames, summary)
        self.model = model

    def predict(self, genotypes: inputs.GenotypeSource, **options: Any) -> Results:
        """See `genomerit.predict`."""
        return predict(self.model, genotypes, **options)

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        model_file.write_model(self.model, staging)


def load(fit_dir: PathLike) -> Fit:
    """A saved fit, with whichever of its tables are still in the folder."""
    place = path(fit_dir)
    model = read_checked_model(place)
    summary = folder.read_summary(place) or {"program": "genomerit", "command": "fit", "traits": {}, "seconds": {}}
    return Fit(read_tables(place, summary), summary, model)


@FitOptions.documents
def fit(genotypes: inputs.GenotypeSource, phenotypes: inputs.TableSource, **options: Any) -> Fit:
    """Estimate variances and effects, and give every genotyped individual a breeding value and a reliability."""
    parsed = FitOptions.parse(options)
    if not parsed.trait:
        raise InputError("Name the trait's column with --trait.")
    with running("fit", parsed, genotypes=genotypes, phenotypes=phenotypes) as summary:
        settings, estimation = coding_settings(parsed), Estimation.parse(parsed)
        table = inputs.table_from(phenotypes, parsed.trait)
        specification.check_columns(table, parsed)
        herd = inputs.genotypes_from(genotypes, parsed, record_ids(table, parsed.id_column))
        herd = prepare(herd, parsed, needs_phase=settings.blocks is not None)
        typical_calls = survey(herd)
        spec = Specification.read(Rows.join(table, herd, parsed.id_column, parsed.missing), herd, parsed)
        records = {
            trait: spec.records(trait, spec.usable(trait), estimating=estimation.known is None)
            for trait in parsed.trait
        }
        learnt = {name: learn_term(name, herd, settings, parsed.scale) for name in parsed.terms}
        codings, terms = {name: own[0] for name, own in learnt.items()}, [own[1] for own in learnt.values()]
        if not any(term.heritable for term in terms):
            progress.warn("No term of this model is passed on to offspring, so breeding values are 0. See `total`.")

        problems = {trait: own.problem(terms) for trait, own in records.items()}
        estimates = estimation.run(problems, herd)

        with progress.stage("predictions"):
            traits = {name: _trait_model(records[name], problems[name], own, spec) for name, own in estimates.items()}
            training = Training(herd, {trait: own.layout for trait, own in records.items()})
            model = FittedModel(
                parsed.method,
                parsed.scale,
                herd.markers,
                herd.frequencies(),
                typical_calls,
                codings,
                spec.fixed_markers,
                traits,
                training.itself,
            )
            frames = _tables(herd, spec, model, problems, estimates)
        for trait, own in estimates.items():
            recorded = len(np.unique(records[trait].layout.individuals))
            counts = {"records": len(records[trait].y), "recorded": recorded, "candidates": herd.shape[0] - recorded}
            summary["traits"][trait] = {**own.diagnostics, **counts}
        result = Fit(frames, summary, model).saved_to(parsed.out)
        estimation.finish()
        return result


def _trait_model(records: TraitRecords, problem: Problem, estimate: Estimate, spec: Specification) -> TraitModel:
    coding = records.fixed_coding
    return TraitModel(
        variances={name: estimate.variances[name].variance for name in problem.variance_names},
        effects={term.name: estimate.effects[term.name] for term in problem.genomic_terms},
        fixed_coding=coding,
        fixed=estimate.fixed,
        marker_slopes=coding.last(estimate.fixed, len(spec.fixed_markers.indexes)),
        draws=estimate.posterior.draws if estimate.posterior else None,
    )


def _tables(
    herd: Genotypes,
    spec: Specification,
    model: FittedModel,
    problems: dict[str, Problem],
    estimates: dict[str, Estimate],
) -> dict[str, pd.DataFrame]:
    haplotypes = next((own.coding for own in model.codings.values() if isinstance(own.coding, HaplotypeCoding)), None)
    layout = loci.haplotype_layout(haplotypes, herd.markers) if haplotypes else {}
    covariates, by_trait = model.fixed_markers.covariates(herd), {}
    for name, trait in model.traits.items():
        problem, estimate = problems[name], estimates[name]
        values = individuals.genetic_values(problem.genomic_terms, trait, covariates)
        records = np.bincount(problem.effects[0].levels, minlength=herd.shape[0])
        by_trait[name] = {
            "breeding_values": individuals.breeding_values(
                herd.ids, name, records, values, estimate.reliabilities
            ).assign(**individuals.posterior_sds(estimate)),
            "variances": parameters.variances(estimate),
            "fixed_effects": parameters.fixed_effects(trait.fixed_coding, problem, estimate),
            "random_effects": parameters.random_effects(problem, estimate),
            "forecasts": individuals.forecasts(spec.rows, name, trait, spec.predictors, spec.observed[name], values),
            "markers": loci.markers(herd, estimate, model.fixed_markers, trait.fixed_coding),
            "trace": estimate.posterior.trace if estimate.posterior else None,
            **(loci.haplotype_effects(haplotypes, layout, estimate) if haplotypes else {}),
        }
    return stack_traits(by_trait)
