"""`validate`: predict held-out individuals with each model, and rank the models."""

from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.errors import InputError
from genomerit.tasks.folds.model_grid import baseline_from, models_from
from genomerit.tasks.folds.search import Search, trait_data
from genomerit.tasks.folds.settings import divider_from
from genomerit.tasks.folds.store import FoldStore
from genomerit.tasks.modelling import columns as model_columns
from genomerit.tasks.modelling.genetics import Genetics, Sources
from genomerit.tasks.options.validating import ValidateOptions
from genomerit.tasks.outcome import Results, stack_traits
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.true_values import TrueValues
from genomerit.tasks.run import running
from genomerit.validation.tables import trait_results


class Validation(Results):
    def headlines(self) -> list[pd.DataFrame]:
        shown = self.accuracy[["trait", "model", "accuracy", "accuracy_se", "difference", "difference_se", "slope"]]
        return [shown.dropna(axis="columns", how="all")]


@ValidateOptions.documents
def validate(genotypes: inputs.GenotypeSource | None, phenotypes: inputs.TableSource, **options: Any) -> Results:
    """Cross-validate one model or several on the same folds. To compare terms, give a list of lists."""
    parsed = ValidateOptions.parse(options)
    if not parsed.trait:
        raise InputError("Name the trait's column with --trait.")
    with running("validate", parsed, genotypes=genotypes, phenotypes=phenotypes) as summary:
        sources, store = Sources.of(genotypes, parsed), FoldStore(parsed.out)
        models = models_from(parsed, sources)
        if parsed.resume:
            store.check_resumable()
        table = inputs.table_from(phenotypes, parsed.trait)
        model_columns.check_columns(table, parsed, {name for own in models for name in own.options.terms})
        divide = divider_from(parsed, table)
        truth = None if parsed.truth is None else TrueValues.read(parsed.truth, parsed.trait)
        genetics = Genetics.read(sources, table, [own.options for own in models])
        spec = genetics.specification(table, parsed)
        together = [parsed.trait] if parsed.joint else [(trait,) for trait in parsed.trait]
        groups = [trait_data(spec, traits, divide, estimating=parsed.variances is None) for traits in together]

        search = Search(genetics, spec, store)
        models = search.possible(models)
        baseline = baseline_from(parsed, sources, models)
        if len(models) > 1 and baseline not in models:
            progress.say(f"Added {baseline.name}, with which the other models are compared.")
            models.insert(0, baseline)
        search.check(models, groups)
        targets = [search.targets(baseline, models[0], own, truth) for own in groups]
        trials = search.trials(models, groups, targets)
        store.report()

        frames = {}
        for k, trait in enumerate(parsed.trait):
            labels, base = {own[k]: model.labels for model, own in trials.items()}, trials.get(baseline)
            frames[trait], summary["traits"][trait] = trait_results(trait, labels, base[k] if base else None)
        tables = stack_traits(frames)
        tables["predictions"].insert(0, "id", tables["predictions"].pop("id"))
        results = Validation(tables, summary).saved_to(parsed.out)
        store.finish()
        return results
