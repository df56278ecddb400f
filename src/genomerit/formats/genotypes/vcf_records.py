"""Whole lines of a VCF file to markers, calls, phase and dosages."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Indexes, offsets_of
from genomerit.data.collector import Collector
from genomerit.data.markers import COLUMNS, marker_table
from genomerit.formats.genotypes import vcf_scanner as scanner
from genomerit.formats.genotypes.cell_scanner import scan_field

Markers = list[list[Any]]
"""The columns of a marker table."""

_ROUNDING = 0.011  # dosages are often sums of rounded probabilities
_BAD_DOSAGE = -1
_FAULTS = {
    scanner.TOO_FEW: "the line ends before the call of {sample}. Is the file cut short? Copy it again",
    scanner.TOO_MANY: "there are more calls than the header has individuals. Write the file again",
    scanner.BAD_CALL: "the call of {sample} is {cell}, which is not a genotype such as 0/1, 0|1 or ./.; correct it",
    scanner.BAD_ALLELE: "the call of {sample} is {cell}, but the record does not list that allele. Correct it",
    scanner.OTHER_PLOIDY: "the call of {sample} is {cell}, which is neither haploid nor of ploidy {ploidy}. "
    "Check --ploidy; several ploidies cannot be mixed",
    _BAD_DOSAGE: "the call of {sample} is {cell}, whose DS is not a dosage of 0 to {ploidy}. Correct it",
}


class LineError(Exception):
    """A fault at a line of a chunk. Only the reader, which takes the chunks in order, knows its line in the file."""

    def __init__(self, line: int, complaint: str) -> None:
        self.line, self.complaint = line, complaint


@dataclass(frozen=True, eq=False)
class Records:
    lines: int
    markers: Markers
    calls: Array
    phase: Array
    dosages: Array | None
    phase_sets: bool

    def add_to(self, collector: Collector, first: int) -> None:
        if len(self.calls):
            collector.make_room(first + len(self.calls))
            if self.dosages is None:
                collector.put_codes(first, 0, self.calls.T, self.phase.T)
            else:
                collector.put_amounts(first, 0, self.dosages.T, self.calls.T, self.phase.T)


class _Outline(NamedTuple):
    """All but the calls, with a row for each marker."""

    line_count: int
    markers: Markers
    table: Array
    """As `scan_records` takes it."""
    lines: Array
    dosage_fields: dict[int, int]
    phase_sets: bool


def allele_rows(alts: Indexes) -> tuple[Indexes, Indexes]:
    """For each ALT of each record, the record and the allele's number."""
    variant = np.repeat(np.arange(len(alts)), alts)
    return variant, np.arange(1, len(variant) + 1) - offsets_of(alts)[variant]


def by_allele(records: Markers, alts: Indexes) -> tuple[Markers, Indexes, Indexes]:
    """A marker for each of a record's ALTs, which are listed with commas, and their `allele_rows`."""
    variant, counted = allele_rows(alts)
    if len(variant) == len(alts):
        return records, variant, counted
    names, chromosomes, positions, _, references = (np.array(own, object)[variant].tolist() for own in records)
    others = ",".join(records[3]).split(",")
    for row in np.flatnonzero(alts[variant] > 1):
        names[row] += "" if names[row] == "." else f":{others[row]}"
    return [names, chromosomes, positions, others, references], variant, counted


def table_of(markers: Markers) -> pd.DataFrame:
    columns = {
        name: np.array(own, np.int64 if name == "position" else object)
        for name, own in zip(COLUMNS, markers, strict=True)
    }
    return marker_table(pd.DataFrame(columns, dtype=object).assign(position=columns["position"]))


def refuse_swelling(calls: int, size: int, line: int) -> None:
    """Too many calls for the bytes that hold them: do not make room for them."""
    if calls > 64 * size + (1 << 28):
        raise LineError(line, "the records from here on list too many alleles")


def ploidy_in(record: bytes) -> int:
    """The most alleles in one call, and at least 2."""
    calls = {cell.partition(b":")[0].lstrip(b"/|") for cell in record.split(b"\t")[9:]}
    return max([2, *(own.count(b"/") + own.count(b"|") + 1 for own in calls)])


def _field_of_dosages(keys: str, line: int) -> int:
    """-1 if there is none."""
    listed = keys.split(":")
    if listed[0] != "GT" and ("DS" not in listed or "GT" in listed):
        raise LineError(line, f"the record's FORMAT is {keys!r}, and it must start with GT, or else have DS")
    return listed.index("DS") if "DS" in listed else -1


