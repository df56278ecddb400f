"""Prediction errors on a pedigree, by passing information between full-sib families and their parents.

This is Gaussian belief propagation: exact without inbreeding or marriage loops, and the method of Harris and Johnson
(1998) and Tier and Meyer (2004) otherwise. Each animal has a few effects whose covariance is I ⊗ A, and every
quantity is a stack of small symmetric matrices.
"""

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, offsets_of, ratio
from genomerit.data.pedigree import Pedigree


def inverse(matrices: Floats) -> Floats:
    return 1 / matrices if matrices.shape[-1] == 1 else np.asarray(np.linalg.inv(matrices), np.float64)


def _weakened(first: Floats, second: Floats) -> Floats:
    """(first⁻¹ + second)⁻¹, where either may be singular: information under noise, or a variance given information."""
    return np.asarray(inverse(np.eye(first.shape[-1]) + first @ second) @ first)


class Propagation:
    """It keeps its messages, so a call with nearly the same information starts near its answer."""

    def __init__(self, pedigree: Pedigree, effects: int) -> None:
        size, self._identity = len(pedigree), np.eye(effects)
        keys = (pedigree.sires + 1) * (size + 1) + pedigree.dams + 1
        _, first, self._families = np.unique(keys, return_index=True, return_inverse=True)
        selfed = pedigree.sires[first] == pedigree.dams[first]
        self._parents = np.array([pedigree.sires[first], np.where(selfed, -1, pedigree.dams[first])])
        self._mendelian = pedigree.mendelian_variances[:, None, None] * self._identity
        # Related parents are taken as independent, with a larger share each, so that variances are still 1 + F.
        variances = np.append(1 + pedigree.inbreeding, 0)
        inherited = variances[first] - pedigree.mendelian_variances[first]
        self._shares = ratio(inherited, variances[self._parents].sum(axis=0))[:, None, None]
        self._animals, self._litters = (
            np.split(np.argsort(own, kind="stable"), offsets_of(np.bincount(own))[1:-1])
            for own in (pedigree.generations, pedigree.generations[first])
        )
        self._priors = variances[:, None, None] * self._identity
        """An animal's variance, given all but itself and its descendants. The last is an unknown parent's: zero."""
        self._messages = np.zeros((2, len(first), effects, effects))
        self._progeny = np.zeros((size + 1, effects, effects))

    def errors(self, own_information: Floats, rounds: int) -> Floats:
        """Each animal's prediction error variances."""
        own = np.concatenate([own_information, np.zeros_like(own_information[:1])])
        upward, litter_sums = np.zeros_like(own_information), np.zeros_like(self._messages[0])
        averages = np.zeros_like(litter_sums)

        def parents_apart_from(litters: Indexes) -> Floats:
            """Each parent's share of the variance of the parents' mean, without this family's information."""
            parents = self._parents[:, litters]
            information = own[parents] + self._progeny[parents] - self._messages[:, litters]
            return np.asarray(self._shares[litters] * _weakened(self._priors[parents], information))

        generations = list(zip(self._animals, self._litters, strict=True))[1:]
        for _ in range(rounds):
            litter_sums[:] = 0
            for animals, litters in reversed(generations):
                upward[animals] = _weakened(own[animals] + self._progeny[animals], self._mendelian[animals])
                np.add.at(litter_sums, self._families[animals], upward[animals])
                messages = self._shares[litters] * _weakened(litter_sums[litters], parents_apart_from(litters)[::-1])
                np.add.at(self._progeny, self._parents[:, litters], messages - self._messages[:, litters])
                self._messages[:, litters] = messages
            for animals, litters in generations:
                averages[litters], families = parents_apart_from(litters).sum(axis=0), self._families[animals]
                sibs = litter_sums[families] - upward[animals]
                self._priors[animals] = self._mendelian[animals] + _weakened(averages[families], sibs)
        return _weakened(self._priors, own + self._progeny)[:-1]
