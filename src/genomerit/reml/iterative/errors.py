"""Error variances of the fixed effects and of the individuals' genetic effects, by probing."""

import numpy as np
from scipy import linalg, sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, ratio
from genomerit.reml.iterative import products
from genomerit.reml.iterative.gradients import Gradients
from genomerit.reml.iterative.probing import Classes, smoothed
from genomerit.reml.iterative.products import times

_MOST_SURVEYED = 5000
_GOAL = 0.02  # a solve's error is of its square, as a share of the variance in question


def fixed_variances(gradients: Gradients, combinations: sparse.csr_array, rng: np.random.Generator) -> Floats:
    """Those of an absorbed factor are probed apart, so that the others stay exact if they are few."""
    of_levels, of_matrix = gradients.model.system.basis.restated(combinations)
    variances, absorbed = np.empty(len(of_matrix)), np.diff(of_levels.indptr) > 0
    for group in map(np.flatnonzero, (~absorbed, absorbed)):
        if len(group):
            variances[group] = _fixed_variances(gradients, of_levels[group], of_matrix[group], rng)
    return variances


def _fixed_variances(
    gradients: Gradients, of_levels: sparse.csr_array, of_matrix: Floats, rng: np.random.Generator
) -> Floats:
    """For an orthonormal X, (XᵀV⁻¹X)⁻¹ = XᵀV(X − PVX)."""
    basis, (shared, own) = gradients.model.system.basis, gradients.model.fixed_errors(of_levels, of_matrix)
    guess = products.squares(shared.T) + own
    units = np.sqrt(guess)[:, None]  # so that vague combinations do not drown the others of their class
    classes = Classes.deal(len(guess), gradients.model.room.classes(len(basis.matrix), generosity=4), rng)
    probes = ratio(classes.probes(), units)
    images = gradients.apply(
        basis.levels.basis @ (of_levels.T @ probes) + times(basis.matrix, times(of_matrix.T, probes))
    )
    guessed = times(shared, times(shared.T, probes)) + own[:, None] * probes
    features = np.column_stack([np.log(guess.clip(1e-300)), ratio(own, guess)])
    for share in (1, 1e-3, 1e-6):  # of the guess, which a nearly singular V can put far too high
        solved = gradients.project(images, _GOAL / 4 * np.sqrt(share * classes.sizes))
        left = images - gradients.apply(solved)
        found = of_levels @ (basis.levels.basis.T @ left) + times(of_matrix, times(basis.matrix.T, left))
        # A solve's error is squared only if its residual is orthogonal to its solution, which rounding can undo.
        drift = classes.probes() * np.einsum("ik,ik->k", solved, left) / classes.sizes
        change, _ = smoothed(*classes.read(ratio(found - guessed, units) - drift), features)
        if 1 + change.min() > share**0.5 / 10:
            break
    return np.asarray(guess * (1 + change).clip(0))


def explained(gradients: Gradients, individuals: Indexes, rng: np.random.Generator) -> tuple[Floats, float]:
    """cov(û) over the genetic slots for each individual, and the typical error of that as a share of var(u).

    Candidates are probed apart from the recorded, whose errors are smaller and behave differently.
    """
    system = gradients.model.system
    recorded = np.isin(individuals, np.concatenate([own.levels[own.loadings != 0] for own in system.genetic_slots]))
    found, doubts = np.zeros((len(individuals), *[len(system.genetic_slots)] * 2)), np.zeros(len(individuals))
    for group in (recorded, ~recorded):
        if group.any():
            found[group], doubts[group] = _Group(gradients, individuals[group], rng).explained()
    return found, float(np.sqrt(doubts.mean())) if len(doubts) else 0.0


