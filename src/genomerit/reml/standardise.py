"""Restates problems so that REML is well conditioned and as small as it can be.

Rows are scaled by the roots of their weights, X becomes an orthonormal basis, each trait loses its fitted fixed part
and gets variance 1, and each effect gets mean variance 1. Then no step of the optimiser depends on the units of the
traits, the weights or the covariates.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, offsets_of
from genomerit.compute.linear.absorption import Levels
from genomerit.errors import InputError, some
from genomerit.model.problem import RESIDUAL, Problem, RandomEffect
from genomerit.reml.condensing import Rows, Shape, cheapest_shape, condensed, runs_of
from genomerit.reml.fixed_part import Basis, SparseDesign, absorbed_columns
from genomerit.reml.joint_condensing import condensed_jointly, condensed_shape, table_rows
from genomerit.reml.structure import Parameter, Slot, Structure
from genomerit.reml.system import System
from genomerit.terms.term import GroupTerm

LargestFactor = Literal["absorbed", "cheapest", "dense"]
"""Absorbed, it never takes an array of rows × levels. The cheapest way for a factored V may release it."""


def shape_of(problems: Sequence[Problem], largest: Literal["cheapest", "dense"] = "cheapest") -> Shape:
    problems = list(map(_in_runs, problems))
    absorbed, (rows, columns) = _absorbed(problems, largest), _shapes(problems).sum(axis=1)
    if len(problems) > 1:
        whole = Shape(int(rows) - len(absorbed), int(columns) - len(absorbed))
        smaller = condensed_shape(problems) if largest == "cheapest" else None
        return smaller if smaller and smaller.cost < whole.cost else whole
    own = _rows_of(problems[0], 1.0)
    return cheapest_shape(own, Levels.of(problems[0].design, absorbed, own.roots), int(columns))


def standardised(
    problems: Sequence[Problem], sparse_design: bool = False, largest: LargestFactor = "absorbed"
) -> System:
    """With `sparse_design`, X stays sparse and each row stays a record, so memory is linear in the records."""
    if len(problems) > 1 and any(own.environments for own in problems):
        raise InputError("--joint and --environment cannot be used together. Fit the traits one at a time.")
    problems = list(map(_in_runs, problems))
    usual_weights = np.array([np.exp(np.log(own.weights).mean()) for own in problems])
    traits = [_rows_of(own, usual) for own, usual in zip(problems, usual_weights, strict=True)]
    roots, designs = np.concatenate([own.roots for own in traits]), [own.design for own in problems]
    design = sparse.csr_array(sparse.block_diag(designs, "csr")) if len(designs) > 1 else designs[0]
    fixed: Basis | SparseDesign
    if sparse_design:
        fixed = SparseDesign(design, roots)
    else:
        fixed = Basis.of(design, roots, _absorbed(problems, largest), some([own.trait for own in problems]))

    counts, columns = _shapes(problems)
    # The intercept's column takes the mean exactly, so an offset of 1e9 costs no digits.
    y, least_squares = roots * np.concatenate([own.y - own.y.mean() for own in problems]), np.zeros(columns.sum())
    for _ in range(2):
        y, least_squares = fixed.without(y), least_squares + fixed.coefficients(y)
    least_squares[offsets_of(columns)[:-1]] += [own.y.mean() for own in problems]
    # In setting the units no record counts for more than a usual one, or a few heavy ones would set them all.
    squares, freedom = np.add.reduceat((y / np.maximum(roots, 1)) ** 2, offsets_of(counts)[:-1]), counts - columns
    units = np.where(freedom * squares > 0, np.sqrt(squares / np.maximum(freedom, 1)), 1)
    y = y / np.repeat(units, counts)
    shift = np.log(roots).sum() - freedom @ np.log(2 * np.pi * units**2) / 2 - fixed.log_scale / 2
    sizes = [_mean_diagonals(problem, own.roots) for problem, own in zip(problems, traits, strict=True)]

    spares: list[tuple[int, Indexes]] = []
    table = table_rows(problems) if len(problems) > 1 else None
    if isinstance(fixed, Basis) and len(problems) == 1:
        (whole,) = traits
        release = largest == "cheapest" and cheapest_shape(whole, fixed.levels, fixed.columns).released
        traits[0], fixed, y = condensed(whole, fixed, y, release)
        spares = [(int(count), np.array([run])) for run, count in enumerate(whole.lengths - traits[0].lengths)]
    elif isinstance(fixed, Basis) and largest == "cheapest" and shape_of(problems).released:
        traits, table, fixed, y, spares = condensed_jointly(problems, traits, fixed, y)
    parameters = _parameters(problems)
    places = {own: k for k, own in enumerate(parameters)}
    residual = _residual_structure(problems, traits, table, units * np.sqrt(usual_weights), places)
    return System(
        y=y,
        fixed=fixed,
        random=_random_structures(problems, traits, units, sizes, places),
        residual=residual,
        parameters=parameters,
        spares=tuple((count, residual.parameters[np.ix_(runs, runs)]) for count, runs in spares if count),
        least_squares=least_squares,
        column_units=np.repeat(units, columns),
        log_likelihood_shift=float(shift),
        weight_range=(float(roots.min() ** 2), float(roots.max() ** 2)),
    )


def _absorbed(problems: Sequence[Problem], largest: LargestFactor) -> Indexes:
    return np.empty(0, np.intp) if largest == "dense" else absorbed_columns([own.design for own in problems])


def _shapes(problems: Sequence[Problem]) -> Indexes:
    """Each X's rows, and each one's columns."""
    return np.array([own.design.shape for own in problems]).T


def _in_runs(problem: Problem) -> Problem:
    """With each environment's records together."""
    if problem.environments is None:
        return problem
    order = np.argsort(problem.environments.codes, kind="stable")
    effects = tuple(replace(own, levels=own.levels[order]) for own in problem.effects)
    return replace(
        problem, y=problem.y[order], weights=problem.weights[order], design=problem.design[order], effects=effects
    )