def _outline(data: Array, individuals: int) -> _Outline:
    # If there are more records than this, one of these is too short, which stops the reading.
    found, leads = np.empty((len(data) // (10 + individuals) + 2, 5), np.intp), np.empty(len(data), np.uint8)
    line, count, used, broken = scanner.find_records(data, found, leads)
    if broken:
        raise LineError(line, "this is not a whole VCF record. Is the file cut short? Copy it again")
    cells, (lines, positions, starts, ends, alts) = (
        str(leads[:used].data, "utf-8", "replace").split("\t"),
        found[:count].T,
    )
    chromosomes, names, references, others, keys = (cells[k:-1:5] for k in range(5))
    markers, variant, counted = by_allele([names, chromosomes, positions.tolist(), others, references], alts)
    fields_by_keys = {own: _field_of_dosages(own, lines[keys.index(own)]) for own in dict.fromkeys(keys)}
    phase_sets = any("PS" in own.split(":") for own in fields_by_keys)
    alleles = [
        (1 if own == "." else size + 1) * (key[:3] in ("GT", "GT:"))
        for own, size, key in zip(others, alts.tolist(), keys, strict=True)
    ]
    table, lines = np.array([starts, ends, alts, alleles], np.intp).T[variant], lines[variant]
    table[:, 2] = counted
    fields = {}
    if max(fields_by_keys.values(), default=-1) >= 0:
        fields = {row: field for row, k in enumerate(variant) if (field := fields_by_keys[keys[k]]) >= 0}
    refuse_swelling(len(lines) * individuals, len(data), lines[0] if count else 0)
    return _Outline(line, markers, table, lines, fields, phase_sets)


def parse(ids: Array, ploidy: int, text: bytes, start: int, limit: int) -> Records:
    """The lines of text[start:limit], which ends with a newline."""
    data = np.frombuffer(text, np.uint8)[start:limit]
    line, markers, table, lines, fields, phase_sets = _outline(data, len(ids))
    calls, phase, carried, copies = np.empty((4, len(lines), len(ids)), np.uint8)
    tally = bool(fields) or ploidy != 2
    fault, row, sample = scanner.scan_records(data, table, ploidy, tally, calls, phase, carried, copies)
    dosages = None
    if tally and not fault:
        dosages = counted_copies(calls, carried)
        for row, field in fields.items():
            fault, sample = _read_dosages(data, table[row], field, ploidy, copies[row], dosages[row])
            if fault:
                break
    if fault:
        cells = data[table[row, 0] : table[row, 1]].tobytes().decode(errors="replace").split("\t")
        who, cell = ids[min(sample, len(ids) - 1)], cells[min(sample, len(cells) - 1)][:20]
        complaint = _FAULTS[fault].format(sample=repr(who), cell=repr(cell), ploidy=ploidy)
        raise LineError(lines[row], f"at marker {markers[0][row]!r}, {complaint}")
    return Records(line, markers, calls, phase, dosages, phase_sets)


def _read_dosages(text: Array, record: Array, field: int, ploidy: int, copies: Array, out: Array) -> tuple[int, int]:
    """Replace a record's counts by its DS, where that is given. Returns a fault and its sample."""
    start, end, counted, _ = record
    given = np.empty(len(out), np.float32)
    if (cells := scan_field(text[start:end], field, counted - 1, given)) != len(out):
        return scanner.TOO_FEW if cells < len(out) else scanner.TOO_MANY, cells
    sample = take_dosages(given, ploidy, copies, out)
    return (scanner.FINE, 0) if sample is None else (_BAD_DOSAGE, sample)


def counted_copies(calls: Array, carried: Array) -> Array:
    return np.where(calls == scanner.MISSING, np.nan, carried.astype(np.float32))


def take_dosages(given: Array, ploidy: int, copies: Array, out: Array) -> int | None:
    """Put a record's DS in `out`, where it is given. Returns the first sample whose DS is no dosage, if any."""
    given[copies == 1] *= ploidy  # a haploid's dosage is from 0 to 1
    if (wrong := (given < -_ROUNDING) | (given > ploidy + _ROUNDING)).any():
        return int(wrong.argmax())
    np.copyto(out, given.clip(0, ploidy), where=~np.isnan(given))
    return None
