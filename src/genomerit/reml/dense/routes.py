"""Chooses between the two direct backends: a Cholesky factor for each step, or one rotation for them all."""

from collections.abc import Sequence
from functools import partial

from genomerit.compute.resources import spare_memory
from genomerit.model.problem import Problem
from genomerit.reml.backend import Backend, Solver
from genomerit.reml.dense.cholesky import LARGE_ROWS, CholeskyBackend, buffer_bytes
from genomerit.reml.dense.recorded import HeldWhole, build_matrices, held_levels
from genomerit.reml.dense.rotated import RotatedBackend
from genomerit.reml.dense.rotation import Rotation, is_one_kernel
from genomerit.reml.standardise import shape_of
from genomerit.terms.kernel import KernelTerm
from genomerit.terms.term import GenomicTerm, Term

# Costs in Cholesky factorisations, reliabilities included.
_DECOMPOSITION, _ESTIMATION, _PREDICTION, _FOLD = 18, 12, 4, 2

_FEWEST_ROTATED = 400  # below this, Python's overheads are most of either route
_MOST_INDIVIDUALS = 3  # for each record: a candidate's reliability costs twice as much by rotation


def direct(problems: Sequence[Problem], from_afar: bool = False) -> Backend:
    """The quicker one for a model. `from_afar` says that its variances are to be estimated with no start."""
    build_matrices(problems)
    rotation = _lone_rotation(*problems) if from_afar and len(problems) == 1 else _joint_rotation(problems)
    return RotatedBackend(problems, rotation) if rotation else CholeskyBackend.of(problems)


def direct_for_each(problems: Sequence[Problem], estimated: Sequence[bool], first: int = 0) -> list[Solver | None]:
    """For traits that are fitted one by one, with reliabilities for the individuals from `first` on.

    A trait that shares no work has None.
    """
    build_matrices(problems)
    shared = _shared_rotations(problems, estimated, first)
    return [partial(RotatedBackend, rotation=shared[k]) if k in shared else None for k in range(len(problems))]


def _lone_rotation(problem: Problem) -> Rotation | None:
    """Where V would be inverted in float64 at each step, a decomposition costs about three steps."""
    records = len(problem.y)
    if not _FEWEST_ROTATED <= records <= LARGE_ROWS or problem.effects[0].term.size > _MOST_INDIVIDUALS * records:
        return None
    rotation = Rotation.shared_by([problem])
    few_levels = rotation and 4 * rotation.absorbed.count < records  # each is a row less in V, and a border of T
    return rotation if rotation and few_levels and rotation.bytes_needed([problem]) < spare_memory() else None


def _shared_rotations(problems: Sequence[Problem], estimated: Sequence[bool], first: int = 0) -> dict[int, Rotation]:
    """Traits with nearly the same records share a decomposition, if it pays."""
    members = [k for k, own in enumerate(problems) if is_one_kernel(own)]
    while len(members) > 1 and (rotation := Rotation.shared_by([problems[k] for k in members])):
        rotation = rotation.for_many()
        suited = [k for k in members if rotation.suits([problems[k]])]
        each = [_ESTIMATION if estimated[k] else _PREDICTION - 3 * first / rotation.whole.size for k in suited]
        pays = sum(each) * rotation.size**3 / 6 > _decomposition_work(rotation)
        if pays and max(rotation.bytes_needed([problems[k]]) for k in suited) < spare_memory():
            return dict.fromkeys(suited, rotation)
        members.remove(max(members, key=lambda k: len(problems[k].y)))  # its records may be what the others lack
    return {}


def _decomposition_work(rotation: Rotation) -> float:
    """It stays in float64 where the factorisations that it replaces would not."""
    return _DECOMPOSITION * (2 if rotation.size > LARGE_ROWS else 1) * rotation.size**3 / 6


def work_needed(models: Sequence[Sequence[Problem]], estimating: bool, folds: int, reliabilities: bool) -> float:
    """Multiply-adds, once the Ks are built. Each model is also fitted to so many folds."""
    singles = [] if folds or len(models[0]) > 1 else [own for (own,) in models]
    shared = _shared_rotations(singles, [estimating] * len(singles))
    work = sum(_decomposition_work(own) for own in set(shared.values()))
    for k, model in enumerate(models):
        records, individuals = sum(len(own.y) for own in model), model[0].genetic_terms[0].size
        if rotation := shared.get(k) or _joint_rotation(model):
            rows = len(model) * rotation.size
            own = _ESTIMATION * rows * (rows - records) ** 2 + individuals * rows * (rows - records)
            work += (1 + folds) * (own + (k not in shared) * _decomposition_work(rotation))
        else:
            shape, each_fold = shape_of(model), _FOLD if len(model) == 1 else _ESTIMATION
            work += ((_ESTIMATION if estimating else _PREDICTION) + each_fold * folds) * shape.cost / 6
            work += reliabilities * max(individuals - records, 0) * shape.rows**2 / 2
    return float(work)


def matrix_bytes(problems: Sequence[Problem], reliabilities: bool) -> int:
    """Of the Ks that are still to be built, for models on the same terms."""
    sizes = matrix_sizes(problems)
    for own in [own for own in sizes if isinstance(own, KernelTerm) and own.matrix is None]:
        sizes |= {base: base.size for base in own.bases}
    built = {own for own in sizes if isinstance(own, HeldWhole) and getattr(own, "matrix", None) is not None}
    narrowed = [(size, own.size) for own, size in sizes.items() if isinstance(own, GenomicTerm) and size < own.size]
    strips = sum(width * (height if reliabilities else width) for width, height in narrowed)
    return 8 * (strips + sum(size**2 for own, size in sizes.items() if own not in built))


def memory_needed(*problems: Problem) -> int:
    """Bytes that one model takes beside the Ks: V or U, X's basis and a piece of the reliabilities."""
    if rotation := _joint_rotation(problems):
        return rotation.bytes_needed(problems)
    (rows, columns, released), effects = shape_of(problems), sum(len(own.effects) for own in problems)
    tallest = rows + columns if released else sum(len(own.y) for own in problems)
    return buffer_bytes(rows) + 8 * tallest * 4 * columns + 8 * rows * 1024 * min(effects, 4)


def matrix_sizes(problems: Sequence[Problem]) -> dict[Term, int]:
    """The rows of each K that a direct backend holds."""
    return {term: len(levels) for term, levels in held_levels(problems).items()}


def _joint_rotation(problems: Sequence[Problem]) -> Rotation | None:
    rotation = Rotation.shared_by(problems) if len(problems) > 1 else None
    return rotation if rotation and rotation.suits(problems) else None
