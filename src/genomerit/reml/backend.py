"""What the estimator asks of a solver. P = V⁻¹ − V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹ throughout, in the units of the system.

Solutions need nothing more than Py: û = (C ⊗ K)ZᵀPy, and Xb = y − VPy.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes
from genomerit.model.problem import Problem
from genomerit.reml.system import System


class Backend(Protocol):
    """Holds V at one set of variances at a time."""

    @property
    def system(self) -> System: ...

    @property
    def variances(self) -> Floats:
        """The θ that the backend was last moved to."""

    @property
    def large(self) -> bool:
        """Whether exact traces cost enough to start with probed ones, and rounding is that of float32."""

    @property
    def iterative(self) -> bool:
        """Whether `project` measures and mends its own error, so that a further refinement would be wasted."""

    @property
    def tolerance(self) -> float:
        """How near the optimum, in standard errors, more digits stop being worth their cost."""

    def move_to(self, variances: Floats) -> float | None:
        """log|V| + log|XᵀV⁻¹X| at these variances, or None if V is not positive definite there.

        X is as `system.fixed` holds it. A backend without an exact value gives NaN, and the score then judges steps.
        """

    def project(self, vectors: Floats) -> Floats:
        """P @ vectors."""

    def traces(self) -> Floats:
        """tr(PVₖ) for each parameter. Unless it is `intact` after this, it must be moved before any further use.

        Estimates will do, if their probes stay the same from one call to the next.
        """

    @property
    def intact(self) -> bool:
        """Whether the last traces left the factorisation in place. A short last step then needs no new one."""

    def sharpen(self) -> bool:
        """Use higher precision from the next move on. False if there is none higher."""

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        """diag(L(XᵀV⁻¹X)⁻¹Lᵀ), where L's columns are those of the problems' designs. NaN where it is not known."""

    def explained(self, individuals: Indexes) -> Floats:
        """(individuals, slots, slots): cov(ûₐ, û_b) over `system.genetic_slots`, which is C Kᵢᵢ less the errors'."""


Solver = Callable[[Sequence[Problem]], Backend]
"""Standardises the problems of one model in the way that its backend needs."""
