"""GBLUP's solvers behind one face, each with a rough price for some models on the same terms.

Times are for one core of a recent processor, whatever the machine, so that a choice between solvers repeats.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Floats
from genomerit.compute.device.base import Device
from genomerit.compute.device.covariance import OnDevice, bytes_needed
from genomerit.compute.resources import spare_memory
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.reml import backend
from genomerit.reml import estimator as reml
from genomerit.reml.dense import routes
from genomerit.reml.dense.cholesky import CholeskyBackend
from genomerit.reml.dense.folds import DenseFolds
from genomerit.reml.equations import solver as equations
from genomerit.reml.folds import FoldSolver
from genomerit.reml.iterative import estimator as iterative
from genomerit.reml.iterative.room import Room
from genomerit.reml.markers import backend as markers
from genomerit.reml.markers.folds import MarkerFolds
from genomerit.reml.markers.random_design import is_counted, width_of
from genomerit.reml.reliability import Reliabilities
from genomerit.reml.standardise import shape_of

Model = Sequence[Problem]
"""The traits that are fitted together."""
Given = Sequence[reml.Known | None]

_GRAM_RATE, _FACTOR_RATE, _PASS_RATE = 1e11, 4e10, 3e9  # multiply-adds, and entries of W, a second
_LOOKUP_RATE = 3e10  # multiply-adds a second between features and float64 vectors; twice that in float32
_FACTORISATIONS, _FOLD_FACTORISATIONS, _PASSES = 9, 5, 250
_HELD_OUT = 0.2  # of the records, in a usual fold
_PARTNERS = 16  # effects that one environment's deviation is added to, at most
_RELIABILITY_COLUMNS = 8192  # that are in flight at once, temporaries included


@dataclass(frozen=True, eq=False)
class Job:
    models: Sequence[Model]
    estimating: bool
    reliabilities: bool = True
    max_iterations: int | None = None
    folds: int = 0
    """How often each model is fitted again, to most of its records."""
    keeps_matrices: bool = False
    """Whether the user wants the dense matrices stored or reused."""

    @property
    def problems(self) -> list[Problem]:
        return [own for model in self.models for own in model]


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    name: ClassVar[str]
    builds_matrices: ClassVar[bool] = True
    """Whether it uses the genomic relationship matrices, which can then be stored and reused."""

    job: Job
    seed: int

    @property
    def obstacle(self) -> str | None:
        """Why it cannot take the job, if it cannot."""
        return None

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def memory(self) -> int:
        """Bytes, beyond the genotypes and records."""

    @property
    @abstractmethod
    def seconds(self) -> float: ...

    @abstractmethod
    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        """One of the job's models, or one like it. A solver may start from the variances that are `near`."""

    def for_folds(self) -> FoldSolver:
        """Of a job with one model."""
        job = self.job
        return self._fold_solver(job.models[0], job.folds, job.max_iterations, self.solve)

    @property
    def _fold_solver(self) -> type[FoldSolver]:
        return FoldSolver

    @abstractmethod
    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        """Of the individuals from `first` on."""

    def estimates(self, given: Given) -> list[Estimate]:
        """For each trait of each of the job's models."""
        found = self._each(lambda k: self._estimates(self.job.models[k], given[k]))
        return [own for of_model in found for own in of_model]

    def _each(self, fit: Callable[[int], list[Estimate]]) -> list[list[Estimate]]:
        return executor.share_out("variances", fit, range(len(self.job.models)))

    def _estimates(self, model: Model, known: reml.Known | None) -> list[Estimate]:
        with progress.stage("variances"):
            solution = self.solve(model, known)
        return reml.estimates_of(solution, self.job.reliabilities)


def as_numbers(known: reml.Known | None) -> dict[str, float] | None:
    """One trait's variances."""
    return None if known is None else {name: float(own[0, 0]) for name, own in known.items()}


def _rows(model: Model) -> int:
    """Of V, supposing that repeated records are condensed."""
    return sum(min(len(own.y), max(effect.term.size for effect in own.effects)) for own in model)


