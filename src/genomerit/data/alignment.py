"""Genotypes from another file, brought onto a given list of markers and counted alleles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.repeats import factorized
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import ALLELES, chromosome_keys, completed_alleles, is_placed, is_unnamed
from genomerit.errors import InputError, some

_BASES = "ACGT"  # in this order, complements mirror each other
_OTHER_STRAND = str.maketrans(_BASES, _BASES[::-1])
_A, _B = 1, 5  # the codes of Illumina's two allele names
_MANY, _ENOUGH_CANDIDATES = 50, 10
_DOUBTFUL = 0.8  # a tenth of the markers mirrored
_SURE = 5  # standard errors


@dataclass(frozen=True, eq=False)
class Alignment:
    """For each wanted marker, where it is found and how it is stored there."""

    wanted: pd.DataFrame
    columns: Indexes
    """-1 where there is no marker of that name or, for want of a name, at that place."""
    swapped: Mask
    """The other allele is the counted one."""
    flipped: Mask
    """Spelt on the other strand."""
    ambiguous: Mask
    """A/T or C/G, whose letters are the same on both strands."""
    unresolved: Mask
    """Ambiguous in a file that mixes strands, or with too few alleles named to tell, so unusable."""
    mismatched: Mask
    """The alleles are different ones, so unusable."""
    unchecked: Mask
    """One side names no alleles, so the counted allele is taken to be the same."""

    @classmethod
    def of(cls, markers: pd.DataFrame, wanted: pd.DataFrame) -> Self:
        columns = _find(markers, wanted)
        (a, b, c, d), complement = _allele_codes(wanted, markers, columns)
        ours, theirs = np.sign(a) + np.sign(b), np.sign(c) + np.sign(d)
        named, unchecked = (columns >= 0) & (ours * theirs > 0), (columns >= 0) & (ours * theirs == 0)
        lone = named & (ours + theirs == 2)  # each side names one allele, as where a batch is fixed for it
        same, swapped = _agree(a, b, c, d), _agree(a, b, d, c)
        same_if_flipped = _agree(a, b, complement[c], complement[d])
        swapped_if_flipped = _agree(a, b, complement[d], complement[c])
        direct, reverse = named & (same | swapped), named & (same_if_flipped | swapped_if_flipped)
        ambiguous = direct & reverse
        # The unambiguous markers tell the file's strand. If they disagree, nothing tells the ambiguous ones'.
        telling = ~lone & (np.minimum.reduce([complement[own] for own in (a, b, c, d)]) >= 0)
        some_direct, some_flipped = np.any(telling & direct & ~reverse), np.any(telling & reverse & ~direct)
        other_strand = bool(some_flipped and not some_direct)
        flipped = np.where(lone, other_strand, reverse & (~direct | other_strand))
        unresolved = (ambiguous | lone) & some_direct & some_flipped
        if not some_direct and not some_flipped:
            unresolved = lone & (reverse | (np.sum(lone & reverse) > np.sum(lone & direct)))
        if unchecked.any():
            unresolved |= unchecked & (ours > 0) & unidentified(markers)[columns]
        # Two lone alleles that differ are the marker's two, so they swap if both are in the same column.
        differ = lone & ~np.where(flipped, reverse, direct)
        swapped = np.where(differ, (a > 0) == (c > 0), np.where(flipped, swapped_if_flipped, swapped))
        mismatched = named & ~(direct | reverse) & ~(lone & _of_one_kind(a + b, c + d))
        if 2 * np.sum(mismatched & ~lone) > np.sum(named & ~lone):  # another coding, whose A is not the base A
            mismatched |= named & (ours + theirs < 4)
        usable = named & ~mismatched & ~unresolved
        unresolved &= ~mismatched
        return cls(
            wanted,
            columns,
            swapped & usable,
            flipped & usable,
            ambiguous,
            unresolved,
            mismatched,
            unchecked & ~unresolved,
        )

    @property
    def usable(self) -> Mask:
        return (self.columns >= 0) & ~self.mismatched & ~self.unresolved

    def apply(self, genotypes: Genotypes) -> Genotypes:
        """Markers that are absent or unusable become missing calls."""
        if not np.array_equal(self.columns, np.arange(genotypes.shape[1])):
            genotypes = genotypes.take_markers(self.columns.clip(0))
        return replace(genotypes.recoded(self.swapped, ~self.usable), markers=self.wanted)

    def completed(self, markers: pd.DataFrame) -> pd.DataFrame:
        """The wanted markers, with the alleles that only the file names."""
        pairs = np.array([np.asarray(markers[name], object)[self.columns] for name in ALLELES])
        pairs[:, self.flipped] = np.frompyfunc(lambda own: own.translate(_OTHER_STRAND), 1, 1)(pairs[:, self.flipped])
        pairs[:, self.swapped], pairs[:, ~self.usable] = pairs[::-1, self.swapped], ""
        return completed_alleles(self.wanted, pd.DataFrame(pairs.T, columns=ALLELES, dtype=object))

    def report(self, source: str = "the file", absent: bool = True) -> None:
        names = self.wanted["marker"]
        progress.drop("markers", f"absent from {source}", names[(self.columns < 0) & absent])
        progress.drop("markers", f"other alleles in {source}", names[self.mismatched])
        progress.drop("markers", "A/T or C/G in a file of mixed strands", names[self.unresolved & self.ambiguous])
        progress.drop("markers", f"too few alleles named in {source}", names[self.unresolved & ~self.ambiguous])
        kinds = {"swapped": self.swapped, "flipped": self.flipped, "ambiguous": self.ambiguous}
        kinds |= {"absent": self.columns < 0, "unchecked": self.unchecked}
        for kind, chosen in kinds.items():
            progress.count(f"markers_{kind}", int(chosen.sum()))
        if self.swapped.any() or self.flipped.any():
            progress.say(f"Aligned {self.swapped.sum():,} swapped and {self.flipped.sum():,} strand-flipped markers.")

    def checked(self, genotypes: Genotypes, frequencies: Floats) -> Self:
        """Where letters cannot show which allele is counted, hold the file's frequencies against the wanted ones.

        Drift and sampling move a frequency either way alike, but counting the other allele mirrors it about one half.
        """
        own = genotypes.frequencies()[self.columns]
        agreement = np.where(self.swapped, 0.5 - own, own - 0.5) * np.sign(frequencies - 0.5)
        expected = abs(frequencies - 0.5)
        telling = self.usable & ~np.isnan(own) & (expected > 0.1)
        certain, ambiguous = telling & ~self.unchecked & ~self.ambiguous, telling & self.ambiguous

        def kept(chosen: Mask) -> float:
            """1, less twice the share of markers that are mirrored."""
            return float(agreement[chosen].sum() / expected[chosen].sum()) if chosen.sum() >= _MANY else 1

        if (share := kept(chosen := telling & self.unchecked)) < _DOUBTFUL:
            doubt = (
                f"{genotypes.source} seems to count the other allele at about {(1 - share) / 2:.0%} of the markers, "
                f"such as {some(self.wanted['marker'][chosen].iloc[np.argsort(agreement[chosen])[:3]])}, and the files "
                "do not both name their alleles. Name them with --map, or count the same allele in both."
            )
            # Two tables are usually from one source; another breed lowers the share too, and so can a small sample.
            named = (self.wanted["allele"][chosen] != "").any() or (genotypes.markers["allele"] != "").any()
            if share < 0.5 or (named and genotypes.shape[0] >= _ENOUGH_CANDIDATES):
                raise InputError(doubt)
            progress.warn(doubt)
        if kept(certain) < -0.5:  # only a warning, since a donor parent's are mirrored too
            progress.warn(f"The allele frequencies of {genotypes.source} are mirrored. Does its map swap the alleles?")
        if certain.sum() < _MANY or not ambiguous.any():
            return self

        def falls_short(sign: int) -> bool:
            """Whether the A/T and C/G markers agree less than the others do, beyond chance."""
            usual = agreement[certain] - kept(certain) * expected[certain]
            found = sign * agreement[ambiguous] - kept(certain) * expected[ambiguous]
            return bool(found.mean() < -_SURE * usual.std() * np.sqrt(1 / len(found) + 1 / len(usual)))

        if not falls_short(1):
            return self
        chosen = self.ambiguous & self.usable
        if falls_short(-1):  # some are on one strand and some on the other
            swapped, flipped = self.swapped & ~chosen, self.flipped & ~chosen
            return replace(self, swapped=swapped, flipped=flipped, unresolved=self.unresolved | chosen)
        return replace(self, swapped=self.swapped ^ chosen, flipped=self.flipped ^ chosen)


def unidentified(markers: pd.DataFrame) -> Mask:
    """The few markers without allele names in a file that names the rest. They may count either allele."""
    nameless = (np.asarray(markers["allele"]) == "") & (np.asarray(markers["other_allele"]) == "")
    return np.asarray(nameless & (2 * nameless.sum() < len(nameless)))


def _find(markers: pd.DataFrame, wanted: pd.DataFrame) -> Indexes:
    """By name; and by place where a side has no name, or one that was made for a record with several alleles."""
    if np.array_equal(markers["marker"], wanted["marker"]):
        return np.arange(len(wanted))
    columns: Indexes = pd.Index(markers["marker"]).get_indexer(pd.Index(wanted["marker"]))
    lost, spare = np.flatnonzero(columns < 0), np.delete(np.arange(len(markers)), columns[columns >= 0])
    ours, theirs = wanted["position"].to_numpy()[lost], markers["position"].to_numpy()[spare]
    lost, spare = lost[np.isin(ours, theirs) & (ours > 0)], spare[np.isin(theirs, ours)]
    if not len(lost):
        return columns

    def described(table: pd.DataFrame, rows: Indexes) -> pd.DataFrame:
        own = table.iloc[rows]
        first, second = own["allele"].str.upper(), own["other_allele"].str.upper()
        return own.assign(
            row=rows,
            chromosome=chromosome_keys(own),
            unnamed=is_unnamed(own),
            stem=own["marker"].str.split(":").str[0],
            alleles=(first + "/" + second).where(first < second, second + "/" + first),
        )[is_placed(own)]

    pairs = described(wanted, lost).merge(described(markers, spare), on=["chromosome", "position"])
    alike = pairs["alleles_x"] == pairs["alleles_y"]
    alone = ~pairs.duplicated("row_x", keep=False) & ~pairs.duplicated("row_y", keep=False)
    unnamed = pairs["unnamed_x"] | pairs["unnamed_y"]
    pairs = pairs[(unnamed & (alone | alike)) | (alike & (pairs["stem_x"] == pairs["stem_y"]))]
    pairs = pairs.drop_duplicates("row_x", keep=False).drop_duplicates("row_y", keep=False)
    columns[pairs["row_x"].to_numpy(np.intp)] = pairs["row_y"]
    return columns


def _of_one_kind(one: Array, other: Array) -> Mask:
    """Both bases, both not, or A and B."""
    return np.asarray(((one < _B) == (other < _B)) | ((np.minimum(one, other) == _A) & (np.maximum(one, other) == _B)))


def _allele_codes(wanted: pd.DataFrame, markers: pd.DataFrame, columns: Indexes) -> tuple[list[Array], Array]:
    """The two alleles on each side as numbers, 0 for no name, and each number's complement (-1 if it has none)."""
    numbers = {name: number for number, name in enumerate(["", *_BASES, "B"])}

    def numbered(table: pd.DataFrame, name: str) -> Array:
        codes, spellings = factorized(table[name])
        return np.array([numbers.setdefault(own.upper(), len(numbers)) for own in spellings], np.int32)[codes]

    pairs = np.array([[numbered(wanted, own), numbered(markers, own)[columns]] for own in ALLELES])
    pairs *= pairs[0] != pairs[1]  # two alleles that are spelt alike, such as '-' and '-', are not named
    complement = np.full(len(numbers), -1, np.int32)
    complement[:5] = [0, 4, 3, 2, 1]
    return [*pairs[:, 0], *pairs[:, 1]], complement


def _agree(a: Array, b: Array, c: Array, d: Array) -> Mask:
    """a is c and b is d, as far as they are named."""
    conflict = ((a != c) & (a != 0) & (c != 0)) | ((b != d) & (b != 0) & (d != 0))
    return np.asarray(~conflict & (((a == c) & (a != 0)) | ((b == d) & (b != 0))))
