"""The compiled part of the BCF reader, after section 6 of the VCF 4.3 specification."""

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import helper, inline, kernel
from genomerit.compute.packed import MISSING
from genomerit.data.collector import HETEROZYGOUS, UNPHASED
from genomerit.formats.genotypes.vcf_scanner import BAD_ALLELE, FINE, OTHER_PLOIDY

FLOATS, CHARACTERS, LONG = 5, 7, 15
FIXED_BYTES = 32
_BYTES = (0, 1, 2, 4, 0, 4, 0, 1)  # of each type
_TAB, _COMMA, _DOT = b"\t,."

CONTIG, POSITION, ALLELES, GT, GT_TYPE, GT_COUNT, DS, DS_TYPE, DS_COUNT, PS, FACTS = range(11)
"""What `find_records` tells of each record. GT, DS and PS are where those fields' values start, or 0."""


@helper
def _whole(data: Array, at: int, size: int) -> int:
    """Unsigned. Past the end of the data the last byte repeats, and callers then find that they have overrun."""
    value = np.int64(0)
    for k in range(size):
        value |= np.int64(data[min(at + k, len(data) - 1)]) << 8 * k
    return int(value)


@helper
def _typed_whole(data: Array, at: int) -> tuple[int, int]:
    size = _BYTES[_whole(data, at, 1) & 3]
    return _whole(data, at + 1, size), at + 1 + size


@helper
def _vector(data: Array, at: int) -> tuple[int, int, int]:
    """Its type, its length, and where its values start."""
    byte = _whole(data, at, 1)
    count, start = _typed_whole(data, at + 1) if byte >> 4 == LONG else (byte >> 4, at + 1)
    return byte & 7, count, start


@kernel
def find_records(
    data: Array, individuals: int, keys: Array, records: Array, leads: Array
) -> tuple[int, int, int, bool]:
    """Fill `records`, and copy each one's ID, REF and ALT to `leads`, with a tab after each, as VCF spells them.

    `keys` holds the numbers of GT, DS and PS. Returns the whole records found, the bytes that they take, the bytes
    copied, and whether the next record is damaged.
    """
    start = count = used = 0
    while start + FIXED_BYTES <= len(data):
        middle = start + 8 + _whole(data, start, 4)
        end = middle + _whole(data, start + 4, 4)
        if end > len(data):
            break
        own, at = records[count], start + FIXED_BYTES
        own[:] = 0
        own[CONTIG], own[ALLELES] = _whole(data, start + 8, 4), _whole(data, start + 26, 2)
        own[POSITION] = (_whole(data, start + 12, 4) + 1) & 0xFFFFFFFF
        if not own[ALLELES] or _whole(data, start + 28, 3) != individuals:
            return count, start, used, True
        for text in range(1 + own[ALLELES]):
            _, size, at = _vector(data, at)
            if at + size > middle:
                return count, start, used, True
            leads[used] = _DOT
            for k in range(size):
                if data[at + k] == _TAB or (text and data[at + k] == _COMMA):
                    return count, start, used, True
                leads[used + k] = data[at + k]
            used, at = used + max(size, 1) + 1, at + size
            leads[used - 1] = _COMMA if 2 <= text < own[ALLELES] else _TAB
        if own[ALLELES] == 1:
            leads[used], leads[used + 1], used = _DOT, _TAB, used + 2
        at = middle
        for _ in range(_whole(data, start + 31, 1)):
            key, at = _typed_whole(data, at)
            kind, size, at = _vector(data, at)
            for k, field in enumerate((GT, DS)):
                if key == keys[k] and size:
                    own[field], own[field + 1], own[field + 2] = at, kind, size
            own[PS] = at if key == keys[2] else own[PS]
            at += individuals * size * _BYTES[kind]
            if at > end:
                break
        if at != end or (own[GT] and not 1 <= own[GT_TYPE] <= 3) or (own[DS] and own[DS_TYPE] != FLOATS):
            return count, start, used, True
        count, start = count + 1, end
    return count, start, used, False


@inline
def _scan(
    values: Array, width: int, padding: int, counted: int, alleles: int, ploidy: int,
    calls: Array, phase: Array, counts: Array, sizes: Array,
) -> int:  # fmt: skip
    """A value is 2 (allele + 1), plus 1 if it is phased with the one before. No branches, so that it vectorises."""
    faults = np.int32(0)
    for sample in range(len(calls)):
        copies = carried = gaps = loose = strange = np.int32(0)
        for k in range(width):
            value = np.int32(values[width * sample + k])
            there, allele = np.int32(value != np.int32(padding)), np.int32(value >> 1)
            copies, carried = np.int32(copies + there), np.int32(carried + (allele == np.int32(counted + 1)))
            gaps, strange = np.int32(gaps | (there & (allele < 1))), np.int32(strange | (allele > np.int32(alleles)))
            loose = np.int32(loose | (there & ~value & (k > 0)))
        missing = (gaps != 0) | (copies == 0)
        odd = np.int32((copies != np.int32(ploidy)) & (copies != 1) & ~missing)
        faults = np.int32(faults | strange | odd << 1)
        call = np.int32(MISSING if missing else np.int32(carried > 0) + np.int32(carried == copies))
        side = np.int32(np.int32(values[width * sample] >> 1) == np.int32(counted + 1))
        side = np.int32(UNPHASED if (loose != 0) | (ploidy != 2) else side)
        calls[sample], phase[sample] = call, side if call == HETEROZYGOUS else np.int32(0)
        counts[sample] = np.int32(carried * np.int32(ploidy if copies == 1 else 1))
        sizes[sample] = np.int32(0) if missing else copies
    return int(faults)


@kernel
def scan_calls(
    values: Array, width: int, padding: int, counted: int, alleles: int, ploidy: int, out: Array, row: int
) -> int:
    """One record's GT into `row` of the four arrays that the VCF scanner fills, with the same meaning and faults."""
    calls, phase, counts, sizes = out[0, row], out[1, row], out[2, row], out[3, row]
    if width == 2:  # the compiler unrolls a constant width
        faults = _scan(values, 2, padding, counted, alleles, ploidy, calls, phase, counts, sizes)
    else:
        faults = _scan(values, width, padding, counted, alleles, ploidy, calls, phase, counts, sizes)
    return FINE if not faults else BAD_ALLELE if faults & 1 else OTHER_PLOIDY
