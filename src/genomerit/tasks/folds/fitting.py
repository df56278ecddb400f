"""Fits one model to every fold. A fold's estimator is handed the training records and no others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.bayes import estimator as bayes
from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.data.cohort import Cohort
from genomerit.errors import InputError
from genomerit.model.problem import PERMANENT, RESIDUAL, Problem
from genomerit.reml.folds import FoldSolver, SubsetFit
from genomerit.tasks.folds.model_grid import Model
from genomerit.tasks.folds.predictions import prediction_of
from genomerit.tasks.folds.store import FoldStore
from genomerit.tasks.modelling.specification import Specification, TraitRecords
from genomerit.tasks.solving.checkpoints import CheckpointFile, fingerprint
from genomerit.tasks.solving.estimation import lasting_parts
from genomerit.tasks.solving.solvers import as_numbers
from genomerit.terms.term import GeneticTerm
from genomerit.validation.folds import Fold
from genomerit.validation.scores import Prediction


@dataclass(frozen=True, eq=False)
class TraitData:
    usable: Mask
    """The rows of the table that are this trait's records."""
    records: TraitRecords
    folds: list[Fold]
    """The traits of a joint model have the same folds, so a tested individual has no record of any in training."""
    origin: dict[str, float]
    """The parent groups' mean shares in training. Which group is a fit's base depends on its records; this does not."""

    def fold(self, number: int) -> Fold:
        """Number 0 trains on every record, and gives each its fixed effects."""
        everyone = np.ones(len(self.records.y), np.bool_)
        return self.folds[number - 1] if number else Fold(0, 0, everyone, everyone)

    def rows(self, records: Mask) -> Mask:
        rows = self.usable.copy()
        rows[self.usable] = records
        return rows


