"""The diagonal of a matrix M of error covariances, from a few of its products and the low-rank model's guess M̃.

Items are dealt into classes, and each class has one probe z, with a random sign for each of its members. Then
zᵢ((M − M̃)z)ᵢ is an unbiased estimate of (M − M̃)ᵢᵢ, exact for a class of one, and the other probes show its noise.
A regression on what the model knows of each item takes up the guess's systematic error. What an item's own estimate
adds to that is believed as far as its noise allows (empirical Bayes).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from genomerit.compute.arrays import Floats, Indexes, ratio

_ITEMS_A_FEATURE = 32
_RIDGE = 1e-4  # a control that is all rounding must get no weight


@dataclass(frozen=True, eq=False)
class Classes:
    members: Indexes
    """Each item's class. Neighbours, which are often relatives, are in different ones."""
    signs: Floats

    @classmethod
    def deal(cls, items: int, most: int, rng: np.random.Generator) -> Self:
        return cls(np.arange(items) % most, rng.choice([-1.0, 1.0], items))

    @property
    def sizes(self) -> Indexes:
        return np.bincount(self.members)

    def probes(self) -> Floats:
        """(items, classes)."""
        return np.asarray((self.members[:, None] == np.arange(len(self.sizes))) * self.signs[:, None])

    def steadied(self, images: Floats, controls: Floats) -> Floats:
        """Less their regression on the images, (matrices, items, classes), of matrices whose diagonals are zero."""
        if len(images) == images.shape[1]:
            return images
        others = controls * (self.members[:, None] != np.arange(images.shape[1]))
        gram = np.einsum("aik,bik->ab", others, others) + _RIDGE * len(images) * np.eye(len(others))
        slopes = np.linalg.solve(gram, np.einsum("aik,ik->a", others, images))
        return np.asarray(images - np.einsum("a,aik->ik", slopes, controls))

    def read(self, images: Floats) -> tuple[Floats, Floats]:
        """From a matrix times the probes: estimates of its diagonal, and their variances."""
        own, sizes = images[np.arange(len(images)), self.members], self.sizes[self.members]
        others = (np.sum(images**2, axis=1) - own**2).clip(0)
        return own * self.signs, others * ratio(sizes - 1, len(images) - sizes)


def smoothed(estimates: Floats, noise: Floats, features: Floats) -> tuple[Floats, Floats]:
    """The posterior means and variances of what some estimates measure. The most telling features come first."""
    if not noise.any():
        return estimates, noise
    features = np.column_stack([np.ones(len(features)), features])[:, : 1 + len(features) // _ITEMS_A_FEATURE]
    weights = 1 / np.sqrt(noise + noise.mean())
    basis = linalg.orth(features * weights[:, None], 1e-6)
    fitted = np.einsum("if,f->i", basis, np.einsum("if,i->f", basis, estimates * weights)) / weights
    leverages, left = np.sum(basis**2, axis=1), estimates - fitted
    spread = max(float(np.average(left**2 - noise * (1 - leverages), weights=weights**4)), 0)
    doubted = ratio(noise, spread + noise)
    # A spread that is small beside the noise cannot be measured, so the error allows for its standard error.
    possible = spread + np.sqrt(2 / np.sum(1 / (noise + noise.mean()) ** 2)) / 2
    return estimates - doubted * left, doubted**2 * (possible + leverages * noise) + (1 - doubted) ** 2 * noise
