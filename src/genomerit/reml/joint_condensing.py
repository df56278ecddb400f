"""Condenses the repeated records of a joint model, as reml/condensing.py does one trait's.

Rows of the table that have the same traits share one rotation, so that their contrasts keep those traits' residual
covariance matrix. A large factor is always released.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of, places_by_code
from genomerit.compute.linear.absorption import Levels
from genomerit.model.problem import Problem
from genomerit.reml.condensing import Rows, Shape, cells_of, condensed_run, runs_of, with_released
from genomerit.reml.fixed_part import Basis


@dataclass(frozen=True, eq=False)
class Pattern:
    """The rows of the table that have just these traits."""

    traits: Indexes
    records: Indexes
    """(traits, rows): each one's place among its trait's records."""
    keys: Indexes
    """The levels of all those traits' effects."""
    cells: tuple[Indexes, Indexes]

    @classmethod
    def each_in(cls, problems: Sequence[Problem]) -> list[Self]:
        """None of them if a row's weight differs between its traits."""
        table = table_rows(problems)
        places = np.full((len(problems), max(own.max() for own in table) + 1), -1)
        weights = np.empty(places.shape[1])
        for trait, own in enumerate(table):
            places[trait, own], weights[own] = np.arange(len(own)), problems[trait].weights
        if any((own.weights != weights[rows]).any() for own, rows in zip(problems, table, strict=True)):
            return []
        (first, codes), found = cells_of(places.clip(max=0)), []
        for row, rows in zip(first, places_by_code(codes), strict=True):
            traits = np.flatnonzero(places[:, row] >= 0)
            keys = np.array(
                [own.levels[places[k, rows]] for k in traits.tolist() for own in problems[k].effects], np.intp
            )
            found.append(cls(traits, places[np.ix_(traits, rows)], keys, cells_of(keys)))
        return found


def table_rows(problems: Sequence[Problem]) -> list[Indexes]:
    """Each trait's records' rows of the table, numbered without gaps."""
    given = [own.rows for own in problems if own.rows is not None]
    if len(given) < len(problems):
        raise ValueError("The problems of a joint model need their rows.")
    numbers = np.unique(np.concatenate(given), return_inverse=True)[1]
    return np.split(numbers, offsets_of(np.array([len(own) for own in given]))[1:-1])


def condensed_shape(problems: Sequence[Problem]) -> Shape | None:
    """None if there are no repeats to condense."""
    if all(len(cells_of(own.effects[0].levels[None])[0]) == len(own.y) for own in problems):
        return None
    widths = np.array([own.design.shape[1] for own in problems])
    rows = sum(
        len(own.traits) * min(own.records.shape[1], len(own.cells[0]) + int(np.sum(widths[own.traits] + 1)))
        for own in Pattern.each_in(problems)
    )
    return Shape(rows, int(widths.sum()), released=True) if rows else None


def condensed_jointly(
    problems: Sequence[Problem], traits: list[Rows], fixed: Basis, y: Floats
) -> tuple[list[Rows], list[Indexes], Basis, Floats, list[tuple[int, Indexes]]]:
    """Each trait's rows and their rows of the table, then X, y, and how many rows each set of traits lost."""
    spans = runs_of(np.array([len(own.roots) for own in traits]))
    factors, others = fixed.levels.basis, np.column_stack([fixed.matrix, y])
    levels_of = [np.unique(factors[own].indices) for own in spans]
    columns_of = [np.flatnonzero(others[own].any(axis=0)) for own in spans]
    parts: list[list[tuple[Array, ...]]] = [[] for _ in traits]
    spares, count = [], 0
    for pattern in Pattern.each_in(problems):
        members = list(zip(pattern.traits, pattern.records, strict=True))
        loose = sparse.csr_array(sparse.hstack([factors[spans[k].start + own][:, levels_of[k]] for k, own in members]))
        given = traits[members[0][0]].roots[members[0][1]]
        values = np.hstack([others[np.ix_(spans[k].start + own, columns_of[k])] for k, own in members])
        roots, keys, data = condensed_run(given, pattern.keys, *pattern.cells, loose, values)
        places = [levels_of[k] for k, _ in members] + [fixed.levels.count + columns_of[k] for k, _ in members]
        owners = np.repeat(np.tile(pattern.traits, 2), [len(own) for own in places])
        for k, own in members:
            rows = np.zeros((len(roots), fixed.columns + 1))
            rows[:, np.concatenate(places)[owners == k]] = data[:, owners == k]
            levels, keys = np.split(keys, [len(traits[k].levels)])
            parts[k].append((roots * traits[k].roots[own[0]] / given[0], levels, count + np.arange(len(roots)), rows))
        spares.append((len(given) - len(roots), pattern.traits))
        count += len(roots)
    joined = [[np.concatenate([part[k] for part in own], axis=int(k == 1)) for k in range(4)] for own in parts]
    data = np.vstack([own[3] for own in joined])
    fixed = replace(with_released(fixed), levels=Levels.none(len(data)), matrix=data[:, :-1].copy())
    condensed = [Rows(roots, levels, np.array([len(roots)])) for roots, levels, _, _ in joined]
    return condensed, [own[2] for own in joined], fixed, data[:, -1].copy(), spares
