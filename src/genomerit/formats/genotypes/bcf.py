"""BCF 2.2: VCF's header as text, and its records in binary. It means what the same VCF file would."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.packed import MISSING
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats.genotypes import bcf_scanner as scanner
from genomerit.formats.genotypes import vcf, vcf_records, writing
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.genotypes.vcf_records import LineError, Records
from genomerit.formats.genotypes.vcf_scanner import BAD_ALLELE

_MAGIC = b"BCF\2\2"
_WHOLES = {1: "i1", 2: "<i2", 3: "<i4"}
_NO_FLOAT = 0x7F800001
_FIXED = struct.Struct("<IIiiiIHHI")
_DAMAGED = "it is cut short or damaged. Copy or write the file again"

Texts = Iterator[tuple[bytes, float]]
"""Each with the share of the file that it completes."""


@dataclass(frozen=True, eq=False)
class _Header:
    ids: Array
    contigs: dict[int, str]
    keys: Array
    """The numbers of GT, DS and PS, or -1."""


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Whole records, as `find_records` describes them."""

    data: bytes
    facts: Array
    leads: list[str]
    share: float


def read_bcf(path: Path, hints: Hints) -> Genotypes:
    with vcf.open_pieces(path) as pieces:
        texts = executor.stream(lambda piece: (vcf.inflated(piece), piece[1]), pieces)
        header, rest = _read_header(texts, path)
        chunks = _chunks(chain([(rest, 0.0)], texts), header, path)
        if (first := next(chunks, None)) is None:
            raise InputError(f"{path} holds no markers.")
        ploidy = hints.ploidy or max(int(first.facts[0, scanner.GT_COUNT]), 2)
        records = ((_parse(own, header, ploidy), own.share) for own in chain([first], chunks))
        return vcf.collect(records, header.ids, ploidy, path, "record", 0)


def _read_header(texts: Texts, path: Path) -> tuple[_Header, bytes]:
    data, start = bytearray(), len(_MAGIC) + 4
    while len(data) < (end := start + int.from_bytes(data[len(_MAGIC) : start], "little")):
        data += (more := next(texts, (None, 0))[0]) or b""
        if not _MAGIC.startswith(data[: len(_MAGIC)]):
            raise InputError(f"{path} is not a BCF file of version 2.2. If it is VCF, add --format vcf.")
        if more is None:
            raise InputError(f"{path}: {_DAMAGED}.")
    text = bytes(data[start:end]).rstrip(b"\0")
    ids, lines = vcf.read_header(iter([(text, 0.0)]), path)[0], text.decode(errors="replace")
    keys = _numbered("FILTER|INFO|FORMAT", lines, {"PASS": 0})
    contigs = {number: name for name, number in _numbered("contig", lines, {}).items()}
    return _Header(ids, contigs, np.array([keys.get(own, -1) for own in ("GT", "DS", "PS")])), bytes(data[end:])


def _numbered(kinds: str, header: str, numbers: dict[str, int]) -> dict[str, int]:
    """Records refer to a name by its IDX, or else by the order in which the header first gives it."""
    following = len(numbers)
    for line in re.findall(rf"^##(?:{kinds})=(<.*)", header, re.MULTILINE):
        plain = re.sub(r'"(?:[^"\\]|\\.)*"', "", line.rstrip())
        if (name := re.search(r"[<,]ID=(.*?)(?:,\s*\w+=|>$)", plain)) and name[1] not in numbers:
            index = re.search(r"[<,]IDX=(\d{1,10})", plain)
            numbers[name[1]] = int(index[1]) if index else following
            following = max(following, numbers[name[1]] + 1)
    return numbers


