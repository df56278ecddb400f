"""From `--matrix` to genetic terms: users' own matrices, named, checked, and matched to individuals by ID."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.linear import dense
from genomerit.compute.resources import require_memory
from genomerit.data.table import as_text
from genomerit.errors import InputError, some
from genomerit.formats.relationships.matrix_files import Matrix, checked
from genomerit.formats.relationships.user_matrix import matrix_file, read_user_matrix
from genomerit.tasks.options.base import alternatives, path
from genomerit.tasks.relationship import Relationships
from genomerit.terms.kernel import GivenTerm

DEFAULT_NAME = "matrix"

_NAME = re.compile(r"[^\W\d][\w-]*")
_NOT_INHERITED = ("dominance", "epistasis", "gaussian")
_INVERSE = re.compile(r"(?<![a-z])[agh]?inv(erse)?(?![a-z])|\.giv\b", re.IGNORECASE)
_LEAST_SLACK, _COARSEST_DIGITS = 1e-4, 3
_ROWS_A_PIECE = 256
_USUAL_DIAGONALS = 0.7, 2.2


@dataclass(frozen=True, eq=False)
class UserMatrix:
    name: str
    ids: Array
    values: Array
    source: str
    heritable: bool

    def term(self, ids: Array) -> GivenTerm:
        """Among these individuals and in their order, unscaled. Every one of them must be in the matrix."""
        rows = pd.Index(self.ids).get_indexer(pd.Index(ids))
        if len(absent := ids[rows < 0]):
            raise InputError(
                f"{self.source} lacks {len(absent):,} of the model's {len(ids):,} individuals: {some(absent, 3)}. "
                f"Its IDs look like {some(self.ids[:2])}. Add them to the matrix, or leave them out of the model."
            )
        progress.drop(f"individuals of the {self.name} term", "not in the model", np.delete(self.ids, rows))
        require_memory(16 * len(ids) ** 2, f"Checking {self.source}", "Use fewer individuals.")
        with progress.stage("relationships"):
            matrix = np.asarray(self.values[np.ix_(rows, rows)], np.float64)
            _symmetrise(matrix)
            _require_semidefinite(matrix, ids, self.source)
        if not _USUAL_DIAGONALS[0] < (size := matrix.diagonal().mean()) < _USUAL_DIAGONALS[1]:
            progress.warn(
                f"The diagonal of {self.source} averages {size:.3g}, but heritabilities take it to be 1 plus "
                "inbreeding. Values and reliabilities are right at any scale; for heritabilities, rescale the matrix."
            )
        return GivenTerm(self.name, matrix, self.heritable)


def read_matrices(given: Any, taken: Collection[str] = ()) -> list[UserMatrix]:
    """`given` is a source, `name=path`, a list of those, or a dict by name. `taken` holds the other terms' names."""
    matrices: list[UserMatrix] = []
    for name, source in _named(given):
        if name is not None and not _NAME.fullmatch(name):
            raise InputError(f"A matrix cannot be called {name!r}. Use a letter, then letters, digits, - and _.")
        if (name or DEFAULT_NAME) in {*taken, *(own.name for own in matrices)}:
            raise InputError(
                f"The name {name or DEFAULT_NAME!r} belongs to another term or column. Choose another, as in "
                "--matrix kinship=FILE."
            )
        matrix, source, label = _read(source, name)
        heritable = not any(own.lower().startswith(_NOT_INHERITED) for own in (name or "", label))
        matrices.append(UserMatrix(name or DEFAULT_NAME, matrix.ids, matrix.values, source, heritable))
        role = "breeding values" if heritable else "`total` but not in breeding values"
        progress.say(f"Read {len(matrix.ids):,} individuals from {source}. Its term counts in {role}.")
        if _INVERSE.search(label):
            progress.warn(f"{source} is named like an inverse, but --matrix takes the relationships themselves.")
    return matrices


