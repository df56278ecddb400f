"""BLUPF90's SNP file: an ID, then one digit a marker, with 5 for a missing call. It names no markers."""

from pathlib import Path

from genomerit.compute.packed import MISSING
from genomerit.data.collector import Collector, in_blocks
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import numbered_markers
from genomerit.formats import files
from genomerit.formats.genotypes import digits, maps
from genomerit.formats.genotypes.hints import Hints


def read_blupf90(path: Path, hints: Hints) -> Genotypes:
    file = files.TextFile(path)
    calls = digits.meanings({0: 0, 1: 1, 2: 2, 5: MISSING}, hints.missing_calls)
    ids, count = digits.survey(digits.lines_of(file, 1))
    collector = Collector(len(ids), count, str(path))
    rows = (digits.of_length(line, line.decoded(calls, "BLUPF90"), count) for line in digits.lines_of(file, 1))
    for start, block in in_blocks(rows):
        collector.put_codes(0, start, block)
    return Genotypes.collected(ids, numbered_markers(count), collector)


def write_blupf90(genotypes: Genotypes, path: Path) -> None:
    digits.write(path, None, digits.padded(genotypes.ids), genotypes)
    maps.write_map(genotypes.markers, maps.beside(path))