def _rows_of(problem: Problem, usual_weight: float) -> Rows:
    classes = problem.environments
    lengths = np.bincount(classes.codes, minlength=len(classes.names)) if classes else np.array([len(problem.y)])
    levels = np.array([own.levels for own in problem.effects], np.intp)
    return Rows(np.sqrt(problem.weights / usual_weight), levels, lengths)


def _mean_diagonals(problem: Problem, roots: Floats) -> dict[str, float]:
    """For each variance name: the mean of its Vₖ's diagonal, over the records that it touches."""
    terms = {id(own.term): own.term for own in problem.effects}
    entries: dict[str, list[Floats]] = {}
    for term in terms.values():
        diagonal = term.diagonal()
        for own in (own for own in problem.effects if own.term is term):
            entries.setdefault(own.variance_name, []).append(
                (np.minimum(roots, 1) ** 2 * diagonal[own.levels])[own.levels >= 0]
            )
    joined = {name: np.concatenate(parts) for name, parts in entries.items()}
    return {name: float(own.mean()) if own.any() else 1.0 for name, own in joined.items()}


def _between(first: RandomEffect, trait: int, second: RandomEffect, other_trait: int) -> Parameter | None:
    if first.name == second.name:
        return Parameter(first.variance_name, min(trait, other_trait), max(trait, other_trait))
    if second.correlated_with == first.name:
        return Parameter(second.covariance_name, trait, other_trait)
    if first.correlated_with == second.name:
        return Parameter(first.covariance_name, other_trait, trait)
    return None


def _parameters(problems: Sequence[Problem]) -> tuple[Parameter, ...]:
    effects = [(own, trait) for trait, problem in enumerate(problems) for own in problem.effects]
    found = {own for first in effects for second in effects if (own := _between(*first, *second))}
    residuals, traits = problems[0].residual_names, range(len(problems))
    found |= {Parameter(name, trait, other) for name in residuals for trait in traits for other in traits[trait:]}
    names = [*(name for own in problems for name in own.variance_names if name not in residuals), *residuals]
    return tuple(sorted(found, key=lambda own: (names.index(own.name), own)))


def _random_structures(
    problems: Sequence[Problem],
    traits: list[Rows],
    units: Floats,
    sizes: list[dict[str, float]],
    places: dict[Parameter, int],
) -> tuple[Structure, ...]:
    by_term: dict[int, list[tuple[RandomEffect, Slot]]] = {}
    starts = offsets_of(np.array([len(own.roots) for own in traits])).tolist()
    for trait, (problem, rows) in enumerate(zip(problems, traits, strict=True)):
        for effect, levels in zip(problem.effects, rows.levels, strict=True):
            touched, root = np.flatnonzero(levels >= 0), sizes[trait][effect.variance_name] ** 0.5
            top, bottom = (int(touched[0]), int(touched[-1]) + 1) if len(touched) else (0, 0)
            loadings = (rows.roots * (levels >= 0))[top:bottom] / root
            span = slice(starts[trait] + top, starts[trait] + bottom)
            slot = Slot(effect.name, trait, span, levels[top:bottom].clip(0), loadings, float(units[trait] / root))
            by_term.setdefault(id(effect.term), []).append((effect, slot))
    structures = []
    for members in by_term.values():
        named = [[_between(one, a.trait, other, b.trait) for other, b in members] for one, a in members]
        parameters = np.array([[places[own] if own else -1 for own in row] for row in named])
        structures.append(Structure(members[0][0].term, tuple(slot for _, slot in members), parameters))
    return tuple(structures)


def _residual_structure(
    problems: Sequence[Problem],
    traits: list[Rows],
    table: list[Indexes] | None,
    units: Floats,
    places: dict[Parameter, int],
) -> Structure:
    levels = np.concatenate(table) if table else np.arange(len(traits[0].roots))
    runs = runs_of(np.concatenate([own.lengths for own in traits]))
    owners = [(name, trait) for trait, own in enumerate(problems) for name in own.residual_names]
    slots = [
        Slot(name, trait, run, levels[run], np.ones(run.stop - run.start), float(units[trait]))
        for (name, trait), run in zip(owners, runs, strict=True)
    ]
    parameters = [
        [places[Parameter(a.name, *sorted((a.trait, b.trait)))] if a.name == b.name else -1 for b in slots]
        for a in slots
    ]
    return Structure(GroupTerm(RESIDUAL, np.arange(levels.max() + 1)), tuple(slots), np.array(parameters))
