"""Relationship matrices on disk: the folder that `relationship` writes and `--relationships` reuses or fills.

The summary lists each matrix under a fingerprint of everything it was computed from, with a checksum of its
values. A matrix is used only if both match.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal import isal_zlib

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.errors import InputError
from genomerit.formats import folder as folders
from genomerit.formats.relationships import matrix_files
from genomerit.formats.relationships.matrix_files import IDS, Matrix, id_lines
from genomerit.terms.genomic import MarkerTerm
from genomerit.terms.kernel import KernelTerm, genomic_bases
from genomerit.version import __version__

COMMAND = "relationship"
PART_FOLDERS = "part-*-of-*"

_CHECKED_BYTES = 1 << 26


def fingerprint(term: MarkerTerm) -> str:
    divisor = f"{term.divisor:.12g}"
    if isinstance(term, KernelTerm):
        return hashlib.sha256(repr((term.name, divisor, list(map(fingerprint, term.bases)))).encode()).hexdigest()
    digest = hashlib.sha256(repr((term.name, term.features.shape, divisor)).encode())
    for part in term.features.contents():
        digest.update(part)
    return digest.hexdigest()


@dataclass(frozen=True)
class Identity:
    """What is saved about a matrix beside its values."""

    name: str
    fingerprint: str
    divisor: float
    markers: int

    @classmethod
    def of(cls, term: MarkerTerm) -> Self:
        return cls(term.name, fingerprint(term), term.divisor, genomic_bases([term])[0].features.shape[1])


def checksum(values: Array) -> int:
    found, flat = 0, values.reshape(-1).view(np.uint8)
    for piece in executor.spans(len(flat), _CHECKED_BYTES):
        found = isal_zlib.crc32(flat[piece].data, found)
    return found


def write_ids(ids: Array, folder: Path) -> None:
    (folder / IDS).write_bytes(id_lines(ids))


def write_npy(identity: Identity, matrix: Floats, path: Path) -> dict[str, Any]:
    """Returns the matrix's entry for the summary's `matrices`."""
    with folders.writing_file(path) as partial, partial.open("wb") as stream:
        np.save(stream, matrix)
    return {identity.fingerprint: {"file": path.name, "divisor": identity.divisor, "checksum": checksum(matrix)}}


EXPORTS: dict[str, Callable[[Matrix, str, Path], None]] = {
    "gcta": lambda matrix, name, folder: matrix_files.write_gcta(matrix, folder / name),
    "text": lambda matrix, name, folder: matrix_files.write_text(matrix, folder / f"{name}.tsv"),
}


def check_store(folder: Path) -> None:
    if (folders.read_summary(folder) or {}).get("command") != COMMAND:
        if any(folder.glob(PART_FOLDERS)):
            raise InputError(f"{folder} holds parts of matrices. Join them first, with `genomerit merge`.")
        folders.check_destination(folder, COMMAND)


def reuse_or_fill(folder: Path, term: MarkerTerm, ids: Array) -> None:
    """Give the term its matrix from the folder, or else build it and leave it there beside the others."""
    identity, shape = Identity.of(term), (term.size, term.size)
    entry = (folders.read_summary(folder) or {}).get("matrices", {}).get(identity.fingerprint)
    if entry and (matrix := read_intact(folder / Path(entry["file"]).name, shape, entry["checksum"])) is not None:
        term.matrix = matrix
        progress.count("matrices_reused", 1)
        progress.say(f"Reused {folder / entry['file']}.")
        return
    term.dense()
    if folders.read_summary(folder) is None:
        with folders.publishing(
            folder, {"program": "genomerit", "version": __version__, "command": COMMAND}
        ) as staging:
            write_ids(ids, staging)
    path = folder / f"{term.name}.npy"
    try:
        if path.exists() or (folder / IDS).read_bytes() != id_lines(ids):
            path = folder / f"{term.name}-{identity.fingerprint[:12]}.npy"
            progress.say(f"{folder} had no intact {term.name} matrix for these data and settings; added {path.name}.")
        added = write_npy(identity, term.dense(), path)
        summary = folders.read_summary(folder) or {}
        summary["matrices"] = summary.get("matrices", {}) | added
        folders.write_summary(folder, {**summary, "files": sorted({*summary.get("files", ()), path.name})})
    except OSError as error:
        progress.warn(f"The {term.name} matrix could not be saved in {folder}: {error.strerror}.")


def read_intact(path: Path, shape: tuple[int, ...], expected: int) -> Floats | None:
    try:
        matrix: Floats = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return None
    intact = matrix.shape == shape and matrix.dtype == np.float64 and matrix.flags.c_contiguous
    return matrix if intact and checksum(matrix) == expected else None
