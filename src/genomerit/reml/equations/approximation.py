"""Approximate reliabilities, for equations that are too large to invert.

Each animal's own information is what its records leave after the other effects are absorbed. That is spread through
the pedigree. In single-step, the genotyped animals' share of it is then solved exactly with G, and what they gain is
spread through the pedigree in turn (Liu et al. 2017).
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, Mask, ratio
from genomerit.compute.linear import dense
from genomerit.reml.equations.iteration import iterate
from genomerit.reml.equations.model import Equations, Weights, block_matrix
from genomerit.reml.equations.nursing import by_offspring
from genomerit.reml.equations.preconditioner import Preconditioner
from genomerit.reml.equations.propagation import Nursing, Propagation, inverse
from genomerit.terms.single_step import SingleStepTerm

_ROUNDS, _MEAN_TOLERANCE = 3, 1e-5
_MATCHING_STEPS, _DAMPING = 12, 0.7
_WELL_CONDITIONED = 300  # with no larger entry in Gₜ⁻¹, float32 leaves reliabilities three decimals


def approximate_reliabilities(equations: Equations, weights: Weights) -> Floats:
    """(levels, slots, slots): I − S / Kᵢᵢ, for the independent effects v of the system's one pedigree term."""
    term = equations.term
    weights, gifts = by_offspring(equations, weights)
    added = np.arange(equations.starts[-1], weights.design.shape[1]).reshape(len(gifts), term.size)
    unknowns = equations.unknowns(equations.structure, np.arange(term.size))
    information = _own_information(equations, weights, np.vstack([unknowns, added]))[np.argsort(term.positions)]
    shared = _errors_of_the_mean(equations, information, gifts[:, : len(unknowns)])
    own, nursing = _apart(information, gifts, term.pedigree.dams < 0) if len(gifts) else (information, None)
    spreading, variances = (
        Propagation(term.pedigree, len(unknowns), nursing),
        1 + term.pedigree.inbreeding[:, None, None],
    )
    errors = spreading.errors(own, _ROUNDS)
    if isinstance(term, SingleStepTerm):
        anchors = term.positions[: term.genotyped]
        kept = term.pedigree.ancestry(anchors)
        among, places = Propagation(term.pedigree.take(kept), own.shape[-1]), np.searchsorted(kept, anchors)
        plain = _information_behind(errors[anchors], among, len(kept), places, own[anchors])
        genomic = _genomic_errors(term, plain) * variances[anchors]
        own[anchors] = _mapped(own[anchors] + _information_behind(genomic, among, len(kept), places, plain) - plain)
        errors = spreading.errors(own, _ROUNDS)
        errors[anchors] = genomic
    return _mapped(np.eye(own.shape[-1]) - (errors + shared) / variances)[term.positions]


def _mapped(matrices: Floats, function: Callable[[Floats], Floats] = lambda values: values) -> Floats:
    """A function of each matrix's eigenvalues, with any negative ones made zero first."""
    if matrices.shape[-1] == 1:
        return function(matrices.clip(0))
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors * function(values.clip(0))[:, None] @ vectors.transpose(0, 2, 1))


def _diagonal_blocks(matrix: sparse.csr_array, unknowns: Indexes) -> Floats:
    rows = (matrix[left] for left in unknowns)
    return np.array([[own[:, right].diagonal() for right in unknowns] for own in rows]).transpose(2, 0, 1)


def _own_information(equations: Equations, weights: Weights, unknowns: Indexes) -> Floats:
    """Each kind of other effect adds its noise to an animal's records, as it would if it were the only kind."""
    whole = _diagonal_blocks(weights.information, unknowns)
    beside = sparse.csr_array(weights.information - block_matrix(unknowns.T, whole, weights.design.shape[1]))
    rows, root = [beside[own] for own in unknowns], _mapped(whole, np.sqrt)
    undo = _mapped(whole, lambda values: ratio(1, np.sqrt(values) * (values > 1e-12 * values.max(-1, keepdims=True))))
    noise = np.eye(len(rows))
    for errors in _other_errors(equations, weights):
        lost = np.array([[(left @ errors).multiply(right).sum(axis=1) for right in rows] for left in rows])
        shares = undo @ lost.transpose(2, 0, 1) @ undo
        noise = noise + _mapped(shares, lambda values: values / (1 - values).clip(1e-9))
    return np.asarray(root @ inverse(noise) @ root)


