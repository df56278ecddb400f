"""Each genetic term's effects and heritabilities, laid along the genome."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.repeats import factorized
from genomerit.data.markers import chromosome_key, is_placed, natural_key
from genomerit.errors import InputError, did_you_mean

UNPLACED = "?"


@dataclass(frozen=True, eq=False)
class Track:
    """A term's loci: its markers, or its blocks."""

    term: str
    loci: pd.DataFrame
    """name, chromosome, position, effect and heritability; for Bayesian markers, inclusion too."""

    @property
    def unit(self) -> str:
        return "block" if self.term == "haplotype" else "marker"

    @cached_property
    def coded(self) -> tuple[Array, list[str], Floats]:
        return _coded(self.loci)

    def is_mapped(self) -> bool:
        """The first locus nearly always tells."""
        return bool(is_placed(self.loci.iloc[:1]).any() or self.coded[2].any())

    def top(self, count: int) -> pd.DataFrame:
        """The loci that explain most, if they explain anything."""
        shares = np.nan_to_num(self.loci["heritability"].to_numpy(float))
        rows = np.flatnonzero((shares > 0) & (shares >= np.partition(shares, -count % len(shares))[-count:].min()))
        return self.loci.take(rows[np.argsort(-shares[rows], kind="stable")[:count]])


def tracks_of(markers: pd.DataFrame, blocks: pd.DataFrame, haplotypes: pd.DataFrame) -> list[Track]:
    """A block stands at its middle, and its effect is the largest of its haplotypes'."""
    tracks = []
    for term, inclusion in (("additive", "inclusion"), ("dominance", "dominance_inclusion")):
        if term in markers and markers[term].notna().any():
            columns = {"marker": "name", term: "effect", f"{term}_heritability": "heritability", inclusion: "inclusion"}
            present = [own for own in ("chromosome", "position", "allele", *columns) if own in markers]
            tracks.append(Track(term, markers[present].rename(columns=columns)))
    if len(blocks):
        loci = blocks.rename(columns={"block": "name"}).assign(
            position=(blocks["start"] + blocks["end"]) / 2, effect=np.nan
        )
        if len(haplotypes):
            effects = haplotypes.groupby("block", sort=False)["effect"]
            low, high = effects.min(), effects.max()
            loci["effect"] = loci["name"].map(high.where(high >= -low, low))
        tracks.append(Track("haplotype", loci))
    return tracks


@dataclass(frozen=True, eq=False)
class Genome:
    labels: list[str]
    """The chromosomes in their natural order, and then UNPLACED if some loci have no place."""
    lengths: Floats
    places: list[tuple[Indexes, Floats]]
    """For each track, its loci's chromosomes and positions. The chromosome is −1 for a locus that is not shown."""

    @classmethod
    def of(cls, tracks: list[Track], only: str | None = None) -> Self:
        coded = [track.coded for track in tracks]
        labels = sorted({label for _, own, _ in coded for label in own if label}, key=natural_key)
        if only is not None:
            if not (chosen := [own for own in labels if chromosome_key(own) == chromosome_key(only)]):
                raise InputError(f"There is no chromosome {only!r}. {did_you_mean(only, labels)}")
            labels = chosen
        ranks, places = {label: k for k, label in enumerate(labels)}, []
        if only is None:
            ranks[""] = len(labels)
        lengths = np.zeros(len(labels) + 2)  # the unplaced loci's, and at −1 those of the loci that are not shown
        for codes, own, positions in coded:
            places.append((np.array([ranks.get(label, -1) for label in own], np.intp)[codes], positions.copy()))
            np.maximum.at(lengths, *places[-1])
        # Loci without a place follow the rest in the order of the file, as densely as those are laid.
        for chromosomes, positions in places:
            if loose := np.count_nonzero(unplaced := chromosomes == len(labels)):
                span = lengths[:-2].sum() / max(len(unplaced) - loose, 1) * loose
                lengths[-2] = lengths[-2] or span or loose
                positions[unplaced] = np.arange(1, loose + 1) * (lengths[-2] / loose)
        labels += [UNPLACED] * bool(lengths[-2])
        return cls(labels, lengths[: len(labels)], places)

    @property
    def mapped(self) -> bool:
        return self.labels != [UNPLACED]


def _coded(loci: pd.DataFrame) -> tuple[Array, list[str], Floats]:
    """Codes into a list of chromosomes, whose last is the empty one of the loci without a place, and positions."""
    codes, labels = factorized(loci["chromosome"])
    positions = np.nan_to_num(loci["position"].to_numpy(float, na_value=np.nan))
    named = is_placed(pd.DataFrame({"chromosome": labels, "position": 1}))
    codes = np.where(named[codes] & (positions > 0), codes, len(labels))
    used = np.bincount(codes, minlength=len(labels))
    return (
        codes,
        [*(str(own) * bool(count) for own, count in zip(labels, used, strict=False)), ""],
        positions * (codes < len(labels)),
    )