class Dense(Solver):
    name = "dense"
    description = "the dense solver, which is exact"

    @cached_property
    def memory(self) -> int:
        def of(model: Model) -> int:
            """Reliabilities come from each individual's covariances between its genetic effects."""
            effects = sum(len(own.genetic_effects) for own in model) * self.job.reliabilities
            pairs = effects * (min(effects, _PARTNERS) if model[0].environments else effects)
            return routes.memory_needed(*model) + 8 * model[0].genetic_terms[0].size * pairs

        return routes.matrix_bytes(self.job.problems, self.job.reliabilities) + max(map(of, self.job.models))

    @cached_property
    def seconds(self) -> float:
        job, sizes = self.job, routes.matrix_sizes(self.job.problems)
        terms = [term for term in job.problems[0].genomic_terms if term.matrix is None]
        grams = sum(sizes[term] * (term.size - sizes[term] / 2) * term.features.shape[1] for term in terms)
        work = routes.work_needed(job.models, job.estimating, job.folds, job.reliabilities)
        return grams / _GRAM_RATE + work / _FACTOR_RATE

    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        direct = routes.direct(model, from_afar=known is None and near is None)
        return reml.solve(model, direct, known, self.job.max_iterations, near)

    @property
    def _fold_solver(self) -> type[FoldSolver]:
        return DenseFolds if DenseFolds.suits(self.job.models[0]) else FoldSolver

    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        if len(model) == 1 and not self._routes:
            problems = self.job.problems
            self._routes.update(
                zip(problems, routes.direct_for_each(problems, [False] * len(problems), first), strict=True)
            )
        return reml.candidate_reliabilities(model, known, first, self._routes.get(model[0]))

    @cached_property
    def _routes(self) -> dict[Problem, backend.Solver | None]:
        """For the candidates of single traits, which may share a decomposition."""
        return {}

    def estimates(self, given: Given) -> list[Estimate]:
        job = self.job
        if len(job.models[0]) > 1:
            return super().estimates(given)
        problems = [own for (own,) in job.models]
        return reml.estimate_each(problems, list(map(as_numbers, given)), job.max_iterations, job.reliabilities)


@dataclass(frozen=True, eq=False)
class DenseOnDevice(Solver):
    """Each trait and fold is factored in float64, without the processor's shortcuts."""

    name = "dense"
    description = "the dense solver on the GPU, which is untested on real hardware"

    device: Device

    @cached_property
    def memory(self) -> int:
        return Dense(self.job, self.seed).memory

    @property
    def device_memory(self) -> int:
        def of(model: Model) -> int:
            columns = _RELIABILITY_COLUMNS + 2 * sum(int(own.design.shape[1]) for own in model)
            return bytes_needed(
                self.device, shape_of(model, "dense").rows, routes.matrix_sizes(model).values(), columns
            )

        return max(map(of, self.job.models))

    @property
    def seconds(self) -> float:
        return Dense(self.job, self.seed).seconds

    def _backend(self, model: Model) -> CholeskyBackend:
        return CholeskyBackend.of(model, False, partial(OnDevice, self.device))

    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        return reml.solve(model, self._backend(model), known, self.job.max_iterations, near)

    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        return reml.candidate_reliabilities(model, known, first, self._backend)


class Markers(Solver):
    name = "markers"
    description = "the markers' mixed-model equations, which are exact"
    builds_matrices = False

    @property
    def obstacle(self) -> str | None:
        return next(filter(None, map(markers.obstacle, self.job.models)), None)

    @cached_property
    def memory(self) -> int:
        return max(map(markers.memory_needed, self.job.problems))

    @cached_property
    def seconds(self) -> float:
        job = self.job

        def of(problem: Problem) -> float:
            size, records = markers.equations(problem), len(problem.y)
            counted = sum(width_of(own.term) ** 2 for own in problem.effects if is_counted(own.term, problem.weights))
            products = records * (counted / _GRAM_RATE + (size**2 - counted) / _LOOKUP_RATE) / 2
            absorbing, factor = int(problem.design.shape[1]) * size**2 / 2 / _FACTOR_RATE, size**3 / 6 / _FACTOR_RATE
            step = factor + _PASSES / _FACTORISATIONS * records * size / _LOOKUP_RATE
            reliability = job.reliabilities * size**2 / 4 / _LOOKUP_RATE
            whole = products + absorbing + (_FACTORISATIONS * step if job.estimating else 2 * factor)
            fold = absorbing + (_FOLD_FACTORISATIONS * step if job.estimating else 2 * factor)
            fold += _HELD_OUT * (products + records * reliability)
            return whole + job.folds * fold + problem.genetic_terms[0].size * reliability

        return sum(map(of, job.problems))

    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        return reml.solve(model, markers.MarkerBackend(model), known, self.job.max_iterations, near)

    @property
    def _fold_solver(self) -> type[FoldSolver]:
        return MarkerFolds

    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        return reml.candidate_reliabilities(model, known, first, markers.MarkerBackend)


