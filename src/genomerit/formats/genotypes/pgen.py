"""PLINK 2's pgen, pvar and psam files, through Pgenlib. The counted allele is ALT, with a marker for each."""

import os
import struct
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import repeat
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes, offsets_of
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import MISSING
from genomerit.data.collector import BLOCK_CALLS, ON_FIRST, UNPHASED, Collector
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import plink_lists, vcf, vcf_records
from genomerit.formats.genotypes.hints import Hints

_ABSENT = -9
_MOST_READERS = 8  # each holds an index of the variants
_HEADER_BLOCK = 1 << 16  # variants


def _library() -> Any:
    return files.extra("pgenlib", "pgen")


def read_pgen(path: Path, hints: Hints) -> Genotypes:
    library, pgen = _library(), path.with_suffix(".pgen")
    pvar, psam = _companion(pgen, ".pvar", ".pvar.zst", ".bim"), _companion(pgen, ".psam", ".fam")
    ids = _read_psam(psam)
    try:
        with library.PvarReader(os.fsencode(pvar)) as variants, ExitStack() as opened:
            markers, alts = _markers(variants)
            collector, starts = Collector(len(ids), len(markers), str(pgen)), offsets_of(alts)
            pieces, idle = executor.spans(len(alts), BLOCK_CALLS // len(ids) // 4 + 1), SimpleQueue[Any]()
            for _ in range(min(executor.thread_count(), len(pieces), _MOST_READERS)):
                idle.put(opened.enter_context(library.PgenReader(os.fsencode(pgen), len(ids), pvar=variants)))
            fractions = _may_hold_dosages(pgen)

            def work(piece: slice) -> tuple[int, Array, Array | None, Array | None]:
                reader = idle.get()
                try:
                    calls, phase = _read_calls(reader, piece, alts[piece], len(ids))
                    dosages = _read_dosages(reader, piece, alts[piece], calls) if fractions else None
                    return int(starts[piece.start]), calls, phase, dosages
                finally:
                    idle.put(reader)

            with closing(executor.stream(work, pieces)) as blocks:  # the threads must stop before their readers close
                for first, calls, phase, dosages in blocks:
                    if dosages is None:
                        collector.put_codes(first, 0, calls, phase)
                    else:
                        collector.put_amounts(first, 0, dosages, calls, phase)
    except (RuntimeError, UnicodeError) as error:
        raise InputError(
            f"{pgen} cannot be read with {pvar.name} and {psam.name}: {' '.join(str(error).split())} "
            "One of the three is damaged or from another set. Copy all three again."
        ) from None
    return Genotypes.collected(ids, markers, collector)


def _companion(pgen: Path, *suffixes: str) -> Path:
    for suffix in suffixes:
        if (path := pgen.with_name(pgen.stem + suffix)).exists():
            return path
    raise InputError(f"There is no file {pgen.with_suffix(suffixes[0])}, which {pgen.name} needs.")


def _read_psam(path: Path) -> list[str]:
    with files.open_text(path) as stream:
        rows = [
            (number, cells) for number, line in enumerate(stream, 1) if (cells := line.split()) and line[:2] != "##"
        ]
    headings = rows.pop(0)[1] if rows and rows[0][1][0] in ("#FID", "#IID") else ["#FID", "IID"]
    if not rows:
        raise InputError(f"{path} holds no individuals.")
    for number, cells in rows:
        if len(cells) < len(headings):
            raise InputError(f"{path}, line {number}: there are {len(cells)} columns, not {len(headings)}.")
    own = int(headings[:2] == ["#FID", "IID"])
    return plink_lists.individual_ids([cells[0] for _, cells in rows], [cells[own] for _, cells in rows], path)


def _markers(variants: Any) -> tuple[pd.DataFrame, Indexes]:
    """The marker table, and how many of its rows each variant has."""
    each = range(variants.get_variant_ct())

    def texts(values: Iterable[bytes]) -> list[str]:
        return list(map(bytes.decode, values))

    alts = np.fromiter(map(variants.get_allele_ct, each), np.intp, len(each)) - 1
    references, others = (texts(map(variants.get_allele_code, each, repeat(own))) for own in range(2))
    for k in np.flatnonzero(alts > 1).tolist():
        others[k] = ",".join(texts(variants.get_allele_code(k, own + 1) for own in range(alts[k])))
    names, chromosomes = texts(map(variants.get_variant_id, each)), texts(map(variants.get_variant_chrom, each))
    listed = [names, chromosomes, list(map(variants.get_variant_pos, each)), others, references]
    return vcf_records.table_of(vcf_records.by_allele(listed, alts)[0]), alts


def _may_hold_dosages(pgen: Path) -> bool:
    """Pgenlib does not tell. The storage mode does, or else the header's bits for each variant's type.

    In the usual mode, 0x10, those are 4 unless there is phase or a dosage; of 8, bits 5 and 6 mark one.
    """
    with pgen.open("rb") as stream:
        mode, variants, _, control = struct.unpack("<2xBIIB", stream.read(12).ljust(12))
        if mode != 0x10 or control & 0x38:  # rare layouts
            return bool(mode > 2)
        if not control & 4:
            return False
        stream.seek(8 * -(-variants // _HEADER_BLOCK), os.SEEK_CUR)
        for block in executor.spans(variants, _HEADER_BLOCK):
            size = block.stop - block.start
            if (np.frombuffer(stream.read(size), np.uint8) & 0x60).any():
                return True
            stream.seek(size * (1 + (control & 3)) + (-(-size // 8) if control >> 6 == 3 else 0), os.SEEK_CUR)
    return False


@kernel
def _count_alleles(
    alleles: Array, phased: Array, variant: Indexes, counted: Indexes, calls: Array, phase: Array
) -> None:
    for row in range(len(calls)):
        pairs, known, allele = alleles[variant[row]], phased[variant[row]], np.int32(counted[row])
        own_calls, own_phase = calls[row], phase[row]
        for k in range(len(known)):
            first, second = np.uint8(pairs[2 * k] == allele), np.uint8(pairs[2 * k + 1] == allele)
            own_calls[k] = np.uint8(MISSING) if pairs[2 * k] == _ABSENT else np.uint8(first + second)
            own_phase[k] = np.uint8(0) if first == second else first if known[k] else np.uint8(UNPHASED)


def _read_calls(reader: Any, piece: slice, alts: Indexes, individuals: int) -> tuple[Array, Array | None]:
    """The calls and their phase, as (individuals, markers)."""
    if not reader.hardcall_phase_present() and alts.max() == 1:
        reader.read_range(piece.start, piece.stop, counts := np.empty((len(alts), individuals), np.int8))
        return (counts.view(np.uint8) & MISSING).T, None  # the last two bits of -9 are set
    alleles, phased = np.empty((len(alts), 2 * individuals), np.int32), np.empty((len(alts), individuals), np.bool_)
    reader.read_alleles_and_phasepresent_range(piece.start, piece.stop, alleles, phased)
    calls, phase = np.empty((2, alts.sum(), individuals), np.uint8)
    _count_alleles(alleles, phased.view(np.uint8), *vcf_records.allele_rows(alts), calls, phase)
    return calls.T, phase.T


def _read_dosages(reader: Any, piece: slice, alts: Indexes, calls: Array) -> Array:
    values = np.empty(calls.shape[::-1], np.float32)
    if alts.max() == 1:
        reader.read_dosages_range(piece.start, piece.stop, values)
    else:  # Pgenlib has dosages only for variants with two alleles
        values[:], rows = np.where(calls == MISSING, _ABSENT, calls.view(np.int8)).T, offsets_of(alts)
        for k in np.flatnonzero(alts == 1):
            reader.read_dosages(piece.start + k, values[rows[k]])
    np.copyto(values, np.nan, where=values == _ABSENT)
    return values.round(4).T  # the file's own steps are 1/16,384


def write_pgen(genotypes: Genotypes, path: Path) -> None:
    phase = None if genotypes.amounts else genotypes.phase
    if genotypes.phase and not phase:
        progress.warn("Pgenlib writes dosages or phase, not both, so the phase is lost. --hard-calls would keep it.")
    flags = {"hardcall_phase_present": bool(phase), "dosage_present": bool(genotypes.amounts)}
    with _library().PgenWriter(os.fsencode(path), *genotypes.shape, **flags) as writer:
        for piece in genotypes.pieces():
            calls = genotypes.calls.codes(piece)
            if genotypes.amounts:
                writer.append_dosages_batch(
                    np.ascontiguousarray(np.nan_to_num(genotypes.dosages(piece).T, nan=_ABSENT))
                )
            elif phase:
                sides, alleles = phase.codes(piece), np.empty((len(calls), 2 * calls.shape[1]), np.int32)
                _list_alleles(calls.ravel(), sides.ravel(), alleles.ravel())
                writer.append_partially_phased_batch(alleles, sides != UNPHASED)
            else:
                writer.append_biallelic_batch(calls.view(np.int8))
    lines = ["#CHROM\tPOS\tID\tREF\tALT", *vcf.leads_of(genotypes), ""]
    path.with_suffix(".pvar").write_bytes("\n".join(lines).encode())
    path.with_suffix(".psam").write_bytes("".join(["#IID\tSEX\n", *(f"{own}\tNA\n" for own in genotypes.ids)]).encode())


@kernel
def _list_alleles(calls: Array, phase: Array, alleles: Array) -> None:
    for k in range(len(calls)):
        first = (calls[k] >> 1) | (phase[k] == ON_FIRST)
        alleles[2 * k] = _ABSENT if calls[k] == MISSING else first
        alleles[2 * k + 1] = _ABSENT if calls[k] == MISSING else calls[k] - first
