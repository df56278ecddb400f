"""Reliabilities: var(û) / var(u) for each individual, where u is one effect or a sum of them.

This is equation 21 of Prakapenka et al. (2020), and equals 1 − PEV / var(u).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from genomerit.compute.arrays import Floats, Indexes, ratio
from genomerit.model.problem import BREEDING_VALUE, Problem
from genomerit.reml.backend import Backend
from genomerit.reml.dense import environments


@dataclass(frozen=True, eq=False)
class Reliabilities:
    by_trait: list[dict[str, Floats]]
    """For each of the trait's sums."""
    errors: Floats
    priors: Floats
    """(individuals, traits, traits): the covariances of the breeding values' errors, and of the breeding values."""


def reliabilities(problems: Sequence[Problem], backend: Backend, individuals: Indexes) -> Reliabilities:
    """At the backend's variances."""
    structures, slots, sums = backend.system.genetic, backend.system.genetic_slots, [own.sums for own in problems]
    terms = {own.term.name: own.term for problem in problems for own in problem.genetic_effects}
    diagonals = np.column_stack([terms[own.term.name].diagonal()[individuals] for own in structures])
    explained = _explained(problems, backend, individuals)
    owners = np.repeat(np.eye(len(structures)), [len(own.slots) for own in structures], axis=1)
    covariance = linalg.block_diag(*(own.covariance(backend.variances) for own in structures))

    def covariances(wanted: list[tuple[int, str]]) -> tuple[Floats, Floats]:
        """Of the predictions of some traits' sums, and of the sums themselves."""
        weights = np.array(
            [
                [own.unit * (own.trait == trait and own.name in sums[trait][name]) for own in slots]
                for trait, name in wanted
            ]
        )
        priors = (weights * owners[:, None]) @ covariance @ weights.T
        used = np.flatnonzero(weights.any(axis=0))  # a few, of perhaps hundreds of environments
        predicted = weights[:, used] @ explained(used) @ weights[:, used].T
        return predicted, np.einsum("is,sjk->ijk", diagonals, priors)

    def of(trait: int, name: str) -> Floats:
        predicted, variance = (own[:, 0, 0] for own in covariances([(trait, name)]))
        return ratio(predicted, np.where(variance > 1e-12 * variance.max(initial=0), variance, 0)).clip(0, 1)

    predicted, priors = covariances([(trait, BREEDING_VALUE) for trait in range(len(problems))])
    by_trait = [{name: of(trait, name) for name in own} for trait, own in enumerate(sums)]
    return Reliabilities(by_trait, priors - predicted, priors)


def _explained(problems: Sequence[Problem], backend: Backend, individuals: Indexes) -> Callable[[Indexes], Floats]:
    """Gives what `Backend.explained` does, for some of the slots."""
    if environments.pays(problems, backend, len(individuals)):
        return environments.ByEnvironment(problems[0], backend, individuals).explained
    whole = backend.explained(individuals)
    return lambda used: whole[:, used[:, None], used]