class _Group:
    def __init__(self, gradients: Gradients, individuals: Indexes, rng: np.random.Generator) -> None:
        self._gradients, self._individuals, self._system = gradients, individuals, gradients.model.system
        self._classes = Classes.deal(len(individuals), gradients.model.room.classes(len(self._system.y)), rng)
        self._probes = self._classes.probes()
        self._covariance = linalg.block_diag(
            *(own.covariance(gradients.model.variances) for own in self._system.genetic)
        )
        self._cuts = np.cumsum([len(own.slots) for own in self._system.genetic])[:-1]
        diagonals = [own.term.diagonal()[individuals] for own in self._system.genetic for _ in own.slots]
        self._priors = np.column_stack(diagonals)[:, :, None] * self._covariance

    def explained(self) -> tuple[Floats, Floats]:
        shared, own = self._gradients.model.genetic_errors(self._individuals)
        common = np.einsum("air,bir->iab", shared, shared, dtype=np.float64)
        # Similar terms' errors are large and cancel in their sum. Along these axes they are nearly independent.
        axes = linalg.eigh((self._priors - common - own).mean(axis=0))[1][:, ::-1]
        given = self._priors, common, own, self._surveyed()
        priors, common, own, surveyed = (np.einsum("aj,iab,bk->ijk", axes, each, axes) for each in given)
        spreads = np.sqrt(np.einsum("iaa->ia", priors).clip(0))
        errors, doubts, related = priors.copy(), np.zeros(len(priors)), self._related(self._probes)
        controls = self._controls(related)
        # Between axes a solve's error is not squared, and in a small model the probes' noise would not hide it.
        goal = _GOAL / 5 if len(axes) > 1 and len(self._system.y) <= _MOST_SURVEYED else _GOAL
        for b in np.flatnonzero(spreads.mean(axis=0) > 1e-6 * spreads.mean(axis=0).max()):
            prior = float(priors[:, b, b].mean())
            for own_goal in (goal, goal / 10):
                missed = self._missed(shared, axes[:, b], related, own_goal * prior**0.5)
                for a in range(b + 1):
                    unit, guess = spreads[:, a] * spreads[:, b], common[:, a, b] + own[:, a, b]
                    estimates, noise = self._classes.read(
                        self._classes.steadied(np.einsum("a,iak->ik", axes[:, a], missed), controls)
                    )
                    features = _features(ratio(np.array([guess, own[:, a, b], surveyed[:, a, b]]), unit), unit)
                    change, doubt = smoothed(ratio(estimates - own[:, a, b], unit), ratio(noise, unit**2), features)
                    errors[:, a, b] = errors[:, b, a] = guess + change * unit
                    doubts = doubt if b == 0 else doubts
                # Where reliabilities prove near 1, the solves' error must be small even beside what they leave.
                if errors[:, b, b].mean() > prior / 100:
                    break
        found = np.einsum("aj,ijk,bk->iab", axes, priors - errors, axes)
        varying = self._covariance.diagonal() > 0
        return found * np.outer(varying, varying), doubts

    def _related(self, vectors: Floats) -> list[Floats]:
        """Each genetic structure's K times some vectors over the group."""
        everyone = np.zeros((self._system.genetic[0].term.size, vectors.shape[1]))
        everyone[self._individuals] = vectors
        self._gradients.effort.add(vectors.shape[1])
        return [own.relate(everyone) for own in self._system.genetic]

    def _controls(self, related: list[Floats]) -> Floats:
        """What the model misses of each K, times the probes. Where reliabilities are low, that is most of the noise."""
        model, pairs = self._gradients.model, zip(self._system.genetic, related, strict=True)
        return np.array(
            [
                own[self._individuals] - model.relate(structure, self._individuals, self._probes)
                for structure, own in pairs
            ]
        )

    def _along(self, axis: Floats, related: list[Floats]) -> tuple[list[Floats], Floats]:
        """For vectors laid along an axis of the slots: each structure's share of G times them, and ZG times them."""
        weights = np.split(self._covariance @ axis, self._cuts)
        values = [own[:, None] * weight[:, None] for own, weight in zip(related, weights, strict=True)]
        records = np.zeros((len(self._system.y), related[0].shape[1]))
        for structure, own in zip(self._system.genetic, values, strict=True):
            products.add_spread(structure, own, records)
        return values, records

    def _surveyed(self) -> Floats:
        """gᵀP̃g, where g is an individual's true covariance with the records. Zeros if that is needless or too dear.

        It sees each relationship, which tells apart individuals that are much alike to the low-rank model.
        """
        found, count = np.zeros_like(self._priors), len(self._individuals)
        if not len(self._classes.sizes) < count <= _MOST_SURVEYED or len(self._system.y) > _MOST_SURVEYED:
            return found
        for piece in executor.spans(count, self._gradients.batch):
            related = self._related(np.eye(count, piece.stop - piece.start, -piece.start))
            columns = np.array([self._along(axis, related)[1] for axis in np.eye(len(self._covariance))])
            for b in np.flatnonzero(self._covariance.diagonal()):
                found[piece, :, b] = np.einsum("ari,ri->ia", columns, self._gradients.model.project(columns[b]))
        return found

    def _missed(self, shared: Array, axis: Floats, related: list[Floats], goal: float) -> Floats:
        """(individuals, slots, classes): (G − GZᵀPZG − JJᵀ) times the probes, laid along an axis of the slots."""
        system, gradients, (values, records) = self._system, self._gradients, self._along(axis, related)
        solved = gradients.project(records, goal * np.sqrt(self._classes.sizes))
        gradients.effort.add(solved.shape[1])
        for structure, own in zip(system.genetic, values, strict=True):
            covariance = structure.covariance(gradients.model.variances)
            own -= structure.relate(products.mixed(covariance, structure.gather(solved)))
        latent = np.einsum("a,ark->rk", axis, np.array([times(own.T, self._probes) for own in shared]))
        guessed = np.stack([times(own, latent) for own in shared], axis=1)
        return np.asarray(np.concatenate(values, axis=1)[self._individuals] - guessed)


def _features(shares: Floats, unit: Floats) -> Floats:
    """The guessed error, its part outside U and the survey, all as shares of the prior variance, and that variance."""
    (guess, own, surveyed), size = shares, ratio(unit.mean(), unit + unit.mean())
    return np.column_stack([guess, own, surveyed, size, guess**2, guess * own, own**2, guess * size])
