"""Candidates made ready for a model's codings: imputed and phased from the training haplotypes, or set aside.

Imputation errors are measured, not assumed: some training individuals are given the candidates' gaps, imputed from
the others, and compared with themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Array, Indexes, Mask, ratio
from genomerit.compute.packed import MISSING
from genomerit.data import gaps
from genomerit.data.blocks import Blocks
from genomerit.data.gaps import LEAST_CALL_SHARE
from genomerit.data.genotypes import UNPHASED, Genotypes
from genomerit.data.markers import is_placed
from genomerit.formats.saved.model_file import TRAINING
from genomerit.model.fitted import FittedModel
from genomerit.programs import phasing
from genomerit.programs.beagle import INSTALL, Beagle
from genomerit.tasks.options.predicting import PredictOptions
from genomerit.tasks.reading.preparation import beagle_of, lacks_phase, unphased_error
from genomerit.terms.genomic import ScaledCoding
from genomerit.terms.haplotype import HaplotypeCoding

LEAST_BLOCK_SHARE = 0.8
"""Of its blocks without a gap. One missing call makes a whole block count as average."""
LEAST_RECOVERED = 0.5
"""The share of the genotypes' variance that imputation from a chip must give back."""

_TRIAL_INDIVIDUALS = 100
_TRIAL_SHARE = 0.2
_LEAST_TRAINING = 50


@dataclass(frozen=True, eq=False)
class Trial:
    """The candidates of one chip, and training individuals as they are and as imputed from that chip."""

    rows: Indexes
    calls: int
    truth: Genotypes
    imputed: Genotypes

    @cached_property
    def recovered(self) -> float:
        """1 − squared errors / squared deviations, over all markers. Filling with means recovers the share called."""
        errors = deviations = 0.0
        means = self.truth.means()
        for piece in self.truth.pieces():
            true, found = (np.nan_to_num(own.dosages(piece) - means[piece]) for own in (self.truth, self.imputed))
            errors, deviations = errors + np.sum((found - true) ** 2), deviations + np.sum(true**2)
        return float(ratio(deviations - errors, deviations))


@dataclass(frozen=True, eq=False)
class Candidates:
    genotypes: Genotypes
    """Unscored candidates have no calls here."""
    reasons: Array
    """Why each is unscored; empty for one that is scored."""
    trials: list[Trial]

    @property
    def scored(self) -> Mask:
        return np.asarray(self.reasons == "")

    @property
    def imputed(self) -> Mask:
        rows = np.concatenate([np.empty(0, np.intp), *(trial.rows for trial in self.trials)])
        return np.isin(np.arange(len(self.reasons)), rows) & self.scored


def completed(given: Genotypes, model: FittedModel, options: PredictOptions) -> Candidates:
    """`given` is on the model's markers and alleles."""
    imputer, trials = _Imputer(model, options), []
    reasons = _shortfalls(given, model)
    short, genotypes = np.flatnonzero(reasons != ""), given
    if _blocks_of(model) and lacks_phase(whole := gaps.without_individuals(given, short)):
        whole.require_calls("The haplotype term")
        if imputer.obstacle:
            raise unphased_error(whole, f"It could not, because {imputer.obstacle}.")
        rows = np.flatnonzero(whole.full_phase().row_counts(UNPHASED))
        progress.warn(f"{given.source} is unphased, so Beagle phases it against the training haplotypes.")
        progress.count("candidates_phased", len(rows))
        genotypes = gaps.with_individuals(genotypes, rows, imputer.impute(given.take_individuals(rows)))
    if len(short) and (obstacle := imputer.obstacle if options.impute else "--no-impute is given"):
        reasons[short] += f"; not imputed, because {obstacle}"
    elif len(short):
        for rows in (short[chip] for chip in gaps.by_chip(given.take_individuals(short))):
            chip = given.take_individuals(rows)
            trials.append(trial := imputer.trial(rows, chip))
            if trial.recovered < LEAST_RECOVERED:
                share = f"{max(trial.recovered, 0):.0%} of the genotypes' variance, under {LEAST_RECOVERED:.0%}"
                reasons[rows] = f"too few markers to impute from: in a trial, {trial.calls:,} calls gave back {share}"
                continue
            genotypes = gaps.with_individuals(genotypes, rows, chip := imputer.impute(chip))
            reasons[rows] = [own and f"{own}, even after imputation" for own in _shortfalls(chip, model)]
    for reason in dict.fromkeys(reasons[reasons != ""]):
        progress.drop("candidates", f"unscored: {reason}", given.ids[reasons == reason])
    return Candidates(gaps.without_individuals(genotypes, np.flatnonzero(reasons != "")), reasons, trials)


