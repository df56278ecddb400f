"""findhap.f90, version 3: its input files, and the haplotypes.txt that it writes. The digits count its allele A."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.compute.packed import MISSING
from genomerit.data.collector import Collector, in_blocks
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.genotypes import digits, maps
from genomerit.formats.genotypes.hints import NO_HINTS, Hints
from genomerit.formats.tabular import tables

GENOTYPES, HAPLOTYPES, MAP = "genotypes.txt", "haplotypes.txt", "chromosome.data"
ANIMALS, MARKERS = "animal_ids.csv", maps.IN_FOLDER
"""What findhap's own files cannot hold: IDs that are not numbers, chromosome names and alleles."""

_CALLS = digits.meanings({0: 0, 1: 1, 2: 2, 3: MISSING, 4: MISSING, 5: MISSING})  # 3 and 4 know only one allele
_ALLELES = digits.meanings({1: 0, 2: 1, 0: MISSING, 5: MISSING})
_NAME_BYTES = 50


def read_findhap(path: Path, hints: Hints = NO_HINTS) -> Genotypes:
    """Genotypes or haplotypes: the map tells which, since haplotypes have two digits a marker."""
    if path.is_dir():
        path = path / (HAPLOTYPES if (path / HAPLOTYPES).exists() else GENOTYPES)
    if not (listing := hints.map or path.with_name(MAP)).exists():
        raise InputError(f"{path} needs findhap's {MAP}. Put it in the same folder, or name it with --map.")
    chips = digits.Chips.read(listing, name=0, chromosome=1, position=4, first_chip=6)
    file = files.TextFile(path)
    count = len(chips.markers)
    numbers, width = digits.survey(digits.lines_of(file, 3))
    phased = width == 2 * count

    def codes_of(line: digits.Line) -> Array:
        if phased:
            return digits.of_length(line, line.decoded(_ALLELES, "findhap haplotype"), 2 * count).reshape(-1, 2)
        if line.lead[2].lstrip("0") != str(len(line.digits)):
            raise InputError(
                f"{line.place}: there are {len(line.digits):,} calls, but the line announces {line.lead[2]}, "
                f"and {listing} lists {count:,} markers. Is the file cut short?"
            )
        return chips.spread(line, line.lead[1], line.decoded(_CALLS, "findhap"), MISSING)

    collector = Collector(len(numbers), count, str(path))
    for rows, block in in_blocks(map(codes_of, digits.lines_of(file, 3))):
        (collector.put_haplotypes if phased else collector.put_codes)(0, rows, block)
    genotypes = Genotypes.collected(_ids(numbers, path), chips.markers, collector)
    return maps.with_map(genotypes, path.with_name(MARKERS)) if path.with_name(MARKERS).exists() else genotypes


def _ids(numbers: list[str], path: Path) -> list[str]:
    if not (listing := path.with_name(ANIMALS)).exists():
        return numbers
    table = tables.read_table(listing)
    known = dict(zip(table.text("number"), table.text("id"), strict=True))
    if unknown := [number for number in numbers if number not in known]:
        raise InputError(f"{listing} has no ID for the animal {some(unknown)} of {path}. Add a line for each.")
    return [known[number] for number in numbers]


def write_findhap(genotypes: Genotypes, folder: Path) -> None:
    """All that findhap needs for one chip and no pedigree."""
    genotypes, chromosomes = digits.in_map_order(genotypes, "findhap")
    markers, count = genotypes.markers, genotypes.shape[1]
    if long := [name for name in markers["marker"] if len(name.encode()) > _NAME_BYTES]:
        raise InputError(f"findhap takes marker names of up to {_NAME_BYTES} bytes, unlike {some(long, 2)}.")
    numbers = np.arange(1, genotypes.shape[0] + 1)
    if all(re.fullmatch(r"[1-9][0-9]{0,8}", own) for own in genotypes.ids):
        genotypes = genotypes.take_individuals(np.argsort(genotypes.ids.astype(int)))
        numbers = genotypes.ids.astype(int)
    folder.mkdir(exist_ok=True)
    digits.write(folder / GENOTYPES, None, [f"{number:10d}{1:10d}{count:10d} " for number in numbers], genotypes)
    places = np.column_stack([chromosomes, np.arange(1, count + 1) - np.searchsorted(chromosomes, chromosomes)])
    lines = [
        f"{name} {number} {within} {overall} {position} 1 {overall}\n"
        for overall, (name, (number, within), position) in enumerate(
            zip(markers["marker"].tolist(), places.tolist(), markers["position"].tolist(), strict=True), 1
        )
    ]
    # The sexes are unknown, so Xchrom names no chromosome and X is phased like an autosome.
    options = f"4 {chromosomes[-1] + 1} 600 75 3 20000 1 1 0 0\n"
    options += "iters Xchrom maxlen minlen steps maxhap hapout genout damout listout\n"
    (folder / MAP).write_bytes("".join(["SNPname chrome within overall location n_chips chip1\n", *lines]).encode())
    (folder / "pedigree.file").write_bytes("".join(f"F {number} 0 0 20000101\n" for number in numbers).encode())
    (folder / "findhap.options").write_bytes(options.encode())
    tables.write_table(pd.DataFrame({"number": numbers, "id": genotypes.ids}), folder / ANIMALS)
    maps.write_map(markers, folder / MARKERS)
