"""The compiled part of the VCF reader: a record's sample columns to call and phase codes."""

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.packed import MISSING as MISSING
from genomerit.data.collector import HETEROZYGOUS, UNPHASED

FINE, TOO_FEW, TOO_MANY, BAD_CALL, BAD_ALLELE, OTHER_PLOIDY = range(6)
_TAB, _COLON, _DOT, _SLASH, _BAR, _ZERO, _COMMA, _NEWLINE, _SPACE = b"\t:./|0,\n "
_STRIDE = 128

LINE, POSITION, START, END, ALTS = range(5)
"""What `find_records` tells of each record. START and END bound its calls."""


@inline
def _line_end(text: Array, at: int) -> int:
    while at + _STRIDE < len(text):  # in strides that the compiler vectorises
        stride, found = text[at : at + _STRIDE], np.uint8(0)
        for k in range(_STRIDE):
            found = np.uint8(found | np.uint8(stride[k] == _NEWLINE))
        if found:
            break
        at += _STRIDE
    while text[at] != _NEWLINE:
        at += 1
    return at


@kernel
def find_records(text: Array, records: Array, leads: Array) -> tuple[int, int, int, bool]:
    """Fill `records`, and copy each one's CHROM, ID, REF, ALT and FORMAT to `leads`, with a tab after each.

    Returns the lines read, the records found, the bytes copied, and whether the last line read is no record.
    """
    at = line = count = used = 0
    while at < len(text) and count < len(records):
        line, end = line + 1, _line_end(text, at)
        following = end + 1
        while end > at and text[end - 1] <= _SPACE:
            end -= 1
        if end > at:
            column = position = digits = commas = 0
            named = text[at] != _TAB
            while at < end and column < 9:
                byte = text[at]
                if column == 1 and byte != _TAB:
                    position, digits = 10 * position + byte - _ZERO, digits + (1 if _ZERO <= byte <= _ZERO + 9 else 99)
                elif column != 1 and not 5 <= column <= 7:
                    leads[used], used, commas = byte, used + 1, commas + (column == 4 and byte == _COMMA)
                column, at = column + (byte == _TAB), at + 1
            if column < 9 or not named or not 0 < digits < 19:
                return line, count, used, True
            own = records[count]
            own[LINE], own[POSITION], own[START], own[END], own[ALTS] = line, position, at, end, commas + 1
            count += 1
        at = following
    return line, count, used, False


@inline
def _scan_fixed_width(cells: Array, calls: Array, phase: Array) -> bool:
    """Diploid biallelic calls with nothing after them, four bytes each, in a loop that the compiler vectorises."""
    wrong = tabs = np.uint32(0)
    for sample in range(len(calls)):
        cell = np.uint32(cells[sample])
        first, mark, second = np.uint32(cell & 0xFF), np.uint32(cell >> 8 & 0xFF), np.uint32(cell >> 16 & 0xFF)
        wrong |= np.uint32(((first | 1) != _ZERO + 1) & (first != _DOT))
        wrong |= np.uint32(((second | 1) != _ZERO + 1) & (second != _DOT))
        wrong |= np.uint32((mark != _BAR) & (mark != _SLASH))
        wrong, tabs = np.uint32(wrong), np.uint32(tabs + np.uint32(np.uint32(cell >> 24) == _TAB))
        call = np.uint32(MISSING if (first == _DOT) | (second == _DOT) else (first & 1) + (second & 1))
        calls[sample] = call
        phase[sample] = (np.uint32(first & 1 if mark == _BAR else UNPHASED)) if call == HETEROZYGOUS else np.uint32(0)
    return bool(wrong == 0 and tabs == len(calls) - 1)  # the last cell ends with the line


@inline
def _scan(
    text: Array, counted: int, alleles: int, ploidy: int, calls: Array, phase: Array, counts: Array, sizes: Array
) -> tuple[int, int]:
    """Any GT that leads its cell; `text` ends with the line end. Haploids are homozygous; half calls are missing."""
    at, end = 0, len(text) - 1
    for sample in range(len(calls)):
        if at > end:
            return TOO_FEW, sample
        copies = carried = first = 0
        missing, phased = False, True
        at += text[at] == _BAR or text[at] == _SLASH  # VCF 4.4 may mark the first allele's phase
        while True:
            allele, start = 0, at
            while _ZERO <= text[at] <= _ZERO + 9 and at - start < 6:
                allele, at = 10 * allele + text[at] - _ZERO, at + 1
            if at == start:
                if text[at] != _DOT:
                    return BAD_CALL, sample
                missing, at = True, at + 1
            if allele >= alleles:
                return BAD_ALLELE, sample
            first = first if copies else int(allele == counted)
            copies, carried = copies + 1, carried + (allele == counted)
            if text[at] != _BAR and text[at] != _SLASH:
                break
            phased, at = phased and text[at] == _BAR, at + 1
        if at < end and text[at] != _TAB and text[at] != _COLON:
            return BAD_CALL, sample
        if copies != ploidy and copies != 1 and not missing:
            return OTHER_PLOIDY, sample
        while at < end and text[at] != _TAB:
            at += 1
        at += 1
        calls[sample] = MISSING if missing else (carried > 0) + (carried == copies)
        counts[sample], sizes[sample] = carried * (ploidy if copies == 1 else 1), 0 if missing else copies
        phase[sample] = (first if phased and ploidy == 2 else UNPHASED) if calls[sample] == HETEROZYGOUS else 0
    return (FINE, 0) if at > end else (TOO_MANY, len(calls))


@kernel
def scan_records(
    text: Array, records: Array, ploidy: int, tally: bool, calls: Array, phase: Array, counts: Array, sizes: Array
) -> tuple[int, int, int]:
    """Fill a row for each (start, end, counted allele, alleles). Returns a fault, with its row and sample.

    A record of 0 alleles has no GT. Only with `tally` are the allele counts and each call's ploidy sure to be filled.
    """
    for row in range(len(records)):
        start, end, counted, alleles = records[row]
        line = text[start : end + 1]
        if alleles == 0:
            calls[row, :], phase[row, :], sizes[row, :] = MISSING, 0, 0
        elif not (
            alleles == 2
            and not tally
            and len(line) == 4 * calls.shape[1]
            and _scan_fixed_width(line.view(np.uint32), calls[row], phase[row])
        ):
            fault, sample = _scan(line, counted, alleles, ploidy, calls[row], phase[row], counts[row], sizes[row])
            if fault != FINE:
                return fault, row, sample
    return FINE, 0, 0
