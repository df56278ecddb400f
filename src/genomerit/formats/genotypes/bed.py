"""PLINK's bed file, with its bim and fam. The counted allele is A1, the bim's fifth column."""

from pathlib import Path

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.packed import LOW_BITS, PER_WORD, Packed, word_count
from genomerit.compute.resources import require_memory
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes.hints import NO_HINTS, Hints
from genomerit.formats.genotypes.plink_lists import fam_lines, read_bim, read_fam, write_bim

MAGIC = b"\x6c\x1b\x01"
_PIECE_BYTES = 1 << 20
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
        for i in range(len(target) // PER_WORD):
            for k in range(PER_WORD):
                target[PER_WORD * i + k] = tile[k, i]
        for i in range(len(target) & -PER_WORD, len(target)):
            target[i] = tile[i & 15, i >> 4]


@kernel
def _to_bed(words: Array, tiles: Array) -> None:
    for word in range(len(words)):
        tile, source = tiles[word], words[word]
        for k in range(PER_WORD):
            row = tile[k]
            for i in range((len(source) - k + PER_WORD - 1) // PER_WORD):
                calls = source[PER_WORD * i + k]
                row[i] = (~calls & ~LOW_BITS) | (~(calls ^ calls >> 1) & LOW_BITS)  # to 3, 2, 0, 1
        _transpose(tile)


def _lanes(individuals: int) -> int:
    """A tile's width, padded so that the vectorised loops leave no remainder."""
    return -(-word_count(individuals) // 32) * 32


def _pieces(calls: Packed) -> list[slice]:
    return executor.spans(len(calls.words), _PIECE_BYTES // (4 * PER_WORD * _lanes(calls.rows)) + 1)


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
    calls, lanes = Packed.zeros(len(ids), len(markers)), _lanes(len(ids))

    def work(piece: slice) -> None:
        rows = np.empty((piece.stop - piece.start) * PER_WORD * width + 4 * lanes, np.uint8)
        with bed.open("rb") as stream:
            stream.seek(len(MAGIC) + piece.start * PER_WORD * width)
            rows[stream.readinto(rows.data) :] = 0xFF  # past the last marker, this reads as code 0
        _from_bed(rows, width, np.empty((PER_WORD, lanes), np.uint32), calls.words[piece])

    executor.run(work, _pieces(calls))
    return Genotypes(ids, markers, calls, source=str(bed))


def write_bed(genotypes: Genotypes, path: Path) -> None:
    calls = genotypes.calls

    def rows(piece: slice) -> bytes:
        tiles = np.zeros((piece.stop - piece.start, PER_WORD, _lanes(calls.rows)), np.uint32)
        _to_bed(calls.words[piece], tiles)
        padded = tiles.view(np.uint8).reshape(len(tiles) * PER_WORD, -1)
        return padded[: calls.columns - piece.start * PER_WORD, : -(-calls.rows // 4)].tobytes()

    with path.open("wb") as stream:
        stream.write(MAGIC)
        stream.writelines(executor.stream(rows, _pieces(calls)))
    write_bim(genotypes.markers, path.with_suffix(".bim"))
    path.with_suffix(".fam").write_bytes("".join(f"{own}\n" for own in fam_lines(genotypes)).encode())