@dataclass(eq=False)
class FoldFitter:
    """Lists of traits have one, or those of a joint model."""

    model: Model
    terms: list[GeneticTerm]
    spec: Specification
    traits: Sequence[TraitData]
    store: FoldStore
    cohort: Cohort
    _found: dict[int, list[Prediction]] = field(default_factory=dict)
    _solver: FoldSolver | None = None

    def __getstate__(self) -> dict[str, object]:
        """A worker only fits. It writes no files, and has the terms in place of the genotypes."""
        return vars(self) | {"store": FoldStore(None), "cohort": None, "_found": {}}

    def whole(self) -> list[Prediction]:
        """For each trait, the fit to all the records. It is made here, where it can use all the workers."""
        return [own for (own,) in self.begin(whole_only=True)()]

    def begin(self, whole_only: bool = False) -> Callable[[], list[list[Prediction]]]:
        """Does what other fitters may share, and returns the rest, which can run beside them.

        That gives, for each trait, the fit to all the records and then each fold's.
        """
        numbers, found = range(1 if whole_only else len(self.traits[0].folds) + 1), self._found
        paths = [
            [
                self.store.path_of(key, number, own.fold(number))
                for key, own in zip(self._keys, self.traits, strict=True)
            ]
            for number in numbers
        ]
        for number in (number for number in numbers if number not in found):
            if len(saved := list(filter(None, map(self.store.saved, paths[number])))) == len(self.traits):
                found[number] = saved
        pending = [number for number in numbers if number not in found]
        sampler, label = self.model.sampler, f"{', '.join(own.trait for own in self._problems)}, {self.model.name}"
        stage = "sampling" if sampler else "variances"
        with progress.stage(stage):
            together = self._prepare(len(pending)) if pending else 1

        def finish() -> list[list[Prediction]]:
            fits = map(self._fit_quietly, pending) if whole_only else self._each(pending, together)
            with progress.stage(stage), progress.bar(label, len(pending)) as advance:
                for number, own in zip(pending, fits, strict=True):
                    found[number] = list(map(self.store.keep, paths[number], own))
                    advance(1)
            return [[found[number][k] for number in numbers] for k in range(len(self.traits))]

        return finish

    def _prepare(self, count: int) -> int:
        """Returns how many folds to fit at once on this machine.

        Sampled folds run side by side where that fills more cores than one fold's chains would, and they fit.
        """
        sampler, threads = self.model.sampler, executor.thread_count()
        if sampler is None:
            if self._solver is None:
                remedy, folds = "Give only the recorded individuals' genotypes.", len(self.traits[0].folds)
                self._solver = self.model.estimation.prepare([self._problems], self.cohort, remedy, folds).for_folds()
            return 1
        needed = bayes.memory_needed(self._problems[0], sampler.plan)
        require_memory(needed, f"Sampling {self.model.name}", "Use fewer chains, markers or individuals.")
        together = min(threads, count, spare_memory() // needed)
        return together if together >= min(threads, sampler.plan.chains) else 1

    def _each(self, pending: list[int], together: int) -> Iterator[list[Prediction]]:
        sampler = self.model.sampler
        executor.keep(self, self.spec, *lasting_parts(self.terms))
        # The limit is global. Were each fold to set and lift it alone, one would lift it under another.
        with threadpool_limits(1, "blas") if sampler and not executor.capacity() else nullcontext():
            cores = sampler.plan.chains if sampler else None
            yield from executor.spread("folds", self._fit_quietly, pending, together, cores)

    def _fit_quietly(self, number: int) -> list[Prediction]:
        with progress.journal(quiet=True):  # fifty folds would say the same things fifty times
            return self._predict(number)

    def _problems_of(self, records: Sequence[TraitRecords]) -> list[Problem]:
        """A baseline for scores takes them as measurements."""
        return [(own if self.model.options.ordinal else own.as_measured()).problem(self.terms) for own in records]

    @cached_property
    def _problems(self) -> list[Problem]:
        return self._problems_of([own.records for own in self.traits])

    @cached_property
    def _keys(self) -> list[str]:
        options = self.model.options
        if options.out is None:
            return [""] * len(self.traits)
        known = {name: own.tolist() for name, own in (self._known(self._problems) or {}).items()}
        settings = self.model.sampler, options.max_iterations, options.reliabilities, options.fixed_marker, known
        prints = [fingerprint(own, None, *settings, options.solver) for own in self._problems]
        return [" ".join([own, *prints]) for own in prints]

    def _known(self, problems: Sequence[Problem]) -> dict[str, Floats] | None:
        if (known := self.model.estimation.known) is None:
            return None
        given, names = known.matrices(problems[0].trait), {name for own in problems for name in own.variance_names}
        if PERMANENT in given and PERMANENT not in names:  # nobody in training has two records
            permanent = given.pop(PERMANENT)
            given |= {name: own + permanent for name, own in given.items() if name.partition(":")[0] == RESIDUAL}
        if self.model.added:  # its one term stands in for whichever genetic terms were given
            everywhere = {name for own in self._problems for name in own.variance_names}
            for name in [name for name in given if name not in everywhere]:
                stand_in = self.terms[0].name + "".join(name.partition(":")[1:])
                given[stand_in] = given.get(stand_in, 0) + given.pop(name)
        return given

    def _predict(self, number: int) -> list[Prediction]:
        folds, records = [own.fold(number) for own in self.traits], [own.records for own in self.traits]
        tested = [own.layout.individuals[fold.test] for own, fold in zip(records, folds, strict=True)]
        try:
            if number:
                rows = {
                    own.records.trait: own.rows(fold.training) for own, fold in zip(self.traits, folds, strict=True)
                }
                if estimating := self.model.estimation.known is None:
                    rows = {trait: self.spec.estimable(trait, own) for trait, own in rows.items()}
                records = list(self.spec.each_traits_records(rows, estimating).values())
            problems = self._problems_of(records)
            fits, thresholds = self._fit(problems, folds[0].training, tested, number)
        except InputError as error:
            if not number:
                raise
            raise InputError(
                f"The training records of fold {folds[0].name} in repeat {folds[0].repeat} cannot be fitted. {error}"
            ) from None
        return [
            prediction_of(self.spec, own, problem, found, thresholds, data.rows(fold.test), data.origin)
            for own, problem, found, data, fold in zip(records, problems, fits, self.traits, folds, strict=True)
        ]

    def _fit(
        self, problems: list[Problem], training: Mask, tested: list[Indexes], number: int
    ) -> tuple[list[SubsetFit], Floats | None]:
        """And the thresholds, for scores."""
        if sampler := self.model.sampler:
            return self._sample(problems[0], sampler, tested[0], number)
        assert self._solver
        if not number:
            return self._solver.whole(self._known(problems), tested), None
        reliable = self.model.options.reliabilities
        return self._solver.fold(problems, training, self._known(problems), tested, reliable), None

    def _sample(
        self, problem: Problem, sampler: bayes.Sampler, tested: Indexes, number: int
    ) -> tuple[list[SubsetFit], Floats | None]:
        known, options, chains = as_numbers(self._known([problem])), self.model.options, None
        if self.store.out is not None:
            chains = CheckpointFile(self.store.out, problem, sampler, known, number)
            self.store.adopt(chains.path)
        own = bayes.estimate(problem, sampler, known, chains, fold=number, with_reliabilities=options.reliabilities)
        values = {term.name: term.values(own.effects[term.name])[tested] for term in self.terms}
        sure = {name: of_all[tested] for name, of_all in own.reliabilities.items()}
        return [SubsetFit(values, sure, own.fixed, own.variances, own.diagnostics)], own.thresholds
