"""VCF, plain or gzipped. The counted allele is ALT, and a record with several ALTs gives a marker for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.data.collector import ON_FIRST, ON_SECOND, UNPHASED, Collector
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import COLUMNS, rows_of
from genomerit.errors import InputError
from genomerit.formats import bgzf, files
from genomerit.formats.genotypes import vcf_records, writing
from genomerit.formats.genotypes.hints import NO_HINTS, Hints
from genomerit.formats.genotypes.vcf_records import LineError, Records

_CHUNK_BYTES = 1 << 20

Piece = tuple[bytes | list[memoryview], float]
"""Some text, or the BGZF blocks that hold it, and the share of the file that it completes (0 if unknown)."""


@contextmanager
def open_pieces(path: Path) -> Iterator[Iterator[Piece]]:
    with files.open_tracked(path) as (stream, raw):
        size = max(path.stat().st_size, 1)
        blocked = bgzf.starts(raw.read(18))
        raw.seek(0)
        texts = bgzf.runs(raw, _CHUNK_BYTES) if blocked else iter(partial(stream.read, _CHUNK_BYTES), b"")
        yield ((text, raw.tell() / size) for text in texts)


def inflated(piece: Piece) -> bytes:
    return piece[0] if isinstance(piece[0], bytes) else bgzf.inflate(piece[0])


def read_vcf(path: Path, hints: Hints = NO_HINTS) -> Genotypes:
    with open_pieces(path) as pieces:
        ids, line, rest = read_header(pieces, path)
        ploidy = hints.ploidy or vcf_records.ploidy_in(rest.lstrip().partition(b"\n")[0])
        records = _records(ids, ploidy, chain([(rest, 0.0)], pieces, [(b"\n", 0.0)]))
        return collect(records, ids, ploidy, path, "line", line)


def collect(
    parts: Iterator[tuple[Records, float]], ids: Array, ploidy: int, path: Path, unit: str, before: int
) -> Genotypes:
    """Each part comes with the share of the file that it completes. Faults are placed by `unit`, after so many."""
    collector, phase_sets = Collector(len(ids), 0, str(path), ploidy), False
    markers: vcf_records.Markers = [[] for _ in COLUMNS]
    with progress.bar(f"Reading {path.name}", 1) as advance:
        done = 0.0
        try:
            for records, share in parts:
                records.add_to(collector, len(markers[0]))
                before, phase_sets = before + records.lines, phase_sets or records.phase_sets
                for column, more in zip(markers, records.markers, strict=True):
                    column.extend(more)
                if share > 2 * done or share > done + 0.01:
                    collector.expect(expected := int(len(markers[0]) / share))
                    collector.make_room(min(expected, 4 * len(markers[0])))  # growing in few steps saves copying
                    advance(-done + (done := share))
        except LineError as error:
            raise InputError(f"{path}, {unit} {before + error.line}: {error.complaint}.") from None
    if not markers[0]:
        raise InputError(f"{path} holds no markers.")
    collector.resize(len(markers[0]))
    genotypes = Genotypes.collected(ids, vcf_records.table_of(markers), collector)
    if phase_sets:
        progress.warn(f"{path} has phase sets (PS), which are not phased with each other, so it is read as unphased.")
    return replace(genotypes, phase=None) if phase_sets else genotypes


def read_header(pieces: Iterator[Piece], path: Path) -> tuple[Array, int, bytes]:
    """The IDs, the number of their line, and the text after it, which holds at least the first record."""
    text, at, number = b"", 0, 0

    def line_end(start: int) -> int:
        nonlocal text
        while (end := text.find(b"\n", start)) < 0:
            if (piece := next(pieces, None)) is None:
                return len(text)
            text += inflated(piece)
        return end + 1

    while (end := line_end(at)) > at:
        line, at, number = text[at:end].removeprefix(b"\xef\xbb\xbf"), end, number + 1
        if line.startswith(b"#CHROM"):
            try:
                ids = line.decode().rstrip().split("\t")[9:]
            except UnicodeError:
                raise InputError(f"{path}, line {number}: the IDs are not UTF-8, which VCF requires.") from None
            if not ids:
                raise InputError(f"{path}, line {number}: the header names no individuals. VCF columns need tabs.")
            line_end(at)
            return np.array(ids, dtype=object), number, text[at:]
        if line.strip() and not line.startswith(b"#"):
            break
    raise InputError(f"{path} has no #CHROM line above its records, so it is not a whole VCF file.")


def _records(ids: Array, ploidy: int, pieces: Iterator[Piece]) -> Iterator[tuple[Records, float]]:
    """Workers inflate and parse the lines inside each piece. The lines that span two pieces are joined here."""
    parse = partial(vcf_records.parse, ids, ploidy)

    def work(piece: Piece) -> tuple[bytes, Records | LineError, bytes, float]:
        text = inflated(piece)
        start, stop = text.find(b"\n") + 1, text.rfind(b"\n") + 1
        try:
            return text[:start], parse(text, start, stop), text[stop:], piece[1]
        except LineError as error:  # raised in its turn, once the lines before it are counted
            return text[:start], error, b"", piece[1]

    begun: list[bytes] = []
    for head, inside, tail, share in executor.stream(work, pieces):
        if head:
            line = b"".join([*begun, head])
            yield parse(line, 0, len(line)), 0
            begun.clear()
        if isinstance(inside, LineError):
            raise inside
        yield inside, share
        begun.append(tail)


def named_rows(genotypes: Genotypes) -> Iterator[tuple[str, int, str, str, str]]:
    """CHROM, POS, ID, REF and ALT. Alleles without names are N and <*>, which stand for any."""
    rows = zip(rows_of(genotypes.markers), (genotypes.means() > 0).tolist(), strict=True)
    for (name, chromosome, position, allele, other), carried in rows:
        yield chromosome or "0", position, name, other or "N", allele or ("<*>" if carried else ".")


def leads_of(genotypes: Genotypes, tail: str = "") -> list[str]:
    return [f"{label}\t{at}\t{name}\t{ref}\t{alt}{tail}" for label, at, name, ref, alt in named_rows(genotypes)]


def call_spellings(genotypes: Genotypes) -> list[str]:
    """The GT of each of the `call_codes`."""
    if (ploidy := genotypes.ploidy) != 2:
        return ["/".join("0" * (ploidy - count) + "1" * count) for count in range(ploidy + 1)] + [
            "/".join("." * ploidy)
        ]
    mark = "|" if genotypes.phase else "/"
    heterozygotes = {ON_SECOND: "0|1", ON_FIRST: "1|0", UNPHASED: "0/1"} if genotypes.phase else {0: "0/1"}
    return [own for _, mixed in sorted(heterozygotes.items()) for own in (f"0{mark}0", mixed, f"1{mark}1", f".{mark}.")]


def call_codes(genotypes: Genotypes, columns: slice) -> Array:
    if (ploidy := genotypes.ploidy) != 2:
        return np.asarray(np.nan_to_num(np.rint(genotypes.dosages(columns).T), nan=ploidy + 1), np.uint8, order="C")
    calls = genotypes.calls.codes(columns)
    return np.asarray(calls + 4 * genotypes.phase.codes(columns)) if genotypes.phase else calls


def is_fractional(genotypes: Genotypes) -> bool:
    return genotypes.amounts is not None and genotypes.amounts.stored.dtype != np.uint8


def header_lines(genotypes: Genotypes) -> list[str]:
    return [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={chromosome}>" for chromosome in contigs_of(genotypes)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *['##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage of ALT">'] * is_fractional(genotypes),
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *genotypes.ids]),
    ]


def contigs_of(genotypes: Genotypes) -> list[str]:
    return list(dict.fromkeys(own or "0" for own in genotypes.markers["chromosome"].unique()))


def write_vcf(genotypes: Genotypes, path: Path) -> None:
    """In BGZF if the name ends in .gz or .bgz. Fractional dosages go in DS."""
    fractional = is_fractional(genotypes)
    spellings = writing.Texts.of([f"\t{own}".encode() for own in call_spellings(genotypes)])

    def cells_of(columns: slice) -> writing.Cells:
        cells = writing.Cells(spellings, call_codes(genotypes, columns))
        return cells.beside(writing.dosage_cells(genotypes, columns, b":", b".")) if fractional else cells

    leads = leads_of(genotypes, "\t.\t.\t.\tGT" + ":DS" * fractional)
    writing.write_lines(path, "\n".join(header_lines(genotypes)), leads, cells_of, genotypes.pieces())
