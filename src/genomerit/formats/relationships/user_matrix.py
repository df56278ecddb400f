"""A relationship matrix from anywhere: a folder of ours, one of `matrix_files`' formats, or a pair of IDs a line."""

from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.resources import require_memory
from genomerit.data.table import Table
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.relationships import matrix_files
from genomerit.formats.relationships.matrix_files import Matrix
from genomerit.formats.tabular import layout
from genomerit.formats.tabular.spreadsheet_text import restore

_COLUMNS = ["first ID", "second ID", "value"]


def matrix_file(place: Path) -> Path:
    """The file that a path means. It may name a folder of one matrix, or GCTA's files by their prefix."""
    if place.is_dir():
        held = sorted(place.glob("*.npy"))
        if len(held) == 1:
            return held[0]
        if not held:
            raise InputError(f"{place} holds no .npy matrix. Give a file, or a folder from `genomerit relationship`.")
        raise InputError(f"{place} holds the matrices {some([own.stem for own in held])}. Give one, as in {held[0]}.")
    gcta = place.with_name(place.name.removesuffix(".id").removesuffix(".grm") + ".grm.bin")
    return gcta if gcta.is_file() and (place.name.endswith(".grm.id") or not place.exists()) else place


def read_user_matrix(path: Path) -> Matrix:
    """Finite and symmetric, with distinct IDs."""
    kind = matrix_files.format_of(path, None) or "text"
    if kind == "text":
        with files.open_text(path) as stream:
            delimiter, sample, _ = layout.sniff(stream)
        rows = list(layout.split_rows(sample, delimiter, path))
        if triplets := _triplets(rows):
            return _read_triplets(path, delimiter, triplets[0][0])
        if len(rows) < 2:
            raise InputError(f"{path} holds no matrix: neither a square table with IDs, nor ID, ID and value a line.")
    return matrix_files.read_matrix(path, kind)


def _triplets(rows: list[layout.Row]) -> list[layout.Row]:
    """The first lines of a list of pairs, under any titles and headings; none if the table is of another kind."""
    rows = [(line, cells) for line, cells in rows if len(cells) >= 3]
    if not rows or any(rows[-1][1][3:]):
        return []
    if len(rows) == 3 and rows[0][1][1:3] == [cells[0] for _, cells in rows[1:]] and rows[0][1][0] != rows[1][1][0]:
        return []  # a square table of two individuals
    ids = {own for _, cells in rows if _is_value(cells[2]) for own in cells[:2]}
    return next((rows[k:] for k, (_, cells) in enumerate(rows) if ids.intersection(cells[:2])), [])


def _is_value(cell: str) -> bool:
    return cell.lstrip("+-−.,")[:1].isdigit()


def _read_triplets(path: Path, delimiter: str, first_line: int) -> Matrix:
    """One triangle or both. A pair that is not listed is unrelated."""
    table = _triplet_table(path, delimiter, first_line)
    ids, first, second = _numbered(table)
    numbers = table.numbers(_COLUMNS[2])
    table.refuse(_COLUMNS[2], np.isnan(numbers), "is not a number. Correct it, or remove the line if it is 0.")
    require_memory(8 * len(ids) ** 2, f"The matrix of the {len(ids):,} individuals in {path}", "Use fewer.")
    values, low, high = np.zeros((len(ids), len(ids))), np.minimum(first, second), np.maximum(first, second)
    values[low, high] = values[high, low] = numbers
    clashes = ~np.isclose(values[low, high], numbers, atol=1e-6)
    table.refuse(_COLUMNS[2], clashes, "differs from a later value for the same pair, so the matrix is not symmetric.")
    if len(lacking := np.delete(ids, first[first == second])):
        raise InputError(f"{path} has no line that relates {some(lacking)} to itself. List the diagonal too.")
    return Matrix(ids, values)


def _triplet_table(path: Path, delimiter: str, first_line: int) -> Table:
    """Millions of lines are usual, so pandas parses them."""
    with files.open_text(path) as stream:
        for _ in range(first_line - 1):
            stream.readline()
        try:
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if delimiter == layout.BLANKS else delimiter,
                header=None,
                dtype={0: object, 1: object},
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            ).dropna(how="all")
        except pd.errors.ParserError as error:
            raise InputError(f"{path} needs two IDs and a value on each line: {str(error).strip()}") from None
    cells = frame.iloc[:, :3].set_axis(_COLUMNS, axis=1)
    table = Table(cells, frame.index.to_numpy() + first_line, str(path), delimiter == ";")
    table.refuse(_COLUMNS[2], frame.iloc[:, 3:].notna().any(axis=1).to_numpy(), "is followed by a fourth cell.")
    return table


def _numbered(table: Table) -> tuple[Array, Indexes, Indexes]:
    """The IDs, and each line's two places among them."""
    codes, distinct = pd.factorize(table.cells[_COLUMNS[:2]].to_numpy(object).T.ravel())
    for name, own in zip(_COLUMNS, codes.reshape(2, -1), strict=False):
        table.refuse(name, own < 0, "is empty. Each line needs two IDs and a value.")
    places, ids = pd.factorize(np.array([restore(layout.cleaned(own)) for own in distinct], object))
    first, second = places[codes].reshape(2, -1)
    return ids, first, second
