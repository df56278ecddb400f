"""Ranks the models, and says in words whether the winner's lead means anything."""

import numpy as np
from scipy.special import stdtrit

from genomerit.validation.scores import FEWEST_TESTED
from genomerit.validation.trial import Mean, Trial

_FALSE_ALARMS = 0.05
_ROUNDING = 1e-6
_FEW_FOLDS = 4  # degrees of freedom below which even several standard errors prove nothing


def ranked(trials: list[Trial]) -> list[Trial]:
    """Best first. Models that tie, as when a term's variance is zero, keep the simpler one ahead."""
    return sorted(trials, key=lambda own: (-np.nan_to_num(round(own.accuracy().value, 6)), len(own.whole.values)))


def is_clear(mean: Mean, comparisons: int = 1) -> bool:
    """A two-sided t test. The best of many leads by luck alone, so they share the false alarms (Bonferroni)."""
    return bool(mean.value > max(_ROUNDING, mean.se * stdtrit(mean.freedom, 1 - _FALSE_ALARMS / 2 / comparisons)))


def verdict(trials: list[Trial], baseline: Trial | None) -> str:
    """`trials` are ranked."""
    best, accuracy = trials[0], trials[0].accuracy()
    if np.isnan(accuracy.value):
        return (
            f"No fold has {FEWEST_TESTED} individuals whose records differ, so there is no accuracy to rank by. "
            "Use fewer folds, or see pooled_accuracy."
        )
    shown = f"{accuracy.value:.3f} ± {accuracy.se:.3f}"
    if len(trials) == 1:
        sentences = [f"The accuracy of {best.name} is {shown}."]
    else:
        sentences = [f"The best of {len(trials)} models is {best.name}, with an accuracy of {shown}."]
        for rival in dict.fromkeys([baseline or best, trials[1]]):
            if rival is not best:
                lead = best.accuracy(less=rival)
                judged = "is more than noise" if is_clear(lead, len(trials) - 1) else "is within noise"
                sentences.append(f"Its lead over {rival.name}, {lead.value:.4f} ± {lead.se:.4f}, {judged}.")
    if not is_clear(accuracy, len(trials)):
        few = accuracy.freedom < _FEW_FOLDS and len(best.folds) > 1
        sentences.append(f"That accuracy cannot be told from zero{' on so few folds' * few}.")
    if not all(own.converged for trial in trials for own in trial.fits):
        sentences.append("Some fits did not converge, so these figures are provisional.")
    return " ".join(sentences)
