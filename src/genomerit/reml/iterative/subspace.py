"""A growing orthonormal basis B of error contrasts, with V's parts restricted to it: Tₖ = BᵀVₖB.

Within it, P at any variances is BT⁻¹Bᵀ, at no cost in passes over the genotypes. Each pass adds the directions in
which the wanted solutions are still wrong. With one relationship matrix those are the same at every variance ratio, and
this is block Lanczos; with several it is block Davidson. Large eigenvalues are soon found, and cease to slow it.
"""

import numpy as np
from scipy import linalg

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, ratio
from genomerit.reml.iterative import products
from genomerit.reml.iterative.products import WIDTH, times
from genomerit.reml.iterative.room import Room
from genomerit.reml.structure import Structure
from genomerit.reml.system import System
from genomerit.terms.term import GroupTerm

_FAINT = 1e-3  # beside the strongest direction of a float32 block, a fainter one is largely rounding
_COLUMNS_A_PIECE = 8192


class Subspace:
    def __init__(self, system: System, room: Room, start: Floats) -> None:
        """Its first directions span `start`."""
        self.system = system = products.in_precision(system, room.precision)
        self.room, self.capacity, self.size, self.passes = room, min(room.capacity, system.contrasts), 0, 0
        # Pages that are never reached take no memory.
        self._vectors = np.empty((self.capacity, len(system.y)), room.precision)
        self._related = {
            own: np.empty((self.capacity, own.term.size * len(own.slots)), room.precision)
            for own in system.random
            if not isinstance(own.term, GroupTerm)
        }
        self._grams = np.zeros((len(system.parameters), self.capacity, self.capacity))
        self.extend(ratio(start, np.sqrt(products.squares(start))), start.shape[1], 1e-4)

    @property
    def grams(self) -> Floats:
        """Every Tₖ."""
        return self._grams[:, : self.size, : self.size]

    @property
    def full(self) -> bool:
        """Whether it must shrink before it can grow."""
        return self.size + WIDTH > self.capacity and self.capacity < self.system.contrasts

    def matrix(self, variances: Floats) -> Floats:
        """T."""
        return np.asarray(np.einsum("k,kij->ij", variances, self.grams))

    def spectrum(self, variances: Floats) -> tuple[Floats, Floats]:
        """T's eigenvalues, from the smallest up, and its eigenvectors."""
        values, vectors = linalg.eigh(self.matrix(variances), driver="evd")
        return values, vectors

    def coordinates(self, vectors: Floats) -> Floats:
        return times(self._vectors[: self.size], vectors)

    def combine(self, coordinates: Floats) -> Floats:
        return times(self._vectors[: self.size].T, coordinates)

    def outside(self, vectors: Floats) -> Floats:
        """The part that lies neither in X nor in the subspace."""
        return self.system.without_fixed(vectors - self.combine(self.coordinates(vectors)))

    def related(self, structure: Structure, coordinates: Floats) -> Floats:
        """KZᵀB @ coordinates."""
        if (kept := self._related.get(structure)) is None:
            return structure.gather(self.combine(coordinates))
        return times(kept[: self.size].T, coordinates).reshape(structure.term.size, len(structure.slots), -1)

    def product(self, variances: Floats, coordinates: Floats) -> Floats:
        """VB @ coordinates."""
        out = np.zeros((len(self.system.y), coordinates.shape[1]))
        for own in self.system.structures:
            products.add_spread(own, products.mixed(own.covariance(variances), self.related(own, coordinates)), out)
        return out

    def extend(self, wanted: Floats, most: int = WIDTH, least: float = 0.0) -> bool:
        """Add the strongest directions of some vectors from `outside`, down to a length of `least`. False if none."""
        new = _strongest(wanted, min(most, self.capacity - self.size), least)
        new = _strongest(self.outside(new), most, 0.5) if new.size else new
        if not new.size:
            return False
        start, self.size, self.passes = self.size, self.size + new.shape[1], self.passes + 1
        added, new = slice(start, self.size), new.astype(self.room.precision).astype(np.float64)
        related = {own: own.relate(own.gather(new)) for own in self.system.structures}
        self._vectors[added] = new.T
        for own, kept in self._related.items():
            kept[added] = related[own].reshape(kept.shape[1], -1).T
        for gram, image in zip(self.grams, products.each_image(self.system, list(related.values())), strict=True):
            gram[:, added] = self.coordinates(image)
            gram[added] = gram[:, added].T.copy()
            gram[added, added] = (gram[added, added] + gram[added, added].T) / 2
        return True

    def shrink(self, variances: Floats, targets: Floats) -> None:
        """Keep the largest eigenvalues' half, and the targets' solutions at shifts that span the other half's."""
        values, vectors = self.spectrum(variances)
        low = self.size // 2
        given, shifts = times(vectors.T[:low], self.coordinates(targets)), np.geomspace(values[0], values[low], 6)
        solved = [given, *(given / (values[:low, None] + shift) for shift in (0, *shifts))]
        own = linalg.qr(np.hstack(solved)[:, : low // 2], mode="economic")[0]
        turn = np.hstack([times(vectors[:, :low], own), vectors[:, low:]])
        for kept in (self._vectors, *self._related.values()):
            for piece in executor.spans(kept.shape[1], _COLUMNS_A_PIECE):
                kept[: turn.shape[1], piece] = times(np.ascontiguousarray(kept[: self.size, piece]).T, turn).T
        grams, self.size = [times(turn.T, times(gram, turn)) for gram in self.grams], turn.shape[1]
        self.grams[:] = grams


def _strongest(vectors: Array, most: int, least: float) -> Floats:
    """Some leading left singular vectors."""
    values, turn = linalg.eigh(times(vectors.T, vectors))
    lengths = np.sqrt(values.clip(0))
    chosen = np.flatnonzero(lengths > max(least, _FAINT * lengths[-1]))[::-1][:most]
    return times(vectors, turn[:, chosen] / lengths[chosen])
