"""The REML estimator's recipe on the iterative backend, and what the user is told about its errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from scipy import sparse

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.errors import some
from genomerit.model.problem import Problem
from genomerit.reml import estimator as reml
from genomerit.reml.diagnosis import labels
from genomerit.reml.iterative.backend import IterativeBackend
from genomerit.reml.iterative.products import WIDTH
from genomerit.reml.iterative.room import Room
from genomerit.terms.kernel import MatrixTerm
from genomerit.terms.single_step import SingleStepTerm

MOST_EFFECTS = 12
"""On one term, over all traits and environments. The reliabilities' time grows with the square of their number."""

_NOTABLE_ERROR = 0.01  # of the largest variance


def obstacle(problems: Sequence[Problem]) -> str | None:
    """Why this solver cannot take a model, if it cannot."""
    effects = [own for problem in problems for own in problem.genetic_effects]
    if names := [*dict.fromkeys(own.term.name for own in effects if isinstance(own.term, MatrixTerm))]:
        return f"the term {some(names)} exists only as a dense matrix"
    if any(isinstance(own.term, SingleStepTerm) for own in effects):
        return "single-step needs a dense matrix of the genotyped individuals"
    if (count := max(sum(own.term is other.term for other in effects) for own in effects)) > MOST_EFFECTS:
        return f"traits and environments put {count} effects on one term, and its limit is {MOST_EFFECTS}"
    return None


def solve(
    problems: Sequence[Problem], known: reml.Known | None, max_iterations: int | None, seed: int, room: Room
) -> reml.Solution:
    """The solution's diagnostics stay current as its backend is asked for errors and reliabilities."""
    backend = ReportingBackend(problems, seed, room)
    with backend.working():
        if known is None:
            solution = reml.solution_at(problems, backend, backend.maximise(max_iterations or reml.MAX_ITERATIONS))
        else:
            solution = reml.solve(problems, backend, known, None)
        solution.diagnostics.update(solver="iterative", monte_carlo=_monte_carlo(problems, backend))
        backend.diagnostics = solution.diagnostics
    return solution


def _monte_carlo(problems: Sequence[Problem], backend: "ReportingBackend") -> dict[str, Any]:
    """SDs over sets of probes."""
    found: dict[str, Any] = {"log_likelihood": backend.log_likelihood_error}
    if (noise := backend.monte_carlo) is None:
        return found
    names, spreads = labels(problems, backend.system).tolist(), noise.errors * backend.system.variance_units
    found |= {"probes": noise.probes, "variances": dict(zip(names, spreads.tolist(), strict=True))}
    if noise.probes:
        each = ", ".join(f"{name} {own:.2g}" for name, own in found["variances"].items())
        progress.say(f"{backend.subject}: Monte Carlo error of the variances (SD, {noise.probes} probes): {each}.")
    if (share := noise.errors.max() / backend.variances.max()) > _NOTABLE_ERROR:
        progress.warn(
            f"{backend.subject}: the Monte Carlo error of the variances is {share:.1%} of the largest, because the "
            "records hardly tell the terms apart. Their standard errors are larger still."
        )
    return found


class ReportingBackend(IterativeBackend):
    """Shows its progress, and tells the user of its errors and of any solve that fell short."""

    def __init__(self, problems: Sequence[Problem], seed: int, room: Room) -> None:
        super().__init__(problems, seed, room)
        self.subject, self._warned = ", ".join(own.trait for own in problems), False
        self.diagnostics: dict[str, Any] = {"monte_carlo": {}}

    @contextmanager
    def working(self) -> Iterator[None]:
        # Between short passes, BLAS's idle threads would spin in the way of those that do the products.
        threads = dense.threads_for(len(self.system.y) // WIDTH)
        with threads, progress.bar("Passes over the genotypes") as self.effort.advance:
            yield
        self.diagnostics["passes"] = self.effort.passes
        if not (self.effort.converged or self._warned):
            self.diagnostics["converged"], self._warned = False, True
            progress.warn(
                f"{self.subject}: the iterative solver had not converged after {self.effort.passes:,} passes over the "
                "genotypes, so its results are unreliable. The residual variance may be near zero, or the weights "
                "extreme. Use --solver dense."
            )

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        with self.working():
            return super().fixed_variances(combinations)

    def explained(self, individuals: Indexes) -> Floats:
        with self.working():
            found = super().explained(individuals)
        self.diagnostics["monte_carlo"]["reliabilities"] = error = self.reliability_error
        if error:
            progress.say(f"{self.subject}: reliabilities are approximate, with an error of about {error:.1g}.")
        return found
