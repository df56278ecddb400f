"""Restates a maternal model's records for approximate reliabilities, with each dam's effects among her offspring's."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.model.problem import MATERNAL
from genomerit.reml.equations.model import Equations, Weights
from genomerit.reml.structure import Slot, Structure


def by_offspring(equations: Equations, weights: Weights) -> tuple[Weights, Floats]:
    """The design with further columns, one for each gift and level, and `Nursing.gifts`.

    A record whose dam is not the pedigree's stays as it was.
    """
    system, term, genetic = equations.system, equations.term, equations.structure
    slots, rows = system.random[genetic].slots, len(system.y)
    if not (maternal := [a for a, slot in enumerate(slots) if slot.name == MATERNAL]):
        return weights, np.empty((0, len(slots)))
    animals = _levels([slot for slot in slots if slot.name == term.name], rows)
    dams = _levels([slots[a] for a in maternal], rows)
    nursed = (dams >= 0) & (term.pedigree.dams[term.positions[animals]] == term.positions[dams])
    moved = {genetic: maternal} | {
        k: list(range(len(own.slots)))
        for k, own in enumerate(system.random)
        if k != genetic and _names_the_dams(own, dams, nursed)
    }
    roots, columns = [own.copy() for own in weights.roots], []
    for k, chosen in moved.items():
        roots[k][chosen] = 0
        for slot in (system.random[k].slots[a] for a in chosen):
            places = np.arange(rows)[slot.rows]
            entries = slot.loadings * nursed[places], (places, animals[places])
            columns.append(sparse.csr_array(entries, shape=(rows, term.size)))
    own, others = (sparse.diags_array(chosen.astype(np.float64)) for chosen in (nursed, ~nursed))
    design = sparse.hstack([own @ equations.design(roots) + others @ weights.design, *columns], format="csr")
    gifts = linalg.block_diag(*(weights.roots[k][chosen] for k, chosen in moved.items()))
    return replace(weights, design=sparse.csr_array(design)), gifts


def _levels(slots: list[Slot], rows: int) -> Indexes:
    """Of each row, or −1."""
    levels = np.full(rows, -1)
    for slot in slots:
        levels[slot.rows] = np.where(slot.loadings, slot.levels, levels[slot.rows])
    return levels


def _names_the_dams(structure: Structure, dams: Indexes, chosen: Mask) -> bool:
    levels, dams = _levels(list(structure.slots), len(dams))[chosen], dams[chosen]
    return len(np.unique(dams)) == len(np.unique(levels)) == len(np.unique(dams * structure.term.size + levels))
