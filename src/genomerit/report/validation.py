"""The report of `validate`."""

from functools import partial

import pandas as pd

from genomerit.errors import some
from genomerit.report import value_figures
from genomerit.report.content import Chart, Column, Page, Section, Table
from genomerit.report.run import Run, titled

_DIVISIONS = {
    "forward": "forward in time, at",
    "fold_column": "given by the column",
    "group_column": "whole groups of the column",
}
_ACCURACY = Column("Accuracy", "accuracy", ".3f", "accuracy_se")
_OTHER_ACCURACIES = [
    Column("Relative accuracy", "relative_accuracy", ".3f"),
    Column("Expected accuracy", "expected_accuracy", ".3f"),
]


def page(run: Run) -> Page:
    best = [run.table("accuracy", trait).iloc[0].to_dict() | own for trait, own in run.traits.items()]
    cautions = run.warnings
    if weak := [own["trait"] for own in best if not own["accuracy"] > 2 * own["accuracy_se"]]:
        cautions.append(f"The best accuracy for {some(weak)} is not clearly above zero.")
    if len(best) == 1:
        verdict = best[0]["verdict"]
    elif run.unsettled:
        verdict = f"Some fits of {some(run.unsettled)} did not converge, so their figures are provisional."
    else:
        verdict = "Every fit converged. Each trait's section says whether its best model's lead is more than noise."
    division = [f"{text} {run.option(name)}" for name, text in _DIVISIONS.items() if run.option(name)]
    columns = [
        Column("Trait", "trait"),
        Column("Records", "records", ",.0f"),
        Column("Folds", "folds", ",.0f"),
        Column("Models", "models", ",.0f"),
        Column("Best model", "model"),
        _ACCURACY,
    ]
    note = (
        "Accuracy is the correlation between predictions and held-out records less their fixed effects: the mean "
        "over folds ± its standard error."
    )
    return Page(
        titled("Cross-validation", list(run.traits)),
        run.trust(cautions),
        verdict,
        {"Folds": "; ".join(division) or "individuals at random"} | run.model_facts() | run.data_facts(),
        [Table.of("Traits", pd.DataFrame(best), columns, note), run.dropped()],
        [_section(run, trait) for trait in run.traits],
        cautions,
    )


def _section(run: Run, trait: str) -> Section:
    accuracy, folds, predictions = (run.table(name, trait) for name in ("accuracy", "folds", "predictions"))
    columns = [
        Column("Model", "model"),
        _ACCURACY,
        *[Column("Difference", "difference", ".4f", "difference_se")] * (len(accuracy) > 1),
        *_OTHER_ACCURACIES,
        Column("True accuracy", "true_accuracy", ".3f"),
        Column("Slope", "slope", ".2f"),
        Column("Bias", "bias", "g"),
    ]
    note = (
        "A difference is on the same folds, from the baseline: additive GBLUP, or without genotypes the first term's "
        "BLUP. Relative accuracy is accuracy / √h², and expected "
        "accuracy is what the reliabilities promise of it. A slope below 1 means that predictions are spread too wide."
    )
    by_term = [Column("Model", "model"), Column("Term", "term"), Column("Heritability", "heritability", ".3f")]
    best = accuracy["model"].iloc[0]
    held_out = predictions[(predictions["model"] == best) & (predictions["repeat"] == predictions["repeat"].iloc[0])]
    pairs = {best: held_out[["predicted", "observed"]]}
    return Section(
        trait,
        [
            *[run.traits[trait]["verdict"]] * (len(run.traits) > 1),
            Table.of("Models, best first", accuracy, columns, note),
            Chart(
                "comparison",
                "Bars reach one and two standard errors. The small dots are the folds.",
                partial(value_figures.comparison, accuracy, folds),
            ),
            Chart(
                "predictions",
                "The best model's held-out predictions in the first repeat. Unbiased ones scatter about the line.",
                partial(value_figures.agreement, pairs, "Predicted total genetic value", "Record less fixed effects"),
            ),
            Table.of(
                "Each term", run.table("term_accuracy", trait), [*by_term, _ACCURACY, *_OTHER_ACCURACIES], "", True
            ),
        ],
    )
