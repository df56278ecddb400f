"""Which models the equations suit, what they cost, and whether they are factored or iterated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats
from genomerit.compute.linear.sparse_factor import Analysis
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.errors import some
from genomerit.model.estimate import Estimate
from genomerit.model.problem import MATERNAL, Problem
from genomerit.reml import estimator
from genomerit.reml.backend import Backend
from genomerit.reml.equations.direct import DirectBackend, analyse, probe_bytes
from genomerit.reml.equations.gradients import GradientBackend
from genomerit.reml.equations.model import Equations
from genomerit.reml.reliability import Reliabilities, reliabilities
from genomerit.reml.standardise import standardised
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.term import GroupTerm

MOST_EXACT_OPERATIONS = 4e12
"""With known variances, larger equations are iterated on. This is a dense tail of about 15,000."""
MOST_EXACT_UNKNOWNS = 300_000
"""The same, if no reliabilities are wanted. Approximate ones are worst with few sires, where the factor is cheap."""

_OPERATIONS_A_SECOND, _ENTRIES_A_SECOND = 3e10, 2e8
_USUAL_ITERATIONS, _USUAL_STEPS, _PASSES_A_MOVE = 8, 400, 40


def suits(*problems: Problem) -> bool:
    """Whether the model has one genetic term, and that has a sparse inverse."""
    terms = {id(own.term): own.term for problem in problems for own in problem.effects}.values()
    genetic = [term for term in terms if not isinstance(term, GroupTerm)]
    return len(genetic) == 1 and isinstance(genetic[0], PedigreeTerm) and genetic[0].invertible


@dataclass(frozen=True, eq=False)
class EquationSolver:
    """One model, of one trait or several, which `suits` the equations."""

    problems: Sequence[Problem]
    estimating: bool
    """Whether variances are to be estimated, which takes the factor."""
    wanted_exact: bool | None = None
    """None leaves the choice between factoring and iterating to the size of the equations."""
    with_reliabilities: bool = True

    @property
    def _term(self) -> PedigreeTerm:
        term = self.problems[0].genetic_terms[0]
        assert isinstance(term, PedigreeTerm)
        return term

    @cached_property
    def _without_genotypes(self) -> list[Problem]:
        """H's diagonal costs the genotyped animals times the pedigree. Where it only sets a scale, A's stands in."""
        term, plain = self._term, PedigreeTerm(self._term.name, self._term.pedigree, self._term.positions)
        return [
            replace(own, effects=tuple(replace(one, term=plain) if one.term is term else one for one in own.effects))
            for own in self.problems
        ]

    @cached_property
    def equations(self) -> Equations:
        system = standardised(self._without_genotypes, sparse_design=True)
        random = tuple(replace(own, term=self._term) if own in system.genetic else own for own in system.random)
        return Equations(replace(system, random=random))

    @cached_property
    def _analysis(self) -> Analysis:
        return analyse(self.equations)

    @cached_property
    def exact(self) -> bool:
        if self.estimating or self.wanted_exact is not None:
            return self.estimating or bool(self.wanted_exact)
        return (
            (self.with_reliabilities or self.equations.starts[-1] <= MOST_EXACT_UNKNOWNS)
            and self._analysis.operations <= MOST_EXACT_OPERATIONS
            and self._memory(exact=True) <= spare_memory()
        )

    @property
    def _genotyped(self) -> int:
        return self._term.genotyped if isinstance(self._term, SingleStepTerm) else 0

    @cached_property
    def _entries(self) -> int:
        """About as many as W and the sparse prior have."""
        system = self.equations.system
        loadings = sum(len(own.slots[a].levels) for own in system.random for a, _, _ in own.pairs)
        return int(sum(own.design.nnz for own in self.problems) + loadings + 7 * self.equations.starts[-1])

    def _memory(self, exact: bool) -> int:
        system, square = self.equations.system, 8 * self._genotyped**2
        slots, vectors = len(system.genetic_slots), 32 * len(system.parameters) * len(system.y)
        common = 4 * square + vectors + 80 * self._entries * len(self.problems)
        if exact:
            return common + self._analysis.memory + self.estimating * probe_bytes(self.equations, self._analysis)
        width = slots + 3 * sum(own.name == MATERNAL for own in system.genetic_slots)  # with a dam's gifts
        return common + self.with_reliabilities * (
            slots**2 * square + (120 * slots**2 + 80 * width**2) * self._term.size
        )

    def memory_needed(self) -> int:
        """Bytes, beyond the problems themselves."""
        return self._memory(self.exact)

    def seconds_needed(self) -> float:
        """A rough figure for one core, good for choosing among solvers."""
        operations, entries = 3.0 * self._genotyped**3, 0.0
        if self.exact:
            moves = _USUAL_ITERATIONS if self.estimating else 1
            operations += moves * self._analysis.operations + float(self._genotyped) ** 3
            entries += _PASSES_A_MOVE * moves * self._entries
        else:
            operations += float(self._genotyped * len(self.equations.genotyped)) ** 3
            entries += _USUAL_STEPS * (self._entries + len(self.equations.genotyped) * self._genotyped**2 / 8)
        return operations / _OPERATIONS_A_SECOND + entries / _ENTRIES_A_SECOND

    def _backend(self) -> Backend:
        work = f"Solving {self.equations.starts[-1]:,} mixed-model equations"
        remedy = "Fit fewer genotyped individuals or traits, or add --no-reliabilities."
        if self.estimating:
            remedy = "Estimate the variances on part of the records and their pedigree, and give them with --variances."
        require_memory(self.memory_needed(), work, remedy)
        if self.exact:
            return DirectBackend(self.equations, self._analysis)
        if self.with_reliabilities:
            self._say_approximate()
        return GradientBackend(self.equations)

    def solve(
        self, known: estimator.Known | None, max_iterations: int | None, near: Floats | None = None
    ) -> estimator.Solution:
        """Reliabilities must be asked with the solution's own problems."""
        backend = self._backend()
        if self.with_reliabilities and self.exact:
            self._term.diagonal()  # H's may take a factor, for which there is room only before the equations' own
        solution = estimator.solve(self._seen, backend, known, max_iterations, near)
        solution.diagnostics.update(solver="equations", unknowns=int(self.equations.starts[-1]))
        if isinstance(backend, GradientBackend):
            solution.diagnostics.update(solver="conjugate gradients", steps=backend.steps, log_likelihood=None)
            if self.with_reliabilities:
                solution.diagnostics.update(reliabilities="approximate")
        return solution

    def estimate(self, known: estimator.Known | None, max_iterations: int | None) -> list[Estimate]:
        with progress.stage("variances"):
            solution = self.solve(known, max_iterations)
        return estimator.estimates_of(solution, self.with_reliabilities)

    def candidate_reliabilities(self, known: estimator.Known, first: int) -> Reliabilities:
        """Of the individuals from `first` on."""
        solution = self.solve(known, None)
        return reliabilities(solution.problems, solution.backend, np.arange(first, self._term.size))

    @property
    def _seen(self) -> Sequence[Problem]:
        """The problems whose K's diagonal the backend's `explained` is a share of."""
        return self.problems if self.exact else self._without_genotypes

    def _say_approximate(self) -> None:
        progress.warn(
            f"{some([own.trait for own in self.problems])}: the equations are solved by conjugate gradients, so "
            "reliabilities are approximate. They run high where a fixed level holds the offspring of few sires. "
            "For exact ones, give --solver sparse."
        )