def _named(given: Any) -> Iterator[tuple[str | None, Any]]:
    for own in () if given is None else alternatives(given):
        if isinstance(own, Mapping):
            yield from ((str(name), source) for name, source in own.items())
        elif isinstance(own, str) and "=" in own and not path(own).exists():
            name, _, place = own.partition("=")
            yield (name, place) if _NAME.fullmatch(name) else (None, own)
        else:
            yield None, own


def _read(source: Any, name: str | None) -> tuple[Matrix, str, str]:
    """The matrix, what messages call it, and what its maker called it."""
    called = f"the {name} matrix" if name else "the matrix"
    if isinstance(source, str | os.PathLike):
        file = matrix_file(path(source))
        with progress.stage("read"):
            return read_user_matrix(file), str(file), file.name
    if isinstance(source, Relationships):
        held = source.summary["options"]["terms"]
        if len(held) > 1:
            raise InputError(f"These relationships hold the matrices {some(held)}. Build them one at a time.")
        return Matrix(source.ids, source[held[0]]), called, held[0]
    if isinstance(source, pd.DataFrame):
        return checked(_from_frame(source, called), called), called, ""
    raise InputError("A matrix must be a path, a Relationships, or a DataFrame with IDs as its index and columns.")


def _from_frame(frame: pd.DataFrame, source: str) -> Matrix:
    ids, columns = (pd.Index(as_text(pd.Series(axis.to_list()))) for axis in frame.axes)
    if not ids.equals(columns) and not (columns.is_unique and sorted(ids) == sorted(columns)):
        raise InputError(f"The index and the columns of {source} must hold the same IDs, each once.")
    try:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Not every cell of {source} is a number: {error}.") from None
    return Matrix(ids.to_numpy(object), values if ids.equals(columns) else values[:, columns.get_indexer(ids)])


def _symmetrise(matrix: Floats) -> None:
    """The two triangles may differ by rounding."""
    for rows in executor.spans(len(matrix), _ROWS_A_PIECE):
        mean = (matrix[rows, : rows.stop] + matrix[: rows.stop, rows].T) / 2
        matrix[rows, : rows.stop], matrix[: rows.stop, rows] = mean, mean.T


def _require_semidefinite(matrix: Floats, ids: Array, source: str) -> None:
    """Entries rounded to a step δ move the eigenvalues by about δ√n, so only worse than twice that is refused."""
    diagonal = matrix.diagonal()
    if diagonal.min() < 0 or not diagonal.any():
        lowest = diagonal.argmin()
        raise InputError(f"The diagonal of {source} must be positive, but {ids[lowest]!r} has {diagonal[lowest]:g}.")
    size = float(diagonal.mean())
    slack = max(_LEAST_SLACK * size, 2 * np.sqrt(len(matrix)) * _rounding_step(matrix, size))
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += slack
    if dense.factor_in_place(shifted):
        return
    roots = np.sqrt(diagonal + slack)
    for row, own in enumerate(matrix):
        if abs(own[other := int((abs(own) / roots).argmax())]) > roots[row] * roots[other]:
            cause = (
                f"{ids[row]!r} and {ids[other]!r} have {own[other]:g}, which their diagonal entries, "
                f"{diagonal[row]:g} and {diagonal[other]:g}, do not allow. Is it a matrix of distances?"
            )
            break
    else:
        cause = (
            f"it has an eigenvalue below −{slack:.2g}, more than rounding explains. Setting small entries to 0, or "
            "computing each pair from different markers, does that. Build it again without."
        )
    raise InputError(f"As a covariance, {source} must be positive semi-definite, but {cause}")


def _rounding_step(matrix: Floats, size: float) -> float:
    """The last decimal place that the entries use, or 0. Halves and quarters are exact, not rounded."""
    sample = matrix[:: len(matrix) // _ROWS_A_PIECE + 1]
    if not np.any(sample * 64 % 1):
        return 0.0
    first = _COARSEST_DIGITS - round(np.log10(size))
    steps = (10.0**-places for places in range(first, first + 4))
    return next((step for step in steps if np.allclose(sample / step, np.rint(sample / step), 0, 1e-3)), 0.0)
