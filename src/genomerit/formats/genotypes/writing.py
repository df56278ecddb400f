"""What the writers share: each line is a lead, then for each call one of a few spellings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes, offsets_of
from genomerit.compute.compiling.jit import helper, kernel
from genomerit.compute.packed import MISSING, PER_WORD
from genomerit.data.collector import BLOCK_CALLS
from genomerit.data.genotypes import Genotypes
from genomerit.formats import bgzf

_STEP = 8  # bytes are copied so many at a time, and the next text overwrites the surplus


@dataclass(frozen=True, eq=False)
class Texts:
    """Byte strings laid end to end, with `_STEP` spare bytes after them."""

    data: Array
    offsets: Indexes

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        data = np.frombuffer(bytearray().join([*texts, bytes(_STEP)]), np.uint8)
        return cls(data, offsets_of(np.fromiter(map(len, texts), np.intp, len(texts))))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, other: Self) -> Self:
        end = self.offsets[-1]
        return type(self)(np.append(self.data[:end], other.data), np.append(self.offsets[:-1], other.offsets + end))


@dataclass(frozen=True, eq=False)
class Cells:
    """The cell in a row and column is spellings[codes + firsts]. `firsts` is broadcast."""

    spellings: Texts
    codes: Array
    firsts: Array | int = 0

    def beside(self, other: Self) -> Self:
        """Each cell followed by the other's."""
        codes = np.stack([self.codes, other.codes.astype(np.intp) + len(self.spellings)], axis=2)
        return type(self)(self.spellings + other.spellings, codes.reshape(len(codes), -1))


@helper
def _copy(source: Array, offsets: Array, number: int, out: Array, at: np.uint64) -> np.uint64:
    start, size = offsets[number], offsets[number + 1] - offsets[number]
    for k in range(0, size, _STEP):
        out[at + np.uint64(k)] = source[start + k]
    return at + np.uint64(size)


@kernel
def _spell(
    codes: Array, firsts: Array, short: Array, texts: Array, offsets: Array, leads: Array, starts: Array, out: Array
) -> int:
    """Element k of `texts`, `leads` and `out` is the 8 bytes from byte k on. There is one more lead than rows.

    `short` is empty, or holds each text with its length in the last byte. Four are then loaded before any is stored,
    since a processor may make a load wait for the address of every store before it.
    """
    at, last = np.uint64(0), np.uint64(8 * (_STEP - 1))
    fours = codes.shape[1] // 4 if len(short) else 0
    for row in range(len(codes)):
        at, own, first = _copy(leads, starts, row, out, at), codes[row], firsts[row]
        for k in range(fours):
            a = short[np.uint64(own[4 * k] + first[4 * k])]
            b = short[np.uint64(own[4 * k + 1] + first[4 * k + 1])]
            c = short[np.uint64(own[4 * k + 2] + first[4 * k + 2])]
            d = short[np.uint64(own[4 * k + 3] + first[4 * k + 3])]
            out[at], at = a, at + (a >> last)
            out[at], at = b, at + (b >> last)
            out[at], at = c, at + (c >> last)
            out[at], at = d, at + (d >> last)
        for k in range(4 * fours, len(own)):
            at = _copy(texts, offsets, own[k] + first[k], out, at)
    return int(_copy(leads, starts, len(codes), out, at))


def lines(leads: Iterable[bytes], cells: Cells, end: bytes = b"\n") -> memoryview:
    first, *rest = leads
    between, spellings = Texts.of([first, *(end + own for own in rest), end]), cells.spellings
    firsts, sizes = np.broadcast_to(cells.firsts, (len(rest) + 1, cells.codes.shape[1])), np.diff(spellings.offsets)
    assert firsts.shape == cells.codes.shape  # the kernel does not check
    if sizes.max() < _STEP:
        short = _steps(spellings.data)[spellings.offsets[:-1]]
        short.view(np.uint8)[_STEP - 1 :: _STEP], room = sizes, firsts.size * sizes.max()
    else:
        short, room = np.empty(0, np.uint64), sizes[cells.codes + firsts].sum()
    out = np.empty(room + len(between.data), np.uint8)
    texts = _steps(spellings.data), spellings.offsets, _steps(between.data), between.offsets
    return out[: _spell(cells.codes, firsts, short, *texts, _steps(out))].data


def _steps(data: Array) -> Array:
    return np.ndarray(len(data) - _STEP + 1, np.uint64, data.data, strides=(1,))


def write_pieces(
    path: Path, head: bytes, text_of: Callable[[slice], memoryview], pieces: list[slice], compressed: bool = False
) -> None:
    """In BGZF, which is also gzip, if that is asked for or the name ends in .gz or .bgz."""
    compressed |= path.suffix.lower() in (".gz", ".bgz")

    def encoded(text: bytes | memoryview) -> bytes | memoryview:
        return bgzf.compress(text) if compressed else text

    with path.open("wb") as stream:
        stream.write(encoded(head))
        stream.writelines(executor.stream(lambda piece: encoded(text_of(piece)), pieces))
        stream.write(bgzf.END if compressed else b"")


def write_lines(
    path: Path, header: str | None, leads: Sequence[str], cells_of: Callable[[slice], Cells], pieces: list[slice]
) -> None:
    head = b"" if header is None else f"{header}\n".encode()
    write_pieces(path, head, lambda piece: lines(map(str.encode, leads[piece]), cells_of(piece)), pieces)


def _individuals(genotypes: Genotypes) -> list[slice]:
    return executor.spans(genotypes.shape[0], max(BLOCK_CALLS // genotypes.shape[1], PER_WORD // 4))


def write_calls(
    path: Path,
    header: str | None,
    leads: Sequence[str],
    genotypes: Genotypes,
    spellings: Texts,
    firsts: Array | int = 0,
) -> None:
    """A line an individual. Each marker's four spellings start at its `firsts`."""
    calls = genotypes.calls
    write_lines(
        path, header, leads, lambda rows: Cells(spellings, calls.row_codes(rows), firsts), _individuals(genotypes)
    )


def write_dosages(
    path: Path, header: str, leads: Sequence[str], genotypes: Genotypes, mark: bytes, missing: bytes
) -> None:
    """A line an individual, with the mark before each number."""

    def cells_of(rows: slice) -> Cells:
        cells = dosage_cells(genotypes.take_individuals(np.arange(rows.start, rows.stop)), slice(None), mark, missing)
        return replace(cells, codes=np.ascontiguousarray(cells.codes.T))

    if genotypes.amounts:
        write_lines(path, header, leads, cells_of, _individuals(genotypes))
    else:
        write_calls(path, header, leads, genotypes, _numerals(mark, 2, 1, missing))


@cache
def _numerals(mark: bytes, most: int, steps: int, missing: bytes) -> Texts:
    return Texts.of([*(mark + b"%g" % (own / steps) for own in range(most + 1)), mark + missing])


def dosage_cells(genotypes: Genotypes, markers: slice, mark: bytes, missing: bytes) -> Cells:
    """(markers, individuals), each after the mark that separates them."""
    amounts, gaps = genotypes.amounts, genotypes.calls.codes(markers) == MISSING
    assert amounts
    stored = amounts.stored[markers]
    if stored.dtype.kind == "f":
        distinct, codes = np.unique(stored, return_inverse=True)
        spellings = Texts.of([*np.strings.add(mark, distinct.astype("S14")).tolist(), mark + missing])
    else:
        spellings, codes = _numerals(mark, genotypes.ploidy * amounts.steps, amounts.steps, missing), stored
    return Cells(spellings, np.where(gaps, np.intp(len(spellings) - 1), codes.reshape(gaps.shape)))
