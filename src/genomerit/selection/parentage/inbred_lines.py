"""Inbred lines, whose recorded parents are those of the cross that they were selfed or doubled from.

Such a line opposes each parent wherever it fixed the other's allele. What it cannot have is an allele that both lack.
"""

import numpy as np

from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.selection.parentage.evidence import Evidence, limits, telling_counts
from genomerit.selection.parentage.family import Family
from genomerit.selection.parentage.panel import Panel

_STRANGERS_PASSING = 0.02


def from_cross(panel: Panel, evidence: Evidence, lines: Array, first: Array, second: Array) -> tuple[Mask, Mask]:
    """Whether each line's foreign alleles are few enough for errors, and also too few for a false parent."""
    trios = panel.trios(lines, first, second)
    # What one parent did not give, a false second parent lacks about a quarter of the time or more.
    owed = np.maximum(*(panel.pairs(lines, own)["conflicts"].to_numpy() for own in (first, second)))
    fits = trios["foreign"].to_numpy() <= limits(evidence.error_rate * trios["shared"].to_numpy())
    return fits, fits & (trios["foreign"].to_numpy() <= telling_counts(owed / 4, _STRANGERS_PASSING))


def other_cross(
    family: Family, panel: Panel, evidence: Evidence, line: int, parents: Indexes
) -> tuple[int, int] | None:
    """The role and the parent, if just one individual can take one recorded parent's place."""
    others = np.arange(family.genotyped)
    lines, found = np.full(len(others), line), []
    usable = (family.samples[others] == others) & (others != family.samples[line])
    usable &= ~(family.longest_gaps(lines, others) <= 0) & (family.recorded[others] != line).all(axis=1)
    for role in range(2):
        kept = np.full(len(others), parents[1 - role])
        trios = panel.sample.trios(lines, kept, others)
        near = np.flatnonzero(usable & (trios["foreign"] <= limits(evidence.error_rate * panel.sample.calls.columns)))
        found += [(role, int(own)) for own in near[from_cross(panel, evidence, lines[near], kept[near], near)[1]]]
    # Any hybrid of the true parent holds its alleles too.
    found = [own for own in found if family.fixed[own[1]]] or found
    return found[0] if len(found) == 1 else None
