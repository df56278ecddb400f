"""Which effects each record holds. Reliabilities depend on this, and not on the records' values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes
from genomerit.model.problem import MATERNAL, Environments, Problem, RandomEffect, within
from genomerit.terms.term import GeneticTerm, GroupTerm

DEVIATIONS = "environment"
"""`additive:environment` is the variance of the additive deviations."""


@dataclass(frozen=True, eq=False)
class RecordLayout:
    individuals: Indexes
    weights: Floats
    design: sparse.csr_array
    groups: dict[str, Indexes]
    dams: Indexes | None = None
    environments: Environments | None = None
    rows: Indexes | None = None

    @classmethod
    def without_records(cls, maternal: bool, environments: tuple[str, ...]) -> Self:
        """Enough to tell a model's genetic effects and their sums."""
        none = np.empty(0, np.intp)
        classes = Environments(environments, none) if environments else None
        return cls(none, np.empty(0), sparse.csr_array((0, 0)), {}, none if maternal else None, classes)

    @property
    def involved(self) -> Indexes:
        """The individuals whose genes are in some record."""
        return np.unique(self.individuals if self.dams is None else np.concatenate([self.individuals, self.dams]))

    def renumbered(self, places: Indexes) -> Self:
        """For another list of individuals, in which the present ones have these places."""
        return replace(
            self, individuals=places[self.individuals], dams=None if self.dams is None else places[self.dams]
        )

    def problem(self, trait: str, terms: Sequence[GeneticTerm], groups: Mapping[str, GroupTerm]) -> Problem:
        """With no observations, and no standard errors wanted."""
        effects = [RandomEffect(term, self.individuals) for term in terms]
        if self.dams is not None:
            inherited = next(term for term in terms if term.heritable)
            effects.append(RandomEffect(inherited, self.dams, MATERNAL, correlated_with=inherited.name))
        if classes := self.environments:
            for code, name in enumerate(classes.names):
                levels = np.where(classes.codes == code, self.individuals, -1)
                effects += [
                    RandomEffect(term, levels, within(term.name, name), within(term.name, DEVIATIONS)) for term in terms
                ]
        effects += [RandomEffect(groups[name], levels) for name, levels in self.groups.items()]
        y, reporting = np.zeros(len(self.weights)), sparse.csr_array((0, self.design.shape[1]))
        return Problem(trait, y, self.weights, self.design, reporting, tuple(effects), self.environments, self.rows)


def unobserved_problems(layouts: Mapping[str, RecordLayout], terms: Sequence[GeneticTerm]) -> dict[str, Problem]:
    """Of a saved model, on terms whose first individuals are the training ones."""
    sizes: dict[str, int] = {}
    for layout in layouts.values():
        for name, levels in layout.groups.items():
            sizes[name] = max(sizes.get(name, 0), int(levels.max()) + 1)
    groups = {name: GroupTerm(name, np.arange(size)) for name, size in sizes.items()}
    return {trait: layout.problem(trait, terms, groups) for trait, layout in layouts.items()}
