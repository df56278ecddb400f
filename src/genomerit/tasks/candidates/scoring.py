"""The values and reliabilities of candidates that a saved model can score from their genotypes alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats.saved.model_file import TRAINING
from genomerit.model.fitted import FittedModel, Training
from genomerit.model.layout import unobserved_problems
from genomerit.model.problem import Problem
from genomerit.reml import estimator as reml
from genomerit.reml.reliability import Reliabilities
from genomerit.results import individuals
from genomerit.tasks.modelling.combinations import GBLUP
from genomerit.tasks.solving.plan import plan
from genomerit.tasks.solving.solvers import Job
from genomerit.terms.genomic import KernelCoding, terms_on
from genomerit.terms.kernel_candidates import CandidateKernel, candidate_batches, candidate_terms
from genomerit.terms.term import GenomicTerm

ByTrait = dict[str, dict[str, Floats]]


@dataclass(frozen=True, eq=False)
class Certainty:
    """Of some candidates' values."""

    reliabilities: ByTrait = field(default_factory=dict)
    covariances: Floats | None = None
    """For a joint model, (candidates, 2, traits, traits): of the breeding values' errors, and their priors."""

    @classmethod
    def of(cls, models: Sequence[Sequence[Problem]], found: Sequence[Reliabilities]) -> "Certainty":
        by_trait = {
            problem.trait: own
            for problems, each in zip(models, found, strict=True)
            for problem, own in zip(problems, each.by_trait, strict=True)
        }
        return cls(by_trait, np.stack([found[0].errors, found[0].priors], axis=1) if len(models[0]) > 1 else None)

    @classmethod
    def joined(cls, batches: Sequence["Certainty"]) -> "Certainty":
        covariances = [own.covariances for own in batches if own.covariances is not None]
        by_trait = concatenated([own.reliabilities for own in batches])
        return cls(by_trait, np.concatenate(covariances) if covariances else None)

    def take(self, rows: Indexes) -> "Certainty":
        by_trait = {trait: {name: x[rows] for name, x in own.items()} for trait, own in self.reliabilities.items()}
        return Certainty(by_trait, None if self.covariances is None else self.covariances[rows])


def concatenated(batches: Sequence[ByTrait]) -> ByTrait:
    return {
        trait: {name: np.concatenate([batch[trait][name] for batch in batches]) for name in own}
        for trait, own in batches[0].items()
    }


def training_of(model: FittedModel, need: str) -> Training:
    if (training := model.training()) is None:
        raise InputError(f"{need} needs {TRAINING}, which the model's folder lacks. Copy the whole folder.")
    return training


def with_variances(model: FittedModel, problems: dict[str, Problem]) -> list[tuple[list[Problem], reml.Known]]:
    """The traits as they were fitted, together or alone."""
    if model.covariances:
        return [(list(problems.values()), model.covariances)]
    return [([own], reml.as_matrices(model.traits[trait].variances) or {}) for trait, own in problems.items()]


def marker_values(model: FittedModel, candidates: Genotypes) -> tuple[ByTrait, list[GenomicTerm | CandidateKernel]]:
    """The values of each effect that has a coding, and the terms that gave them."""
    kernels = [name for name, own in model.codings.items() if isinstance(own, KernelCoding)]
    training = training_of(model, f"The {kernels[0]} term").genotypes if kernels else None
    terms = {term.name: term for term in candidate_terms(model.codings, candidates, training)}
    values = {
        name: {
            own.name: terms[own.term.name].values(trait.effects[own.name])
            for own in model.outline(name).effects
            if own.term.name in terms
        }
        for name, trait in model.traits.items()
    }
    return values, list(terms.values())


def candidate_values(model: FittedModel, candidates: Genotypes) -> ByTrait:
    """For each trait and each of its sums."""
    by_effect, cohort = marker_values(model, candidates)[0], Cohort.of(candidates)
    return {
        name: individuals.genetic_values(
            model.outline(name), by_effect[name], individuals.inherited_parts(model, trait, cohort)
        )
        for name, trait in model.traits.items()
    }


def candidate_certainty(model: FittedModel, candidates: Genotypes) -> Certainty:
    if not (sampled := {name: trait.draws for name, trait in model.traits.items() if trait.draws}):
        return _from_training(model, candidates)
    from genomerit.bayes import estimator as bayes

    with progress.journal(quiet=True):  # the candidates' unseen haplotypes have been counted once already
        terms = [term for term in terms_on(model.codings, candidates) if isinstance(term, GenomicTerm)]
    return Certainty({name: bayes.candidate_reliabilities(terms, draws) for name, draws in sampled.items()})


def say_if_approximate(model: FittedModel) -> None:
    if model.method != GBLUP:
        progress.warn(
            f"The candidates' reliabilities are those of GBLUP at the posterior mean variances, since {model.method} "
            "keeps no draws of a term without markers. Fit the candidates with the others to have them sampled."
        )


def _from_training(model: FittedModel, candidates: Genotypes) -> Certainty:
    """Candidates join the recorded individuals a batch at a time, as individuals without records.

    A file often holds the whole herd, and those who are among the recorded already need not join them again.
    """
    if (training := model.training()) is None:
        progress.warn(f"Reliabilities need {TRAINING}, which the model's folder lacks, so they are left empty.")
        return Certainty()
    say_if_approximate(model)
    assert training.genotypes
    places = training.genotypes.find(candidates.ids)
    again = np.flatnonzero(np.isin(places, training.involved))
    again = again[_unchanged(training.genotypes, places[again], candidates, again)]
    new = np.delete(np.arange(len(places)), again)
    order = np.concatenate([np.setdiff1d(training.involved, places[again]), places[again]])
    numbers = np.zeros(len(training.cohort), np.intp)
    numbers[order] = np.arange(len(order))
    layouts = {trait: layout.renumbered(numbers) for trait, layout in training.layouts.items()}
    recorded, batches = training.genotypes.take_individuals(order), list[Certainty]()
    strips = not any(isinstance(own, KernelCoding) for own in model.codings.values())
    for rows in candidate_batches(len(new), len(order), strips):
        joint = Genotypes.stack([recorded, candidates.take_individuals(new[rows])]) if len(rows) else recorded
        with progress.journal(quiet=True):
            terms = terms_on(model.codings, joint)
        models = with_variances(model, unobserved_problems(layouts, terms))
        job, first = Job([own for own, _ in models], estimating=False), len(order) - (0 if batches else len(again))
        solver = plan(job, f"Reliabilities from a model of {len(order):,} individuals", "Add --no-reliabilities.")
        found = [solver.candidate_reliabilities(own, known, first) for own, known in models]
        batches.append(Certainty.of(job.models, found))
    return Certainty.joined(batches).take(np.argsort(np.concatenate([again, new])))


def _unchanged(known: Genotypes, places: Indexes, given: Genotypes, rows: Indexes) -> Mask:
    """Whether each of these rows is exactly the one at its place. A haplotype term has phases on both sides."""
    if known.amounts or given.amounts:
        return np.zeros(len(rows), np.bool_)
    same = np.ones(len(rows), np.bool_)
    phases = [(known.phase, given.phase)] if known.phase and given.phase else []
    for first, second in [(known.calls, given.calls), *phases]:
        for piece in first.pieces():
            same &= (first.words[piece].take(places, axis=1) == second.words[piece].take(rows, axis=1)).all(axis=0)
    return same
