"""Candidates of a model with a pedigree or a user's matrix, whose relationships reach them only through relatives.

They join the training individuals without records, and the equations are solved again at the fit's variances.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.cohort import Cohort, with_founders
from genomerit.data.duplicates import namesakes
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError, some
from genomerit.model.fitted import PEDIGREE, FittedModel, Training, TraitModel, sketch
from genomerit.model.layout import unobserved_problems
from genomerit.model.problem import Problem
from genomerit.reml.estimator import Solution
from genomerit.reml.reliability import reliabilities
from genomerit.results import individuals
from genomerit.tasks.candidates.scoring import (
    ByTrait,
    Certainty,
    concatenated,
    marker_values,
    say_if_approximate,
    training_of,
    with_variances,
)
from genomerit.tasks.modelling.combinations import NORMAL_PRIORS
from genomerit.tasks.options.predicting import PredictOptions
from genomerit.tasks.reading.matrices import UserMatrix, read_matrices
from genomerit.tasks.reading.pedigrees import pedigree_from
from genomerit.tasks.solving.plan import plan
from genomerit.tasks.solving.solvers import Job
from genomerit.terms.genomic import terms_on
from genomerit.terms.kernel_candidates import candidate_batches
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.snp import AdditiveCoding
from genomerit.terms.term import GeneticTerm, GenomicTerm


def check_options(model: FittedModel, options: PredictOptions) -> None:
    if options.pedigree is not None and not model.uses_pedigree:
        raise InputError("The model was fitted without a pedigree. Leave out --pedigree, or fit it again with one.")
    if bool(options.matrix) != bool(model.matrices):
        wanted = " ".join(f"--matrix {name}=FILE" for name in model.matrices)
        raise InputError(
            f"The model needs its matrices again, with the candidates added: {wanted}."
            if model.matrices
            else "The model was fitted without a matrix of yours. Leave out --matrix."
        )


@dataclass(frozen=True, eq=False)
class Relatives:
    """A model with the pedigree and matrices that tie candidates to its training individuals."""

    model: FittedModel
    training: Training
    pedigree: Pedigree | None
    matrices: Mapping[str, UserMatrix]
    listed: Cohort | None
    """Everyone in the pedigree or matrix that was given: the candidates, if there are no genotypes."""

    @classmethod
    def read(cls, model: FittedModel, options: PredictOptions) -> Self:
        training = training_of(model, "A model with a pedigree or a matrix")
        pedigree, listed, matrices = training.pedigree, None, read_matrices(options.matrix)
        if len(matrices) == len(model.matrices) == 1:
            matrices = [replace(matrices[0], name=model.matrices[0])]
        if {own.name for own in matrices} != set(model.matrices):
            raise InputError(
                f"The model's matrices are called {some(model.matrices)}. Give each as --matrix NAME=FILE."
            )
        if matrices:
            listed = Cohort(matrices[0].ids, matrices[0].source)
        if pedigree and options.pedigree is not None:
            later = pedigree_from(options.pedigree, options, pedigree)
            pedigree = replace(pedigree.extended(later), source=later.source)
            listed = Cohort(later.ids, later.source, None, pedigree)
        return cls(model, training, pedigree, {own.name: own for own in matrices}, listed)

    def candidates(self, genotypes: Genotypes | None) -> Cohort:
        if genotypes is None and self._marker_part and self.model.tuning is None:
            raise InputError(f"The model's {self._marker_part} needs the candidates' genotypes.")
        if (cohort := Cohort.of(genotypes) if genotypes else self.listed) is None:
            raise InputError("Without genotypes, the candidates are those of --pedigree. Give it.")
        if (pedigree := self.pedigree) is None:
            return cohort
        if self.listed and self.listed.pedigree:
            pedigree = with_founders(pedigree, cohort.ids, "candidates", cohort.source)
        elif len(strangers := cohort.ids[pedigree.positions(cohort.ids) < 0]):
            progress.warn(
                f"The model's pedigree lacks {len(strangers):,} candidates, so their parents count as unknown: "
                f"{some(strangers, 3)}. Give their parents with --pedigree."
            )
            pedigree = pedigree.including(strangers)
        _warn_of_ungrouped(pedigree, len(self.training.pedigree or ()))
        return replace(cohort, pedigree=pedigree)

    @property
    def _marker_part(self) -> str | None:
        """What in the model takes genotypes, if anything does."""
        parts = [f"{name} term" for name in self.model.codings] + ["fixed marker"] * len(self.model.fixed_markers.means)
        return next(iter(parts), None)

    def were_genotyped(self, ids: Array) -> Mask:
        places = self.training.cohort.find(ids)
        return (places >= 0) & (places < self.training.cohort.genotyped)

    def record_counts(self, trait: str, ids: Array) -> tuple[Indexes, dict[str, Indexes]]:
        """In all, and in each environment. A stranger's place, −1, is an extra one without records."""
        old = self.training.cohort
        places, (counts, within) = old.find(ids), individuals.record_counts(self.training.layouts[trait], len(old) + 1)
        return counts[places], {name: own[places] for name, own in within.items()}

    def score(self, candidates: Cohort, reliable: bool) -> tuple[dict[str, TraitModel], ByTrait, Certainty]:
        """The traits with their fixed effects solved again, and the candidates' values and reliabilities."""
        herd, known = candidates.genotypes if self._marker_part else None, self.training.cohort.genotyped
        if reliable:
            say_if_approximate(self.model)
        batches = []
        for rows in candidate_batches(len(candidates), known if herd else len(candidates), strips=False):
            ids = candidates.ids[rows]
            cohort = self._joined(candidates, ids, herd and herd.take_individuals(rows))
            batches.append(self._solve(cohort, cohort.find(ids), reliable))
        traits, values, certainty = zip(*batches, strict=True)
        return traits[0], concatenated(values), Certainty.joined(certainty)

    def _joined(self, candidates: Cohort, ids: Array, part: Genotypes | None) -> Cohort:
        """A candidate with the ID of a training individual is that individual, and keeps its records."""
        old, pedigree = self.training.cohort, candidates.pedigree
        herd = old.genotypes if self._marker_part else None
        if herd and part:
            _require_same_genotypes(herd, part)
            if len(new := np.flatnonzero(herd.find(ids) < 0)):
                herd = replace(Genotypes.stack([herd, part.take_individuals(new)]), ids=np.append(herd.ids, ids[new]))
        if pedigree and (self.model.tuning or not (herd or self.matrices)):
            return Cohort.with_relatives(herd, pedigree)
        if herd:
            return Cohort.of(herd, pedigree)
        return Cohort(pd.unique(np.append(old.ids[self.training.involved], ids)), candidates.source, None, pedigree)

    def _terms(self, cohort: Cohort, involved: Array) -> list[GeneticTerm]:
        model, terms = self.model, dict[str, GeneticTerm]()
        with progress.journal(quiet=True):
            if cohort.genotypes:
                terms |= {term.name: term for term in terms_on(model.codings, cohort.genotypes)}
            terms |= {name: own.term(cohort.ids) for name, own in self.matrices.items()}
        if cohort.pedigree:
            terms[PEDIGREE] = PedigreeTerm(PEDIGREE, cohort.pedigree, cohort.positions)
            if model.tuning and isinstance(own := terms[AdditiveCoding.name], GenomicTerm):
                terms[own.name] = SingleStepTerm(own.name, cohort.pedigree, cohort.positions, own, model.tuning)
        for name, saved in self.training.sketches.items():
            if np.linalg.norm(sketch(terms[name], involved) - saved) > 1e-3 * np.linalg.norm(saved):
                raise InputError(
                    f"Among the training individuals, {self.matrices[name].source} differs from the matrix that was "
                    "fitted, so the fit's variances do not apply. Fit the model again with the new matrix."
                )
        return [terms[name] for name in model.terms]

    def _problems(self, cohort: Cohort) -> dict[str, Problem]:
        """The fit's, among these individuals."""
        training, places = self.training, cohort.find(self.training.cohort.ids)
        layouts = {trait: layout.renumbered(places) for trait, layout in training.layouts.items()}
        problems = unobserved_problems(layouts, self._terms(cohort, places[training.involved]))
        return {trait: replace(own, y=training.records[trait]) for trait, own in problems.items()}

    def _solve(self, cohort: Cohort, rows: Indexes, reliable: bool) -> tuple[dict[str, TraitModel], ByTrait, Certainty]:
        model, models = self.model, with_variances(self.model, self._problems(cohort))
        normal = model.method in NORMAL_PRIORS
        sampled = marker_values(model, cohort.genotypes)[0] if cohort.genotypes and not normal else {}
        job = Job([own for own, _ in models], estimating=False, reliabilities=reliable)
        solver = plan(job, f"Scoring candidates among {len(cohort):,} individuals", "Give fewer candidates.")
        traits, values, found = {}, {}, []
        for together, known in models:
            if reliable or not sampled:
                solution = solver.solve(together, known)
            if reliable:
                found.append(reliabilities(solution.problems, solution.backend, rows))
            if sampled:
                solution = solver.solve([_given(own, sampled[own.trait]) for own in together], known)
            for name, trait, sums in self._outcomes(solution, cohort, sampled):
                traits[name], values[name] = trait, {kind: own[rows] for kind, own in sums.items()}
        return traits, values, Certainty.of(job.models, found) if reliable else Certainty()

    def _outcomes(
        self, solution: Solution, cohort: Cohort, sampled: ByTrait
    ) -> Iterator[tuple[str, TraitModel, dict[str, Floats]]]:
        """Each trait, with its new fixed effects, and everyone's values."""
        for own, effects, fixed in zip(solution.problems, solution.effects(), solution.fixed_effects(), strict=True):
            trait = self.model.traits[own.trait].with_fixed(fixed)
            by_effect = {effect.name: effect.term.values(effects[effect.name]) for effect in own.genetic_effects}
            by_effect |= sampled.get(own.trait, {})
            inherited = individuals.inherited_parts(self.model, trait, cohort)
            yield own.trait, trait, individuals.genetic_values(self.model.outline(own.trait), by_effect, inherited)


