"""PLINK's bed, bim and fam files. The counted allele is A1, the bim's fifth column."""

import csv
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.jit import inline, kernel
from genomerit.compute.packed import LOW_BITS, PER_WORD, Packed, word_count
from genomerit.compute.resources import require_memory
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes.hints import NO_HINTS, Hints

MAGIC = b"\x6c\x1b\x01"
_PIECE_BYTES = 1 << 21
_STAGES = ((8, 0x0000FFFF), (4, 0x00FF00FF), (2, 0x0F0F0F0F), (1, 0x33333333))


@inline
def _transpose(tile: Array) -> None:
    """Each column is 16 × 16 calls of two bits: a square, transposed by swapping ever smaller corners."""
    for step, mask in _STAGES:
        shift = np.uint32(2 * step)
        for k in range(PER_WORD):
            if not k & step:
                upper, lower = tile[k], tile[k + step]
                for i in range(len(upper)):
                    swap = np.uint32((np.uint32(upper[i] >> shift) ^ lower[i]) & mask)
                    upper[i], lower[i] = upper[i] ^ np.uint32(swap << shift), lower[i] ^ swap


@kernel
def _from_bed(bed: Array, width: int, tile: Array, words: Array) -> None:
    for word in range(len(words)):
        for k in range(PER_WORD):
            start, row = (word * PER_WORD + k) * width, tile[k]
            calls = bed[start : start + 4 * len(row)].view(np.uint32)
            for i in range(len(row)):
                row[i] = (~calls[i] & ~LOW_BITS) | ((calls[i] ^ calls[i] >> 1) & LOW_BITS)  # 0, 1, 2, 3 to 2, 3, 1, 0
        _transpose(tile)
        target = words[word]
        for i in range(len(target)):
            target[i] = tile[i & 15, i >> 4]


@kernel
def _to_bed(words: Array, tiles: Array) -> None:
    for word in range(len(words)):
        tile = tiles[word]
        for i, calls in enumerate(words[word]):
            tile[i & 15, i >> 4] = (~calls & ~LOW_BITS) | (~(calls ^ calls >> 1) & LOW_BITS)  # to 3, 2, 0, 1
        _transpose(tile)


def _pieces(calls: Packed) -> list[slice]:
    return executor.spans(len(calls.words), _PIECE_BYTES // (4 * calls.rows) + 1)


def read_bed(path: Path, hints: Hints = NO_HINTS) -> Genotypes:
    bed = path.with_suffix(".bed")
    with files.open_bytes(bed) as stream:
        magic = stream.read(len(MAGIC))
    if magic != MAGIC:
        raise InputError(f"{bed} is not a PLINK bed file with a row a marker. Write it again with `plink --make-bed`.")
    ids, markers = read_fam(path.with_suffix(".fam")), read_bim(path.with_suffix(".bim"))
    width, size = -(-len(ids) // 4), bed.stat().st_size
    if size != len(MAGIC) + width * len(markers):
        raise InputError(
            f"{bed} has {size:,} bytes, but the {len(ids):,} individuals of its fam file and the {len(markers):,} "
            f"markers of its bim file need {len(MAGIC) + width * len(markers):,}. One of the three is cut short or "
            "from another set. Copy all three again."
        )
    require_memory(size, f"Reading {bed}", "Use fewer markers or individuals.")
    calls = Packed.zeros(len(ids), len(markers))

    def work(piece: slice) -> None:
        rows = np.empty((piece.stop - piece.start) * PER_WORD * width + 4, np.uint8)
        with bed.open("rb") as stream:
            stream.seek(len(MAGIC) + piece.start * PER_WORD * width)
            rows[stream.readinto(rows.data) :] = 0xFF  # past the last marker, this reads as code 0
        _from_bed(rows, width, np.empty((PER_WORD, word_count(len(ids))), np.uint32), calls.words[piece])

    executor.run(work, _pieces(calls))
    return Genotypes(ids, markers, calls, source=str(bed))


def _six_columns(path: Path, kinds: dict[int, Any]) -> pd.DataFrame:
    """Text, but for the `kinds` given. Only a faulty file is read line by line, to find the fault."""
    with files.open_text(path) as stream, suppress(ValueError, OverflowError):
        frame = pd.read_csv(
            stream,
            sep=r"\s+",
            header=None,
            dtype=dict.fromkeys(range(6), str) | kinds,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
        )
        if frame.shape[1] == 6 and not frame[5].isin([""]).any():
            return frame
    with files.open_text(path) as stream:
        for number, cells in enumerate(map(str.split, stream), 1):
            if len(cells) not in (0, 6):
                raise InputError(f"{path}, line {number}: there are {len(cells)} columns, not 6. Is it cut short?")
            if cells and kinds.get(3) is float and np.isnan(pd.to_numeric(cells[3], errors="coerce")):
                raise InputError(f"{path}, line {number}: the position {cells[3]!r} is not a number. Correct it.")
    raise InputError(f"{path} is empty or damaged. Copy it again.")


def individual_ids(families: list[str], ids: list[str], path: Path) -> list[str]:
    if len(set(ids)) < len(ids) == len(set(zip(families, ids, strict=True))):
        progress.warn(f"IDs repeat across the families of {path}, so each is called family_individual.")
        return [f"{family}_{own}" for family, own in zip(families, ids, strict=True)]
    return ids


def read_fam(path: Path) -> Array:
    frame = _six_columns(path, {})
    return np.array(individual_ids(frame[0].tolist(), frame[1].tolist(), path), dtype=object)


def read_bim(path: Path) -> pd.DataFrame:
    frame = _six_columns(path, {3: float})
    if not (frame[3].abs() < 2**62).all():
        raise InputError(f"{path} holds a position that is not a finite number. Correct it.")
    return marker_table(
        frame.set_axis(["chromosome", "marker", "morgans", "position", "allele", "other_allele"], axis=1)
    )


def write_bed(genotypes: Genotypes, path: Path) -> None:
    calls = genotypes.calls

    def rows(piece: slice) -> bytes:
        tiles = np.zeros((piece.stop - piece.start, PER_WORD, word_count(calls.rows)), np.uint32)
        _to_bed(calls.words[piece], tiles)
        padded = tiles.view(np.uint8).reshape(len(tiles) * PER_WORD, -1)
        return padded[: calls.columns - piece.start * PER_WORD, : -(-calls.rows // 4)].tobytes()

    with path.open("wb") as stream:
        stream.write(MAGIC)
        stream.writelines(executor.stream(rows, _pieces(calls)))
    write_bim(genotypes.markers, path.with_suffix(".bim"))
    path.with_suffix(".fam").write_bytes("".join(f"{own}\n" for own in fam_lines(genotypes)).encode())


def write_bim(markers: pd.DataFrame, path: Path, columns: int = 6) -> None:
    """A PLINK map is the first four columns."""
    order = ["chromosome", "marker", "morgans", "position", "allele", "other_allele"][:columns]
    bim = markers.assign(morgans="")
    cells = ([str(own or 0) for own in np.asarray(bim[name]).tolist()] for name in order)
    path.write_bytes("\n".join([*map("\t".join, zip(*cells, strict=True)), ""]).encode())


def fam_lines(genotypes: Genotypes) -> list[str]:
    return [f"{own} {own} 0 0 0 -9" for own in genotypes.ids]
