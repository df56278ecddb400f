"""A near inverse of the random effects' equations, for conjugate gradients.

A pedigree's animals are eliminated from the youngest up, and the entries that this makes between mates are dropped.
Only Mendelian variances are used, never their inverses, so inbred lines take no more steps than other animals.
"""

import numpy as np

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.reml.equations.model import Equations


@kernel
def _factor(sires: Indexes, dams: Indexes, mendelian: Floats, information: Floats, follows: Floats) -> None:
    """`follows` gets each animal's regression on its parents' mean, given its own and its descendants' records."""
    for own in range(len(sires) - 1, -1, -1):
        follows[own] = 1 / (1 + information[own] * mendelian[own])
        passed = information[own] * follows[own] * (0.5 if sires[own] == dams[own] else 0.25)
        for parent in (sires[own], dams[own]):
            if parent >= 0:
                information[parent] += passed


@kernel
def _solve(sires: Indexes, dams: Indexes, mendelian: Floats, follows: Floats, values: Floats) -> None:
    """`values` has a last place, for unknown parents."""
    for own in range(len(sires) - 1, -1, -1):
        values[own] *= follows[own]
        values[sires[own]] += 0.5 * values[own]
        values[dams[own]] += 0.5 * values[own]
    values[-1] = 0
    for own in range(len(sires)):
        values[own] = mendelian[own] * values[own] + 0.5 * follows[own] * (values[sires[own]] + values[dams[own]])


class Preconditioner:
    def __init__(self, equations: Equations, information: Floats) -> None:
        """`information` is the diagonal of the equations without their prior."""
        term = equations.term
        self._scales, information = 1 / (1 + information), information.copy()
        for own, run in equations.genotyped:
            information[run] += own.corner.matrix.diagonal().clip(0)
        self._links = term.pedigree.sires, term.pedigree.dams, term.pedigree.mendelian_variances
        self._unknowns = equations.unknowns(equations.structure, np.argsort(term.positions))
        self._follows = np.empty(self._unknowns.shape)
        for unknowns, follows in zip(self._unknowns, self._follows, strict=True):
            _factor(*self._links, information[unknowns], follows)

    def __call__(self, vector: Floats) -> Floats:
        solved = vector * self._scales
        for unknowns, follows in zip(self._unknowns, self._follows, strict=True):
            _solve(*self._links, follows, values := np.append(vector[unknowns], 0))
            solved[unknowns] = values[:-1]
        return solved
