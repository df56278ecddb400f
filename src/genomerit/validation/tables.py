"""A trait's trials as the tables, verdict and warnings that users get."""

from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.model.problem import GENETIC
from genomerit.validation.scores import FEWEST_TESTED
from genomerit.validation.trial import Trial
from genomerit.validation.verdict import ranked, verdict


def trait_results(
    trait: str, labels: dict[Trial, dict[str, str]], baseline: Trial | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The trait's tables and its entry in the summary. `labels` are the columns that describe each trial's model."""
    order = ranked(list(labels))

    def stacked(frames: list[pd.DataFrame], labelled: bool = True) -> pd.DataFrame:
        leads = [{"model": trial.name} | (labels[trial] if labelled else {}) for trial in order]
        parts = [own.assign(**lead)[[*lead, *own.columns]] for lead, own in zip(leads, frames, strict=True)]
        return pd.concat(parts, ignore_index=True)

    tables = {
        "accuracy": pd.DataFrame([labels[trial] | trial.row(baseline) | {"model": trial.name} for trial in order]),
        "term_accuracy": stacked([trial.by_term() for trial in order]),
        "folds": stacked([trial.by_fold for trial in order]),
        "predictions": stacked([trial.by_record for trial in order], labelled=False),
    }
    _warn(trait, order)
    sentence, fits = verdict(order, baseline), [own for trial in order for own in trial.fits]
    progress.say(f"{trait}: {sentence}")
    return tables, {
        "verdict": sentence,
        "best": order[0].name,
        "converged": all(own.converged for own in fits),
        "reached_limit": any(own.reached_limit for own in fits),
        "iterations": max(own.iterations for own in fits),
        "records": len(order[0].target.ids),
        "folds": len(order[0].folds),
        "models": len(order),
    }


def _warn(trait: str, trials: list[Trial]) -> None:
    count = len(trials[0].folds)
    if unscored := int(trials[0].by_fold["accuracy"].isna().sum()):
        progress.warn(
            f"{trait}: {unscored:,} of {count:,} folds have no accuracy, which takes {FEWEST_TESTED} individuals "
            "whose records differ. Use fewer, larger folds."
        )
    for trial in trials:
        if flat := int((trial.by_fold[f"{GENETIC}_variance"] == 0).sum()):
            progress.warn(
                f"{trait}: {trial.name} found no genetic variance in {flat:,} of {count:,} folds. "
                "Where all predictions are equal, the accuracy counts as 0."
            )
        if unsettled := sum(not own.converged for own in trial.fits):
            progress.warn(
                f"{trait}: {trial.name} did not converge in {unsettled:,} of its {count + 1:,} fits; folds.csv marks "
                "them. Raise --max-iterations or --samples."
            )
