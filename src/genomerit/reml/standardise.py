"""Restates problems so that REML is well conditioned and as small as it can be.

Rows are scaled by the roots of their weights, X becomes an orthonormal basis, each trait loses its fitted fixed part
and gets variance 1, and each effect gets mean variance 1. Then no step of the optimiser depends on the units of the
traits, the weights or the covariates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from genomerit.compute.arrays import Floats, Indexes, offsets_of
from genomerit.errors import InputError, some
from genomerit.model.problem import RESIDUAL, Problem, RandomEffect
from genomerit.reml.fixed_part import Basis, SparseDesign
from genomerit.reml.structure import Parameter, Slot, Structure
from genomerit.reml.system import System
from genomerit.terms.term import GroupTerm


@dataclass(frozen=True, eq=False)
class _Rows:
    """One trait's rows, in a run for each environment."""

    roots: Floats
    """Of the weights, where the usual one is 1."""
    levels: Indexes
    """(effects, rows)."""
    runs: list[slice]


def standardised(problems: Sequence[Problem], sparse_design: bool = False) -> System:
    """With `sparse_design`, X stays sparse and each row stays a record, so memory is linear in the records."""
    if len(problems) > 1 and any(own.environments for own in problems):
        raise InputError("--joint and --environment cannot be used together. Fit the traits one at a time.")
    orders = [np.argsort(own.environments.codes, kind="stable") if own.environments else None for own in problems]
    problems = [own if order is None else _reordered(own, order) for own, order in zip(problems, orders, strict=True)]
    usual_weights = np.array([np.exp(np.log(own.weights).mean()) for own in problems])
    traits = [_rows_of(own, usual) for own, usual in zip(problems, usual_weights, strict=True)]
    roots = np.concatenate([own.roots for own in traits])
    design = sparse.csr_array(sparse.diags_array(roots) @ sparse.block_diag([own.design for own in problems], "csr"))
    fixed = SparseDesign(design) if sparse_design else Basis.of(design, some([own.trait for own in problems]))

    counts, columns = np.array([own.design.shape for own in problems]).T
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
    sizes = [_sizes(problem, own.roots) for problem, own in zip(problems, traits, strict=True)]

    parameters = _parameters(problems)
    spare_rows = np.zeros(len(parameters), np.intp)
    if isinstance(fixed, Basis) and len(problems) == 1:
        (whole,) = traits
        if condensed := _condensed(whole, np.column_stack([fixed.matrix, y])):
            traits[0], data = condensed
            fixed, y = replace(fixed, matrix=data[:, :-1].copy()), data[:, -1].copy()
            spare_rows[-len(whole.runs) :] = _lengths(whole.runs) - _lengths(traits[0].runs)
    places = {own: k for k, own in enumerate(parameters)}
    return System(
        y=y,
        fixed=fixed,
        random=_random_structures(problems, traits, units, sizes, places),
        residual=_residual_structure(problems, traits, units * np.sqrt(usual_weights), places),
        parameters=parameters,
        spare_rows=spare_rows,
        least_squares=least_squares,
        column_units=np.repeat(units, columns),
        log_likelihood_shift=float(shift),
        weight_range=(float(roots.min() ** 2), float(roots.max() ** 2)),
    )


def _reordered(problem: Problem, order: Indexes) -> Problem:
    effects = tuple(replace(own, levels=own.levels[order]) for own in problem.effects)
    return replace(
        problem, y=problem.y[order], weights=problem.weights[order], design=problem.design[order], effects=effects
    )


def _runs(lengths: Sequence[int] | Indexes) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(offsets_of(np.asarray(lengths)).tolist())]


def _lengths(runs: list[slice]) -> Indexes:
    return np.array([run.stop - run.start for run in runs])


def _rows_of(problem: Problem, usual_weight: float) -> _Rows:
    classes = problem.environments
    lengths = np.bincount(classes.codes, minlength=len(classes.names)) if classes else np.array([len(problem.y)])
    levels = np.array([own.levels for own in problem.effects], np.intp)
    return _Rows(np.sqrt(problem.weights / usual_weight), levels, _runs(lengths))


def _sizes(problem: Problem, roots: Floats) -> dict[str, float]:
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


def _condensed(rows: _Rows, data: Floats) -> tuple[_Rows, Floats] | None:
    """Rotate records that share all their random levels into their mean and contrasts, so repeats cost little.

    Contrasts have their run's residual variance alone, and a QR factorisation packs their `data` into a few rows.
    """
    parts, extra = [], data.shape[1]
    for run in rows.runs:
        roots, levels, own = rows.roots[run], rows.levels[:, run], data[run]
        _, first, cells = np.unique(levels, axis=1, return_index=True, return_inverse=True)
        if len(roots) - len(first) > extra:
            cells = cells.ravel()
            cell_roots = np.sqrt(np.bincount(cells, roots**2))
            means = sparse.csr_array((roots / cell_roots[cells], (cells, np.arange(len(roots)))))
            between = np.asarray(means @ own)
            own = np.vstack([between, linalg.qr(own - means.T @ between, mode="raw", overwrite_a=True)[1]])
            roots = np.pad(cell_roots, (0, extra))
            levels = np.pad(levels[:, first], ((0, 0), (0, extra)), constant_values=-1)
        parts.append((roots, levels, own))
    each_roots, each_levels, each_data = zip(*parts, strict=True)
    if sum(lengths := [len(own) for own in each_roots]) == len(data):
        return None
    return _Rows(np.concatenate(each_roots), np.hstack(each_levels), _runs(lengths)), np.vstack(each_data)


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
    traits: list[_Rows],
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
    problems: Sequence[Problem], traits: list[_Rows], units: Floats, places: dict[Parameter, int]
) -> Structure:
    if len(problems) == 1:
        levels = np.arange(len(traits[0].roots))
    else:
        table_rows = [own.rows for own in problems if own.rows is not None]
        if len(table_rows) < len(problems):
            raise ValueError("The problems of a joint model need their rows.")
        levels = np.unique(np.concatenate(table_rows), return_inverse=True)[1]
    runs = _runs(np.concatenate([_lengths(own.runs) for own in traits]))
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
