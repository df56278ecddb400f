"""What the progeny of each pair of parents are expected to be like: their dominance deviation and their variance.

Crossovers follow Haldane's map, so two loci d Morgans apart are inherited together with correlation ρ = exp(−2d).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.data.genotypes import Genotypes

OFFSPRING, DOUBLED_HAPLOIDS, INBRED_LINES = "f1", "dh", "ril"

_LINE_CORRELATIONS = {DOUBLED_HAPLOIDS: np.array([0.0, 1.0]), INBRED_LINES: np.append(0, 0.5 ** np.arange(1, 25))}
"""Between loci in lines made from one F1, as a polynomial in ρ. Selfing gives ρ / (2 − ρ) = Σ (ρ/2)ᵏ."""
_ONE_MEIOSIS = _LINE_CORRELATIONS[DOUBLED_HAPLOIDS]


@dataclass(frozen=True, eq=False)
class Strands:
    """One chromosome of the parents, as (loci, parents) values in trait units, in map order."""

    morgans: Floats
    means: Floats
    """Of the parent's two copies."""
    differences: Floats
    """The first copy less the second, or 0 where the phase is unknown."""
    unphased: Floats
    """For each parent, the sum of the squared differences whose sign is unknown."""


@kernel
def _add_running_sums(values: Floats, decays: Floats, weight: float, running: Floats, out: Floats) -> None:
    for locus in range(len(values)):
        for parent in range(values.shape[1]):
            running[parent] = running[parent] * decays[locus] + values[locus, parent]
            out[locus, parent] += weight * running[parent]


def _half_product(values: Floats, morgans: Floats, polynomial: Floats) -> Floats:
    """L @ values, where L + Lᵀ holds the polynomial of ρ for each two loci. The time is linear in the loci."""
    out, gaps = -polynomial.sum() / 2 * values, np.diff(morgans, prepend=morgans[0])
    for power in np.flatnonzero(polynomial):
        _add_running_sums(values, np.exp(-2 * power * gaps), polynomial[power], np.zeros(values.shape[1]), out)
    return np.asarray(out)


def _own_variances(strands: Strands, polynomial: Floats) -> Floats:
    """¼ Σ f(ρ) δ δ over pairs of loci. An unknown phase is as likely either way, and so adds no covariance."""
    linked = 2 * np.sum(strands.differences * _half_product(strands.differences, strands.morgans, polynomial), axis=0)
    return np.asarray((linked + polynomial.sum() * strands.unphased) / 4)


def progeny_variances(chromosomes: Iterable[Strands], sires: Indexes, dams: Indexes, kind: str) -> Floats:
    """(sires, dams) variances of breeding values within a cross. The two give places among the strands' parents.

    Offspring have the variances of their two gametes. With Δ the difference between the parents' means and f the
    correlation between loci in a line, lines have Σ f ΔΔ from the F1's meioses and ¼ Σ ρ(1 + f) δδ from each parent's.
    """
    own, shared = np.zeros(max(sires.max(), dams.max()) + 1), np.zeros((len(sires), len(dams)))
    for strands in chromosomes:
        if kind == OFFSPRING:
            own += _own_variances(strands, _ONE_MEIOSIS)
            continue
        line, means = _LINE_CORRELATIONS[kind], strands.means
        halves = _half_product(means, strands.morgans, line)
        own += _own_variances(strands, np.concatenate([[0, 1], line[1:]])) + 2 * np.sum(means * halves, axis=0)
        shared += means[:, sires].T @ halves[:, dams] + halves[:, sires].T @ means[:, dams]
    return np.asarray(np.maximum(own[sires, None] + own[dams] - 2 * shared, 0))


def dominance_means(sires: Genotypes, dams: Genotypes, frequencies: Floats, effects: Floats, kind: str) -> Floats:
    """(sires, dams) mean dominance deviations of progeny.

    The coding of gametes a and b is −2(a − q)(b − q). They are independent in offspring, and the same in a line.
    """
    means = np.zeros((sires.shape[0], dams.shape[0]))
    for piece in sires.pieces():
        q, own = np.nan_to_num(frequencies[piece]), effects[piece]
        sperm, eggs = (np.nan_to_num(side.dosages(piece) / 2 - q) for side in (sires, dams))
        if kind == OFFSPRING:
            means -= 2 * (sperm * own) @ eggs.T
        else:
            first, second = ((gametes * (1 - 2 * q) + q * (1 - q)) @ own for gametes in (sperm, eggs))
            means -= first[:, None] + second
    return means


def intensity(share: float) -> float:
    """The mean of the best share of a standard normal distribution."""
    return NormalDist().pdf(NormalDist().inv_cdf(share)) / share