def _given(problem: Problem, values: Mapping[str, Floats]) -> Problem:
    """The rest of the model, once the effects with other than normal priors stand at their posterior means."""
    settled = sum(values[own.name][own.levels] for own in problem.effects if own.name in values)
    return replace(
        problem, y=problem.y - settled, effects=tuple(own for own in problem.effects if own.name not in values)
    )


def _warn_of_ungrouped(pedigree: Pedigree, fitted: int) -> None:
    """Of the individuals after the first `fitted`."""
    ungrouped = ((pedigree.sires < 0) & (pedigree.sire_groups < 0)) | ((pedigree.dams < 0) & (pedigree.dam_groups < 0))
    if pedigree.groups and len(ids := pedigree.ids[fitted:][ungrouped[fitted:]]):
        progress.warn(
            f"The model has parent groups, but {len(ids):,} new individuals have an unknown parent in none of them, "
            f"which counts as the base: {some(ids, 3)}. Give their groups with --pedigree and --parent-groups."
        )


def _require_same_genotypes(herd: Genotypes, part: Genotypes) -> None:
    if len(others := namesakes(herd, part)):
        raise InputError(
            f"{part.source} has other genotypes for {some(others, 3)} than the model was fitted with. In a pedigree or "
            "a matrix an ID is one individual, so correct the IDs or fit the model again."
        )
