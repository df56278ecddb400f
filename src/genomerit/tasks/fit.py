"""`fit`: estimate variances and effects from genotypes and records, and give everyone a breeding value."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.errors import InputError
from genomerit.formats import folder
from genomerit.formats.saved import model_file
from genomerit.formats.saved.model_checks import read_checked_model
from genomerit.model.fitted import FittedModel
from genomerit.tasks.modelling import columns as model_columns
from genomerit.tasks.modelling.genetics import Genetics, Sources
from genomerit.tasks.modelling.outputs import FittedTrait, fit_tables, fitted_model
from genomerit.tasks.options.base import path
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.outcome import PathLike, Results, read_tables
from genomerit.tasks.reading import inputs
from genomerit.tasks.run import running
from genomerit.tasks.solving.estimation import Estimation


class Fit(Results):
    """The tables of a fit, and the model that scores new candidates."""

    def __init__(self, frames: dict[str, pd.DataFrame], summary: dict[str, Any], model: FittedModel) -> None:
        super().__init__(frames, summary)
        self.model = model

    def predict(self, genotypes: inputs.GenotypeSource | None, **options: Any) -> Results:
        """See `genomerit.predict`."""
        from genomerit.tasks.predict import predict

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
def fit(genotypes: inputs.GenotypeSource | None, phenotypes: inputs.TableSource, **options: Any) -> Fit:
    """Estimate variances and effects, and give every individual a breeding value and a reliability.

    The genotypes are None, or "none", for a model of a pedigree or a matrix alone.
    """
    parsed = FitOptions.parse(options)
    if not parsed.trait:
        raise InputError("Name the trait's column with --trait.")
    with running("fit", parsed, genotypes=genotypes, phenotypes=phenotypes) as summary:
        sources = Sources.of(genotypes, parsed)
        parsed = sources.completed(parsed, parsed.terms)
        summary["options"]["terms"] = parsed.terms
        settings, estimation = sources.settings(parsed), Estimation.parse(parsed)
        table = inputs.table_from(phenotypes, parsed.trait)
        model_columns.check_columns(table, parsed, parsed.terms)
        genetics = Genetics.read(sources, table, [parsed])
        spec, cohort = genetics.specification(table, parsed), genetics.cohort
        records = spec.each_traits_records({trait: spec.usable(trait) for trait in parsed.trait}, not estimation.known)
        codings, terms = genetics.terms(parsed, settings)
        if not any(term.heritable for term in terms):
            progress.warn("No term of this model is passed on to offspring, so breeding values are 0. See `total`.")

        problems = {trait: own.problem(terms) for trait, own in records.items()}
        estimates = estimation.run(problems, cohort)

        with progress.stage("predictions"):
            traits = {name: FittedTrait(records[name], problems[name], own) for name, own in estimates.items()}
            model = fitted_model(parsed, genetics, spec, codings, traits)
            frames = fit_tables(model, cohort, spec, traits)
        summary.update(model.summary())
        if model.tuning:
            summary["single_step"] = asdict(model.tuning)
        for trait, own in estimates.items():
            summary["traits"][trait] = own.diagnostics | records[trait].counts(len(cohort))
        result = Fit(frames, summary, model).saved_to(parsed.out)
        estimation.finish()
        return result
