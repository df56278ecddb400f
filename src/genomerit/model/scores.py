"""Ordered scores as classes of a normal liability: P(class c) = Φ(t_c − η) − Φ(t_{c−1} − η)."""

from dataclasses import dataclass

import numpy as np
import scipy

from genomerit.compute.arrays import Floats, Indexes


@dataclass(frozen=True, eq=False)
class Scores:
    classes: Floats
    """The scores that were recorded, from low to high."""
    thresholds: Floats

    def probabilities(self, means: Floats, variances: Floats | float) -> Floats:
        """(records, classes), for liabilities with these means and variances."""
        below = scipy.special.ndtr((self.thresholds - means[:, None]) / np.sqrt(np.reshape(variances, (-1, 1))))
        return np.asarray(np.diff(below, prepend=0, append=1, axis=1))

    def slopes(self, means: Floats, variances: Floats | float) -> Floats:
        """(records, classes): the derivatives of the probabilities by the mean."""
        spreads = np.sqrt(np.reshape(variances, (-1, 1)))
        densities = np.exp(-(((self.thresholds - means[:, None]) / spreads) ** 2) / 2) / np.sqrt(2 * np.pi) / spreads
        return np.asarray(-np.diff(densities, prepend=0, append=0, axis=1))

    def working(self, classes: Indexes, means: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Measurements and weights whose normal likelihood has the scores' slope and information at these means."""
        slopes, probabilities = self.slopes(means, 1 / weights), self.probabilities(means, 1 / weights).clip(1e-12)
        information = np.sum(slopes**2 / probabilities, axis=1).clip(1e-3 * weights)
        gradient = (slopes / probabilities)[np.arange(len(classes)), classes]
        return means + gradient / information, information
