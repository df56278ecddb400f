"""One relationship matrix with its IDs, as GCTA's files, a square table, or a NumPy array."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.features.centring import finish_symmetric
from genomerit.compute.resources import require_memory
from genomerit.data.table import MISSING_WORDS, as_text
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.genotypes.cell_scanner import UNREAD
from genomerit.formats.genotypes.grid import Grid, Spelling
from genomerit.formats.genotypes.plink_lists import individual_ids
from genomerit.formats.tabular import delimited, tables

IDS = "ids.txt"
"""Beside the arrays in a folder of matrices."""

_GCTA = ".grm.bin"
_NUMBERS = Spelling(
    lambda cell: np.nan if cell.lower() in MISSING_WORDS else UNREAD, "a number", numeric=True, precision=np.float64
)


@dataclass(frozen=True, eq=False)
class Matrix:
    ids: Array
    values: Floats
    markers: Array | int | None = None
    """How many are behind every entry, or behind each one of the lower triangle."""


def _gcta_file(path: Path, suffix: str) -> Path:
    return path.with_name(path.name.removesuffix(_GCTA) + suffix)


def _own_ids(path: Path) -> Path:
    return path.with_suffix(f".{IDS}")


def files_of(path: Path) -> list[Path]:
    return [path, _gcta_file(path, ".grm.id"), _gcta_file(path, ".grm.N.bin"), _own_ids(path), path.with_name(IDS)]


def _room(size: int, path: Path) -> Floats:
    require_memory(8 * size**2, f"Reading the {size:,} × {size:,} matrix in {path}", "Use a machine with more.")
    return np.empty((size, size))


def _lines(path: Path) -> list[str]:
    with files.open_text(path) as stream:
        return [line.strip() for line in stream if line.strip()]


def read_gcta(path: Path) -> Matrix:
    listing, counts = _gcta_file(path, ".grm.id"), _gcta_file(path, ".grm.N.bin")
    rows = [line.split("\t" if "\t" in line else None) for line in _lines(listing)]
    ids = individual_ids([cells[0] for cells in rows], [cells[-1] for cells in rows], listing)
    size = 2 * len(ids) * (len(ids) + 1)
    with files.open_tracked(path) as (_, stream):  # floats can start like a gzip stream
        if path.stat().st_size != size:
            raise InputError(
                f"{path} has {path.stat().st_size:,} bytes, but the {len(ids):,} individuals of {listing.name} need "
                f"{size:,}. One of the two is cut short or from another set."
            )
        values = _room(len(ids), path)
        for k in range(len(ids)):
            values[k, : k + 1] = np.frombuffer(stream.read(4 * k + 4), "<f4")
    finish_symmetric(values, np.zeros(len(ids)), 1)
    markers = np.memmap(counts, "<f4", "r") if counts.is_file() and counts.stat().st_size == size else None
    return Matrix(np.array(ids, object), values, markers)


def write_gcta(matrix: Matrix, path: Path) -> None:
    """The lower triangle by rows in float32, the number of markers behind each entry if known, and the IDs."""
    if blanks := [own for own in matrix.ids if len(own.split()) > 1]:
        raise InputError(f"GCTA's files cannot hold the ID {some(blanks)}, whose blanks would split it. Rename it.")
    with _gcta_file(path, _GCTA).open("wb") as stream:
        stream.writelines(row[:k].astype("<f4").tobytes() for k, row in enumerate(matrix.values, 1))
    if matrix.markers is not None:
        entries = np.broadcast_to(matrix.markers, len(matrix.ids) * (len(matrix.ids) + 1) // 2)
        with _gcta_file(path, ".grm.N.bin").open("wb") as stream:
            stream.writelines(entries[piece].astype("<f4").tobytes() for piece in executor.spans(len(entries), 1 << 20))
    _gcta_file(path, ".grm.id").write_bytes("".join(f"{own}\t{own}\n" for own in matrix.ids).encode())


def read_text(path: Path) -> Matrix:
    grid = Grid.open(path)
    ids = grid.leads[1][:, 0]
    if sorted(ids) != sorted(grid.names):
        raise InputError(f"{path} is not a relationship matrix: it needs the same IDs along the top and down the side.")
    values, column_of = _room(len(ids), path), {name: k for k, name in enumerate(grid.names)}
    order = np.array([column_of[own] for own in ids])
    for start, block in grid.blocks(_NUMBERS):
        values[start : start + len(block)] = block[:, order]
    return Matrix(ids, values)


def write_text(matrix: Matrix, path: Path) -> None:
    """The square matrix with the IDs along the top and down the side; commas if the name ends in .csv, else tabs."""
    mark = "," if path.suffix == ".csv" else "\t"
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write(tables.joined(["id", *matrix.ids], mark) + "\n")
        for name, row in zip(matrix.ids, matrix.values, strict=True):
            numbers = delimited.lines([delimited.number_cells(row)], mark)[:-1].tobytes().decode().replace("\n", mark)
            stream.write(f"{tables.joined([name], mark)}{mark}{numbers}\n")


def read_npy(path: Path) -> Matrix:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError, SyntaxError):
        raise InputError(f"{path} is missing, or is not a whole NumPy array.") from None
    listing = path.with_name(IDS) if path.with_name(IDS).exists() and not _own_ids(path).exists() else _own_ids(path)
    ids = as_text(pd.Series(_lines(listing)))
    if getattr(values, "shape", None) != (len(ids), len(ids)) or values.dtype.kind not in "fiu":
        raise InputError(f"{path} is not a matrix of numbers for the {len(ids):,} individuals of {listing}.")
    return Matrix(ids, values)


def id_lines(ids: Array) -> bytes:
    return "".join(f"{identifier}\n" for identifier in ids).encode()


def write_npy(matrix: Matrix, path: Path) -> None:
    with path.open("wb") as stream:
        np.save(stream, matrix.values)
    _own_ids(path).write_bytes(id_lines(matrix.ids))


FORMATS: dict[str, tuple[tuple[str, ...], Callable[[Path], Matrix], Callable[[Matrix, Path], None]]] = {
    "gcta": ((_GCTA,), read_gcta, write_gcta),
    "npy": ((".npy",), read_npy, write_npy),
    "text": ((".tsv", ".csv", ".txt"), read_text, write_text),
}


def format_of(path: Path, name: str | None) -> str | None:
    """None if the name or the suffix is not a matrix format's."""
    if name is not None:
        return name if name in FORMATS else None
    return next((own for own, (suffixes, _, _) in FORMATS.items() if path.name.endswith(suffixes)), None)


def read_matrix(path: Path, name: str) -> Matrix:
    return checked(FORMATS[name][1](path), str(path))


def checked(matrix: Matrix, source: str) -> Matrix:
    """Finite and symmetric, with distinct IDs."""
    if not (ids := pd.Index(matrix.ids)).is_unique:
        raise InputError(f"{source} has more than one individual called {some(ids[ids.duplicated()].unique())}.")
    for rows in executor.spans(len(ids), 256):
        one, other = matrix.values[rows, rows.start :], matrix.values[rows.start :, rows].T
        if np.isfinite(one).all() and np.array_equal(one, other):  # the usual case, which is quicker to see
            continue
        if (wrong := ~np.isfinite(one) | ~np.isclose(one, other, atol=1e-6)).any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"{source} is not a symmetric matrix of numbers: {ids[rows.start + row]!r} and "
                f"{ids[rows.start + column]!r} have {one[row, column]:g} one way and {other[row, column]:g} the other."
            )
    return matrix