def _blocks_of(model: FittedModel) -> Blocks | None:
    codings = (own.coding for own in model.codings.values() if isinstance(own, ScaledCoding))
    return next((own.blocks for own in codings if isinstance(own, HaplotypeCoding)), None)


def _shortfalls(candidates: Genotypes, model: FittedModel) -> Array:
    """For each, why it cannot be scored with the calls that it has, or ''."""
    reasons, calls = np.full(candidates.shape[0], "", object), gaps.calls_made(candidates)
    if (blocks := _blocks_of(model)) and calls.min() < model.typical_calls:
        call_rate = model.typical_calls / np.sum(~np.isnan(model.frequencies))
        broken = gaps.whole_block_share(candidates, blocks) < LEAST_BLOCK_SHARE * np.mean(call_rate**blocks.sizes)
        reasons[broken & (calls < model.typical_calls)] = (
            f"under {LEAST_BLOCK_SHARE:.0%} of the gapless haplotype blocks of a typical training individual"
        )
    reasons[calls < LEAST_CALL_SHARE * model.typical_calls] = (
        f"under {LEAST_CALL_SHARE:.0%} of the {model.typical_calls:,} calls of a typical training individual"
    )
    return reasons


@dataclass(eq=False)
class _Imputer:
    """Nothing is looked for, read or phased until a candidate needs it."""

    model: FittedModel
    options: PredictOptions

    @cached_property
    def beagle(self) -> Beagle | None:
        return beagle_of(self.options)

    @cached_property
    def obstacle(self) -> str | None:
        if not is_placed(self.model.markers).any():
            return "the model was fitted without a map"
        if (training := self.model.training()) is None or training.genotypes is None:
            return f"the model's folder lacks {TRAINING}, which holds the training haplotypes"
        if training.genotypes.ploidy != 2:
            return "Beagle takes only diploids"
        if training.genotypes.shape[0] < _LEAST_TRAINING:
            return f"the model has fewer than {_LEAST_TRAINING} training individuals"
        return None if self.beagle else f"there is no Beagle. {INSTALL.rstrip('.')}"

    @cached_property
    def reference(self) -> Genotypes:
        training = self.model.training()
        assert training
        assert training.genotypes
        assert self.beagle
        herd = training.genotypes
        placed = is_placed(herd.markers) & gaps.has_calls(herd)
        if lacks_phase(herd) or herd.calls.counts[placed, MISSING].any():
            progress.say(
                "Beagle first phases the training genotypes and fills their gaps. "
                "A model fitted on the output of `genomerit phase` skips this step."
            )
        return phasing.as_reference(herd, self.beagle)

    def impute(self, genotypes: Genotypes, without: Indexes | None = None) -> Genotypes:
        """From the training haplotypes, less those of some individuals."""
        assert self.beagle
        with progress.stage("imputation"):
            reference = self.reference
            if without is not None:
                reference = reference.take_individuals(np.delete(np.arange(reference.shape[0]), without))
            return phasing.phase(genotypes, self.beagle, reference)

    def trial(self, rows: Indexes, chip: Genotypes) -> Trial:
        calls = int(np.median(gaps.calls_made(chip)))
        progress.say(f"Trying imputation from about {calls:,} calls, as {len(rows):,} candidates have.")
        with progress.stage("imputation"):
            size = self.reference.shape[0]
        count, rng = min(_TRIAL_INDIVIDUALS, int(_TRIAL_SHARE * size)), np.random.default_rng(self.options.seed)
        held_out = rng.permutation(np.argsort(self.reference.ids))[:count]
        truth = self.reference.take_individuals(held_out)
        patterns = np.resize(rng.permutation(np.argsort(chip.ids)), count)
        masked = gaps.with_gaps(truth.with_hard_calls(), gaps.gap_bits(chip.calls.words[:, patterns]))
        masked = replace(masked, phase=None) if lacks_phase(chip) else masked
        return Trial(rows, calls, truth, self.impute(masked, without=held_out))