class Iterative(Solver):
    name = "iterative"
    builds_matrices = False
    description = "the iterative solver, which holds no n × n matrix and approximates reliabilities"

    @property
    def obstacle(self) -> str | None:
        return next(filter(None, map(iterative.obstacle, self.job.models)), None)

    @cached_property
    def _room(self) -> Room:
        return min((Room.within(own, spare_memory()) for own in self.job.models), key=lambda room: room.capacity)

    @property
    def memory(self) -> int:
        return max(map(self._room.memory_needed, self.job.models))

    @property
    def seconds(self) -> float:
        def of_a_pass(model: Model) -> float:
            terms = model[0].genomic_terms
            uses = sum(len(own.genetic_effects) for own in model) / len(model[0].genetic_terms)
            entries = sum(term.size * term.features.shape[1] for term in terms)
            return len(model) * uses * (entries + 5 * self._room.capacity * _rows(model)) / _PASS_RATE

        return (1 + self.job.folds) * _PASSES * sum(map(of_a_pass, self.job.models))

    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        return iterative.solve(model, known, self.job.max_iterations, self.seed, self._room)

    def _each(self, fit: Callable[[int], list[Estimate]]) -> list[list[Estimate]]:
        """In turn and here: the workers share each product, so none need hold all the genotypes."""
        return list(map(fit, range(len(self.job.models))))

    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        def reporting(problems: Model) -> iterative.ReportingBackend:
            return iterative.ReportingBackend(problems, self.seed, self._room)

        return reml.candidate_reliabilities(model, known, first, reporting)


@dataclass(frozen=True, eq=False)
class Sparse(Solver):
    name = "sparse"

    exact: bool | None = None
    """None leaves the choice between a factor and conjugate gradients to the size of the equations."""

    @property
    def obstacle(self) -> str | None:
        if not all(equations.suits(*own) for own in self.job.models):
            return "it takes one pedigree or single-step term, with a sparse inverse, and no other genetic term"
        return None

    @cached_property
    def _planned(self) -> dict[Problem, equations.EquationSolver]:
        """Pricing analyses the equations, and solving uses that."""
        return {own[0]: self._new(own) for own in self.job.models}

    def _new(self, model: Model) -> equations.EquationSolver:
        return equations.EquationSolver(model, self.job.estimating, self.exact, self.job.reliabilities)

    def _for(self, model: Model) -> equations.EquationSolver:
        """Each analysis is let go once it is used."""
        return self._planned.pop(model[0], None) or self._new(model)

    @property
    def description(self) -> str:
        exact = all(own.exact for own in self._planned.values())
        return f"the sparse mixed-model equations, {'which are exact' if exact else 'by conjugate gradients'}"

    @cached_property
    def memory(self) -> int:
        return max(own.memory_needed() for own in self._planned.values())

    @cached_property
    def seconds(self) -> float:
        return (1 + self.job.folds) * sum(own.seconds_needed() for own in self._planned.values())

    def solve(self, model: Model, known: reml.Known | None, near: Floats | None = None) -> reml.Solution:
        return self._for(model).solve(known, self.job.max_iterations, near)

    def _estimates(self, model: Model, known: reml.Known | None) -> list[Estimate]:
        return self._for(model).estimate(known, self.job.max_iterations)

    def candidate_reliabilities(self, model: Model, known: reml.Known, first: int) -> Reliabilities:
        return self._for(model).candidate_reliabilities(known, first)
