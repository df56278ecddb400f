"""Part of a PLINK file set, copied without decoding it. The fam's parents and sexes and the bim's map come along."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Mask, offsets_of
from genomerit.compute.compiling.jit import kernel
from genomerit.formats.genotypes.bed import MAGIC
from genomerit.formats.genotypes.plink_lists import Listing

_SUFFIXES = (".bed", ".bim", ".fam")
_BYTES_A_PIECE = 1 << 21


@kernel
def _copy_runs(rows: Array, chosen: Array, runs: Array, out: Array) -> None:
    """runs[k] is the first individual of a run in `rows`, its place in `out`, and its length."""
    for k, row in enumerate(chosen):
        source, target = rows[row], out[k]
        for run in range(len(runs)):
            read, write, left = runs[run, 0], runs[run, 1], runs[run, 2]
            while left:
                if write % 4 or left < 8:
                    target[write // 4] |= (source[read // 4] >> 2 * (read % 4) & 3) << 2 * (write % 4)
                    step = 1
                else:  # whole bytes, bar the last, so that the look ahead stays within the run
                    own, whole, shift = source[read // 4 :], target[write // 4 :], np.uint16(2 * (read % 4))
                    for byte in range(left // 4 - 1):
                        whole[byte] = np.uint16(np.uint16(own[byte]) | np.uint16(own[byte + 1]) << 8) >> shift
                    step = 4 * (left // 4 - 1)
                read, write, left = read + step, write + step, left - step


@dataclass(frozen=True)
class BedFiles:
    """A file set as it was at some moment."""

    bed: Path
    stamps: tuple[tuple[int, int], ...]

    @classmethod
    def at(cls, bed: Path) -> Self | None:
        paths = [bed.with_suffix(suffix) for suffix in _SUFFIXES]
        if bed.suffix != ".bed" or not all(path.is_file() for path in paths):
            return None
        return cls(bed.absolute(), tuple((path.stat().st_size, path.stat().st_mtime_ns) for path in paths))

    def copy(self, path: Path, individuals: Mask, markers: Mask, ids: Array) -> bool:
        """False, with nothing written, if the files have changed or their second column is not the kept `ids`."""
        if self != self.at(self.bed):
            return False
        fam = Listing.read(self.bed.with_suffix(".fam"))
        if list(compress(fam.names(), individuals)) != list(ids):
            return False
        fam.write(path.with_suffix(".fam"), individuals)
        Listing.read(self.bed.with_suffix(".bim")).write(path.with_suffix(".bim"), markers)
        width = -(-len(individuals) // 4)
        starts, stops = np.flatnonzero(np.diff(individuals, prepend=False, append=False)).reshape(-1, 2).T
        runs = np.column_stack([starts, offsets_of(stops - starts)[:-1], stops - starts])

        def kept_rows(piece: slice) -> Array:
            offset, chosen = len(MAGIC) + piece.start * width, np.flatnonzero(markers[piece])
            rows = np.fromfile(self.bed, np.uint8, (piece.stop - piece.start) * width, offset=offset)
            out = np.zeros((len(chosen), -(-len(ids) // 4)), np.uint8)
            _copy_runs(rows.reshape(-1, width), chosen, runs, out)
            return out

        with path.open("wb") as stream:
            stream.write(MAGIC)
            for out in executor.stream(kept_rows, executor.spans(len(markers), _BYTES_A_PIECE // width + 1)):
                out.tofile(stream)
        return True
