"""A pedigree's rows as they were written, and the checks that turn them into a `Pedigree`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import descent
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.markers import natural_key
from genomerit.data.pedigree import FEMALE, MALE, UNKNOWN, Pedigree
from genomerit.data.records import near_misses
from genomerit.errors import InputError, some

_LONGEST_LOOP_SHOWN = 12


@dataclass(frozen=True, eq=False)
class PedigreeRows:
    """In file order, with any repeats and loops. '' is an unknown parent, sex or group."""

    ids: Array
    sires: Array
    dams: Array
    lines: Array
    source: str
    sexes: Array
    births: Floats
    sire_groups: Array
    """The group of the row's sire, if he is unknown or has no row."""
    dam_groups: Array
    ignored_codes: int = 0
    """How many different negative parents were read as merely unknown."""

    def __len__(self) -> int:
        return len(self.ids)

    def pedigree(self) -> Pedigree:
        """Parents without a row become founders. Rows that come parents first keep their order."""
        cells = np.concatenate([self.ids, self.sires, self.dams])
        codes, ids = pd.factorize(np.where(cells == "", None, cells))  # type: ignore[call-overload]
        own, *named = codes.reshape(3, -1)
        sires, dams = (self._parents(role, own, parents, ids) for role, parents in zip(_ROLES, named, strict=True))
        order, loop = descent.ancestry(np.arange(len(ids)), sires, dams)
        if len(loop):
            raise InputError(self._loop_message(loop, own, named, ids))
        listed = int(own.max()) + 1
        if listed < len(own):
            repeated = ids[np.bincount(own, minlength=len(ids)) > 1]
            progress.warn(f"{self.source} repeats {some(repeated, 3)}. The rows do not conflict, and were merged.")
        if hint := near_misses(ids[listed:], ids[:listed], "one with a row"):
            progress.warn(
                f"Among the parents that have no row in {self.source}, {hint}"
                "IDs must match exactly, so these count as different individuals."
            )
        groups, sire_groups, dam_groups = self._groups(own, named, sires, dams)
        sexes = _by_animal(own, self.sexes, self.sexes != "", len(ids), "")
        births = _by_animal(own, self.births, ~np.isnan(self.births), len(ids), np.nan)
        pedigree = Pedigree(ids, sires, dams, self.source, sexes, births, groups, sire_groups, dam_groups).take(order)
        _warn_of_doubts(pedigree)
        return pedigree

    def _parents(self, role: str, own: Indexes, named: Indexes, ids: Array) -> Indexes:
        parents = _by_animal(own, named, named >= 0, len(ids), UNKNOWN)
        if len(wrong := np.flatnonzero((named >= 0) & (named != parents[own]))):
            row = wrong[0]
            first = np.flatnonzero((own == own[row]) & (named >= 0))[0]
            others = len(set(own[wrong])) - 1
            raise InputError(
                f"{self.source} gives {self.ids[row]!r} the {role} {ids[named[first]]!r} on line {self.lines[first]} "
                f"and {ids[named[row]]!r} on line {self.lines[row]}. Remove the wrong row, or give two animals two IDs."
                + (f" {others:,} more animals have two {role}s." if others else "")
            )
        return parents

    def _loop_message(self, loop: Indexes, own: Indexes, named: list[Indexes], ids: Array) -> str:
        steps = []
        for child, parent in list(zip(loop, np.roll(loop, -1), strict=True))[:_LONGEST_LOOP_SHOWN]:
            row = np.argmax((own == child) & ((named[0] == parent) | (named[1] == parent)))
            role = _ROLES[int(named[0][row] != parent)]
            steps.append(f"{ids[child]!r} has the {role} {ids[parent]!r} (line {self.lines[row]})")
        more = f"; and so on through {len(loop) - len(steps):,} more" if len(loop) > len(steps) else ""
        return (
            f"{self.source} has a loop, which makes {ids[loop[0]]!r} its own ancestor: {'; '.join(steps)}{more}. "
            "Correct the wrong parent or make it unknown. An ID that was used for two animals does this too."
        )

    def _groups(
        self, own: Indexes, named: list[Indexes], sires: Indexes, dams: Indexes
    ) -> tuple[tuple[str, ...], Indexes, Indexes]:
        """The ancestors of a parent without a row belong to the group that its first offspring's row gives it."""
        labels = np.concatenate([self.sire_groups, self.dam_groups])
        size, given, rowless = len(sires), labels != "", np.concatenate(named) > own.max()
        if not given.any():
            return (), np.full(size, UNKNOWN), np.full(size, UNKNOWN)
        inherited = _by_animal(np.concatenate(named), labels, given & rowless, size, "")
        chosen = []
        for parents, written in ((sires, self.sire_groups), (dams, self.dam_groups)):
            direct = _by_animal(own, written, written != "", size, "")
            chosen.append(np.where(parents >= 0, "", np.where(direct == "", inherited, direct)))
        names = sorted({*chosen[0], *chosen[1]} - {""}, key=natural_key)
        sire_groups, dam_groups = (pd.Index(names, dtype=object).get_indexer(pd.Index(side)) for side in chosen)
        return tuple(names), sire_groups, dam_groups


_ROLES = ("sire", "dam")


def _by_animal(animals: Indexes, values: Array, given: Mask, size: int, blank: object) -> Array:
    """The first value that each animal's rows give."""
    rows = np.flatnonzero(given)
    first = np.full(size, len(values))
    np.minimum.at(first, animals[rows], rows)
    return np.asarray(np.append(values, np.array([blank], values.dtype))[first])


def _warn_of_doubts(pedigree: Pedigree) -> None:
    """Of things that leave A well defined, but often come from a shifted column or an ID that was used twice."""
    ids, source = pedigree.ids, pedigree.source
    sired, bore = (np.bincount(own + 1, minlength=len(ids) + 1)[1:] > 0 for own in (pedigree.sires, pedigree.dams))
    if (wrong := (sired & (pedigree.sexes == FEMALE)) | (bore & (pedigree.sexes == MALE))).any():
        progress.warn(
            f"{source} has males as dams or females as sires: {some(ids[wrong], 3)}. "
            "They were kept as parents. Check for swapped columns or an ID that was used twice."
        )
    selfing = np.any((pedigree.sires == pedigree.dams) & (pedigree.sires >= 0))
    if not selfing and (both := sired & bore & ~wrong).any():
        progress.warn(
            f"{source} has individuals as both sire and dam: {some(ids[both], 3)}. "
            "That is usual in plants. In animals, check for swapped columns or an ID that was used twice."
        )
    births = np.append(pedigree.births, np.nan)
    latest = np.where(pedigree.births % 1 == 0, pedigree.births + 0.999, pedigree.births)
    if (early := (births[pedigree.sires] > latest) | (births[pedigree.dams] > latest)).any():
        progress.warn(f"{source} has offspring born before a parent: {some(ids[early], 3)}. The parents were kept.")