def _chunks(texts: Texts, header: _Header, path: Path) -> Iterator[_Chunk]:
    rest, before = b"", 0
    for text, share in texts:
        data = rest + text
        facts = np.empty((len(data) // scanner.FIXED_BYTES + 1, scanner.FACTS), np.intp)
        leads = np.empty(2 * len(data), np.uint8)
        count, size, used, broken = scanner.find_records(
            np.frombuffer(data, np.uint8), len(header.ids), header.keys, facts, leads
        )
        if broken or not header.contigs.keys() >= set(facts[:count, scanner.CONTIG].tolist()):
            raise InputError(f"{path}, from record {before + 1} on: {_DAMAGED}.")
        if count:
            yield _Chunk(data, facts[:count], str(leads[:used].data, "utf-8", "replace").split("\t")[:-1], share)
        rest, before = data[size:], before + count
    if rest:
        raise InputError(f"{path}, record {before + 1}: {_DAMAGED}.")


def _parse(chunk: _Chunk, header: _Header, ploidy: int) -> Records:
    facts, individuals = chunk.facts, len(header.ids)
    chromosomes = [header.contigs[own] for own in facts[:, scanner.CONTIG].tolist()]
    listed = [chunk.leads[::3], chromosomes, facts[:, scanner.POSITION].tolist(), chunk.leads[2::3], chunk.leads[1::3]]
    markers, variant, counted = vcf_records.by_allele(listed, np.maximum(facts[:, scanner.ALLELES] - 1, 1))
    vcf_records.refuse_swelling(len(variant) * individuals, len(chunk.data), 1)
    out, dosages = np.empty((4, len(variant), individuals), np.uint8), {}

    def fault(row: int, complaint: str) -> LineError:
        return LineError(variant[row] + 1, f"at marker {markers[0][row]!r}, {complaint}")

    for row, (own, allele) in enumerate(zip(facts[variant].tolist(), counted.tolist(), strict=True)):
        alleles, start, kind, width, ds_start, _, ds_width = own[scanner.ALLELES : scanner.PS]
        if start:
            values = np.frombuffer(chunk.data, _WHOLES[kind], individuals * width, start)
            padding = 1 - (1 << 8 * values.itemsize - 1)
            if found := scanner.scan_calls(values, width, padding, allele, alleles, ploidy, out, row):
                odd = f"is neither haploid nor of ploidy {ploidy}. Check --ploidy; several ploidies cannot be mixed"
                raise fault(
                    row, f"a call {'has an allele that is not listed. Correct it' if found == BAD_ALLELE else odd}"
                )
        elif ds_start:
            out[:, row] = np.c_[[MISSING, 0, 0, 0]]
        else:
            raise fault(row, "there is neither GT nor DS")
        if allele <= ds_width:
            given = np.frombuffer(chunk.data, "<f4", individuals * ds_width, ds_start)[allele - 1 :: ds_width]
            dosages[row] = np.where(np.isnan(given), np.float32(np.nan), given)  # BCF's own NaNs signal
    amounts = vcf_records.counted_copies(out[0], out[2]) if dosages or ploidy != 2 else None
    for row, given in dosages.items():
        assert amounts is not None
        if (sample := vcf_records.take_dosages(given, ploidy, out[3, row], amounts[row])) is not None:
            raise fault(row, f"the DS of {header.ids[sample]!r} is not a dosage of 0 to {ploidy}. Correct it")
    return Records(len(facts), markers, out[0], out[1], amounts, bool(facts[:, scanner.PS].any()))


def _typed(kind: int, count: int) -> bytes:
    """What precedes a vector's values."""
    return bytes([count << 4 | kind]) if count < scanner.LONG else struct.pack("<BBi", 0xF0 | kind, 0x13, count)


def _string(text: str) -> bytes:
    return _typed(scanner.CHARACTERS, len(data := text.encode())) + data


def _values_of(call: str) -> list[int]:
    alleles = [0 if own == "." else 2 * int(own) + 2 for own in call[::2]]
    return [own + ("|" in call and k > 0) for k, own in enumerate(alleles)]


def write_bcf(genotypes: Genotypes, path: Path) -> None:
    if genotypes.markers["position"].max() >= 2**31:
        raise InputError(f"BCF cannot hold positions from {2**31:,} on, and {genotypes.source} has some. Write VCF.")
    individuals, fractional, rows = genotypes.shape[0], vcf.is_fractional(genotypes), list(vcf.named_rows(genotypes))
    contigs = {name: number for number, name in enumerate(vcf.contigs_of(genotypes))}
    values = np.array([_values_of(own) for own in vcf.call_spellings(genotypes)], np.uint8)
    gt, ds = b"\x11\1" + _typed(1, genotypes.ploidy), b"\x11\2" + _typed(scanner.FLOATS, 1)
    size = len(gt) + individuals * genotypes.ploidy + fractional * (len(ds) + 4 * individuals)

    def lead(chromosome: str, position: int, name: str, reference: str, other: str) -> bytes:
        texts = _string(name) + _string(reference) + (b"" if other == "." else _string(other)) + b"\0"  # no FILTER
        place = contigs[chromosome], position - 1, len(reference)
        counts = 0, 1 + (other != "."), individuals | (1 + fractional) << 24
        return _FIXED.pack(_FIXED.size - 8 + len(texts), size, *place, _NO_FLOAT, *counts) + texts + gt

    def records(piece: slice) -> memoryview:
        parts = [[lead(*own) for own in rows[piece]], values.take(vcf.call_codes(genotypes, piece), axis=0)]
        if fractional:
            dosages = np.ascontiguousarray(genotypes.dosages(piece).T, "<f4")
            parts += [[ds] * len(dosages), np.where(np.isnan(dosages), _NO_FLOAT, dosages.view("<u4"))]
        return memoryview(b"".join(chain.from_iterable(zip(*parts, strict=True))))

    first, *rest = vcf.header_lines(genotypes)
    text = "\n".join([first, '##FILTER=<ID=PASS,Description="All filters passed">', *rest, "\0"]).encode()
    writing.write_pieces(path, _MAGIC + struct.pack("<I", len(text)) + text, records, genotypes.pieces(), True)