def _apart(information: Floats, gifts: Floats, motherless: Mask) -> tuple[Floats, Nursing]:
    """The information of the animals without a dam, and that of the others."""
    inherited, effects = information.shape[-1] - len(gifts), gifts.shape[1]
    places = np.append(np.arange(inherited), effects + np.arange(len(gifts)))
    nursed = np.zeros((len(information), effects + len(gifts), effects + len(gifts)))
    nursed[:, places[:, None], places] = information
    nursed[motherless] = 0
    return information[:, :inherited, :inherited] * motherless[:, None, None], Nursing(gifts, nursed)


def _other_errors(equations: Equations, weights: Weights) -> Iterator[sparse.csr_array]:
    """For the fixed effects and then each structure: the error variances of its levels, each taken on its own."""
    size, fixed = weights.design.shape[1], np.arange(equations.starts[0])
    yield block_matrix(fixed[:, None], 1 / weights.information.diagonal()[fixed, None, None], size)
    for k, own in enumerate(equations.system.random):
        unknowns = equations.unknowns(k, np.arange(own.term.size))
        blocks = _diagonal_blocks(weights.information, unknowns) + np.eye(len(unknowns))
        yield block_matrix(unknowns.T, inverse(blocks), size)


def _errors_of_the_mean(equations: Equations, information: Floats, gifts: Floats) -> Floats:
    """Records cannot tell a shift of all the values from the intercept, which own information E does not show.

    The errors gain B(1ᵀE(1 − FB))⁻¹Bᵀ, where (FᵀEF + I ⊗ K⁻¹)B = FᵀE1: how each value follows a shift of every
    record. F gives each animal's effects and its dam's gifts, and 1 shifts the former.
    """
    term, (size, width, _) = equations.term, information.shape
    unknowns, dams = equations.unknowns(equations.structure, np.argsort(term.positions)).T, term.pedigree.dams
    inherited, members = unknowns.shape[1], np.arange(size * width).reshape(size, width)
    chosen = sparse.eye_array(equations.starts[-1], format="csr")[unknowns.ravel()]
    mothers = sparse.csr_array((dams >= 0, dams.clip(0), np.arange(size + 1)), (size, size), np.float64)
    own = sparse.kron(sparse.eye_array(size), sparse.eye_array(width, inherited), "csr")
    loadings = (own + sparse.kron(mothers, np.vstack([np.zeros((inherited, inherited)), gifts]), "csr")) @ chosen
    matrix = sparse.csr_array(loadings.T) @ (block_matrix(members, information, members.size) @ loadings)
    targets = loadings.T @ information[:, :, :inherited].reshape(members.size, inherited)
    precondition = Preconditioner(equations, matrix.diagonal())

    def multiply(vector: Floats) -> Floats:
        return np.asarray(matrix @ vector + equations.apply_prior(vector))

    solved = np.column_stack([iterate(multiply, precondition, target, _MEAN_TOLERANCE)[0] for target in targets.T])
    variance = np.linalg.pinv(information[:, :inherited, :inherited].sum(axis=0) - targets.T @ solved, hermitian=True)
    return np.asarray(solved[unknowns] @ variance @ solved[unknowns].mT)


def _information_behind(errors: Floats, among: Propagation, size: int, places: Indexes, start: Floats) -> Floats:
    """The information on these animals alone that would give them these errors through the pedigree."""
    information, wanted = np.zeros((size, *start.shape[1:])), inverse(errors)
    information[places] = start
    for _ in range(_MATCHING_STEPS):
        lacking = wanted - inverse(among.errors(information, 1)[places])
        information[places] = _mapped(information[places] + _DAMPING * lacking)
    return information[places]


def _genomic_errors(term: SingleStepTerm, information: Floats) -> Floats:
    """The diagonal blocks of (information + I ⊗ Gₜ⁻¹)⁻¹, as shares of Gₜ's diagonal."""
    size, effects, _ = information.shape
    assert term.tuned_inverse is not None
    prior, unknowns = term.tuned_inverse.matrix, np.arange(size * effects).reshape(effects, size).T
    matrix = np.zeros((unknowns.size,) * 2, np.float32 if prior.diagonal().max() < _WELL_CONDITIONED else np.float64)
    for run in executor.spans(unknowns.size, size):
        matrix[run, run] = prior
    rows, columns = unknowns[:, :, None], unknowns[:, None, :]
    matrix[rows, columns] += information
    dense.factor_in_place(matrix)
    dense.invert_in_place(matrix)
    return np.asarray(
        matrix[np.maximum(rows, columns), np.minimum(rows, columns)] / term.tuned_diagonal()[:, None, None]
    )
