"""FImpute's genotype file: a header, then an ID, a chip and one digit a marker. 3 and 4 are phased heterozygotes."""

from pathlib import Path

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.packed import MISSING
from genomerit.data.collector import HETEROZYGOUS, ON_FIRST, ON_SECOND, UNPHASED, Collector, in_blocks
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import numbered_markers
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import digits, maps
from genomerit.formats.genotypes.hints import Hints

_HETEROZYGOTES = {1: UNPHASED, 3: ON_SECOND, 4: ON_FIRST}
_CALL_AND_PHASE = (
    {0: 0, 2: 2}
    | {digit: HETEROZYGOUS | phase << 2 for digit, phase in _HETEROZYGOTES.items()}
    | dict.fromkeys(range(5, 10), MISSING)  # 6 to 9 know only one allele
)


def _own_listing(path: Path) -> Path:
    return path.with_name(f"{path.name}.snp_info")


def read_fimpute(path: Path, hints: Hints) -> Genotypes:
    file = files.TextFile(path)

    def lines() -> digits.Lines:
        return digits.lines_of(file, 2, is_header=lambda fields: not fields[1:2] or not fields[1].isdecimal())

    beside = [own for own in (_own_listing(path), path.with_name("snp_info.txt")) if own.exists()]
    listing = hints.map or next(iter(beside), None)
    chips = listing and digits.Chips.read(listing, name=0, chromosome=1, position=2, first_chip=3)
    (ids, count), meanings = digits.survey(lines()), digits.meanings(_CALL_AND_PHASE)
    first_chip = next(lines()).lead[1]

    def codes_of(line: digits.Line) -> Array:
        codes = line.decoded(meanings, "FImpute")
        if chips:
            return chips.spread(line, line.lead[1], codes, MISSING)
        if line.lead[1] != first_chip:
            raise InputError(f"{line.place}: this is a second chip. Name FImpute's SNP information file with --map.")
        return digits.of_length(line, codes, count)

    markers = chips.markers if chips else numbered_markers(count)
    collector = Collector(len(ids), len(markers), str(path))
    for start, block in in_blocks(map(codes_of, lines())):
        collector.put_codes(0, start, block & 3, block >> 2)
    genotypes = Genotypes.collected(ids, markers, collector)
    return maps.with_map(genotypes, maps.beside(path)) if maps.beside(path).exists() else genotypes


def write_fimpute(genotypes: Genotypes, path: Path) -> None:
    """As FImpute's input, which has no phase, and whose chromosomes are numbered."""
    genotypes, numbers = digits.in_map_order(genotypes, "FImpute")
    digits.write(path, "ID Chip Call", [f"{own}1 " for own in digits.padded(genotypes.ids)], genotypes)
    listing = genotypes.markers.assign(chromosome=numbers, allele=np.arange(1, len(numbers) + 1))
    maps.write_map(listing, _own_listing(path), ["SNPID", "Chr", "Pos", "Chip1"])
    maps.write_map(genotypes.markers, maps.beside(path))
