"""Prediction errors on a pedigree, by passing information between full-sib families and their parents.

This is Gaussian belief propagation: exact without inbreeding or marriage loops, and the method of Harris and Johnson
(1998) and Tier and Meyer (2004) otherwise. Each animal has a few effects whose covariance is I ⊗ A, and every
quantity is a stack of small symmetric matrices.
"""

from dataclasses import dataclass

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, places_by_code, ratio
from genomerit.data.pedigree import Pedigree


def inverse(matrices: Floats) -> Floats:
    return 1 / matrices if matrices.shape[-1] == 1 else np.asarray(np.linalg.inv(matrices), np.float64)


def _weakened(first: Floats, second: Floats) -> Floats:
    """(first⁻¹ + second)⁻¹, where either may be singular: information under noise, or a variance given information."""
    if first.shape[-1] == 1:
        return first / (1 + first * second)
    return np.asarray(np.linalg.solve(np.eye(first.shape[-1]) + first @ second, first), np.float64)


def _padded(matrices: Floats, width: int) -> Floats:
    extra = (0, width - matrices.shape[-1])
    return np.pad(matrices, ((0, 0), extra, extra)) if extra[1] else matrices


@dataclass(frozen=True, eq=False)
class Nursing:
    """Records that hold effects of an animal's dam, and so cannot tell those from its own."""

    gifts: Floats
    """(gifts, effects): what a dam gives each offspring, from her effects. After the inherited effects come any that
    are hers alone, such as a permanent environment."""
    information: Floats
    """For each animal: on its own effects, followed by its dam's gifts."""


class Propagation:
    """It keeps its messages, so a call with nearly the same information starts near its answer.

    Full sibs have in common the mean of their parents' effects, followed by their dam's gifts.
    """

    def __init__(self, pedigree: Pedigree, inherited: int, nursing: Nursing | None = None) -> None:
        size, self._nursing = len(pedigree), nursing
        gifts = nursing.gifts if nursing else np.empty((0, inherited))
        passed = np.diag(np.arange(gifts.shape[1]) < inherited).astype(np.float64)
        self._passed, self._given = np.vstack([passed, 0 * gifts]), np.vstack([0 * passed, gifts])
        keys = (pedigree.sires + 1) * (size + 1) + pedigree.dams + 1
        _, first, self._families = np.unique(keys, return_index=True, return_inverse=True)
        selfed = pedigree.sires[first] == pedigree.dams[first]
        self._parents = np.array([np.where(selfed, -1, pedigree.sires[first]), pedigree.dams[first]])
        # Related parents are taken as independent, with a larger share each, so that variances are still 1 + F.
        variances = np.append(1 + pedigree.inbreeding, 0)
        shares = ratio(variances[first] - pedigree.mendelian_variances[first], variances[self._parents].sum(axis=0))
        self._shares = np.sqrt(shares.clip(0))[:, None, None]
        self._animals, self._litters = (
            places_by_code(own) for own in (pedigree.generations, pedigree.generations[first])
        )
        alone = np.eye(len(passed)) - passed
        self._mendelian = pedigree.mendelian_variances[:, None, None] * passed + alone
        self._priors = variances[:, None, None] * passed + alone
        """An animal's variance, given all but its `own_information` and its descendants."""
        self._priors[-1] = 0  # an unknown parent's
        self._messages = np.zeros((2, len(first), *passed.shape))
        self._progeny = np.zeros_like(self._priors)

    def errors(self, own_information: Floats, rounds: int) -> Floats:
        """Each animal's prediction error variances, of the inherited effects."""
        (width, effects), inherited, nursing = self._passed.shape, own_information.shape[-1], self._nursing
        own = _padded(np.concatenate([own_information, np.zeros_like(own_information[:1])]), effects)
        upward, litter_sums, common = (np.zeros((len(k), width, width)) for k in (own, self._shares, self._shares))

        def parents_apart_from(litters: Indexes) -> tuple[Floats, Floats]:
            """Each parent's loadings on what the sibs have in common, and its variance there without their help."""
            parents, loadings = self._parents[:, litters], np.stack([self._shares[litters] * self._passed] * 2)
            loadings[1] += self._given
            information = own[parents] + self._progeny[parents] - self._messages[:, litters]
            return loadings, loadings @ _weakened(self._priors[parents], information) @ loadings.mT

        generations = list(zip(self._animals, self._litters, strict=True))[1:]
        for _ in range(rounds):
            litter_sums[:] = 0
            for animals, litters in reversed(generations):
                below = _padded(own[animals] + self._progeny[animals], width)
                below += nursing.information[animals] if nursing else 0
                upward[animals] = _weakened(below, _padded(self._mendelian[animals], width))
                np.add.at(litter_sums, self._families[animals], upward[animals])
                loadings, variances = parents_apart_from(litters)
                messages = loadings.mT @ _weakened(litter_sums[litters], variances[::-1]) @ loadings
                np.add.at(self._progeny, self._parents[:, litters], messages - self._messages[:, litters])
                self._messages[:, litters] = messages
            for animals, litters in generations:
                common[litters], families = parents_apart_from(litters)[1].sum(axis=0), self._families[animals]
                priors = _weakened(common[families], litter_sums[families] - upward[animals])
                priors[:, :effects, :effects] += self._mendelian[animals]
                priors = _weakened(priors, nursing.information[animals]) if nursing else priors
                self._priors[animals] = priors[:, :effects, :effects]
        return _weakened(self._priors, own + self._progeny)[:-1, :inherited, :inherited]
