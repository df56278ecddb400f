"""Batches and chips as one set of genotypes: markers matched by name and allele, and individuals by ID."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Indexes, Mask, ratio
from genomerit.data.alignment import Alignment, unidentified
from genomerit.data.catalogue import Catalogue, renamed_or_moved
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import chromosome_keys, is_numbered, is_placed, is_unnamed, marker_table
from genomerit.data.union import Batch, Union
from genomerit.errors import InputError, some

LEAST_CONCORDANCE, LEAST_COMPARED = 0.8, 50
"""Two runs of one sample agree at nearly every call, and close relatives at about three in four."""

_ENOUGH_FOR_FREQUENCIES = 20


def merge(parts: Iterable[Genotypes]) -> tuple[Genotypes, pd.DataFrame]:
    """The merged genotypes, and how each repeat of a sample agrees with its earlier ones.

    Calls that disagree become missing. A sample that disagrees too often to be one individual is left out.
    """
    numbers, later = dict[str, int](), map(_identified, parts)

    def rows_of(part: Genotypes) -> Indexes:
        return np.array([numbers.setdefault(own, len(numbers)) for own in part.ids])

    catalogue = Catalogue(first := next(later))
    batches = [Batch(first, rows_of(first), np.arange(first.shape[1]))]
    for part in later:
        batches.append(_aligned(part, rows_of(part), catalogue).slimmed(batches[-1]))
    ids, markers = pd.Index(list(numbers)), catalogue.table(np.arange(catalogue.size))
    markers = markers.assign(chromosome=markers["chromosome"].groupby(chromosome_keys(markers)).transform("first"))
    union = Union(batches, marker_table(markers), ids.to_numpy(object))
    tallies = np.concatenate([union.add(own) for own in batches], axis=1)
    merged, repeated = union.finished(), tallies[0] > 0
    sources = np.array([own.genotypes.source for own in batches], object)
    files = sources.repeat([len(own.rows) for own in batches])[repeated]
    row, (compared, differing) = np.concatenate([own.rows for own in batches])[repeated], tallies[:, repeated]
    concordance = 1 - ratio(differing, compared)
    unlike = np.unique(row[(concordance < LEAST_CONCORDANCE) & (compared >= LEAST_COMPARED)])
    table = pd.DataFrame({"id": ids[row], "file": files, "compared": compared})
    table = table.assign(differing=differing, concordance=concordance, kept=(~np.isin(row, unlike)).astype(int))
    _report(table, ids[unlike])
    if len(unlike) == len(ids):
        raise InputError(
            f"No sample of {first.source} agrees with the one of the same ID in {files[0]}: the "
            f"concordance is {concordance.mean():.1%}. Check that the files code their alleles alike, and the IDs."
        )
    return merged.take_individuals(np.delete(np.arange(len(ids)), unlike)) if len(unlike) else merged, table


def _identified(part: Genotypes) -> Genotypes:
    blank = unidentified(part.markers) & ~np.isnan(part.frequencies())
    progress.drop("markers", f"no allele named in {part.source}", part.markers["marker"][blank])
    return part.recoded(np.zeros_like(blank), blank)


def _aligned(part: Genotypes, rows: Indexes, catalogue: Catalogue) -> Batch:
    """The part on the catalogue's alleles. Its new markers, and what only it knows of the others, are entered."""
    near = catalogue.near(part.markers)
    progress.count("markers_absent", catalogue.size - len(near))
    first, wanted = catalogue.first, catalogue.table(near)
    alignment = Alignment.of(part.markers, wanted)
    shared = alignment.columns >= 0
    if not shared.any() and (is_numbered(part.markers) or is_numbered(first.markers)):
        raise InputError(f"{first.source} and {part.source} cannot be matched without marker names. Give each a map.")
    if 2 * alignment.mismatched.sum() > shared.sum():
        raise InputError(
            f"{part.source} has other alleles than {first.source} at most shared markers, such as "
            f"{some(wanted['marker'][alignment.mismatched], 3)}. Export both in one coding, not A/B beside bases."
        )
    if not shared.any() and rows.min() >= first.shape[0]:
        progress.warn(f"{part.source} shares no markers with the files before it. Are they named alike?")
    if first.shape[0] >= _ENOUGH_FOR_FREQUENCIES:
        alignment = alignment.checked(part, catalogue.frequencies(near))
    if 2 * alignment.unchecked.sum() > shared.sum():
        progress.warn(
            f"{first.source} and {part.source} do not both name alleles, so they are taken to count the same."
        )
    alignment.report(part.source, absent=False)
    new = np.delete(np.arange(part.shape[1]), alignment.columns[shared])
    kept = np.flatnonzero(alignment.usable)
    if not len(kept) + len(new):
        raise InputError(f"None of the markers of {part.source} can be matched to the alleles of {first.source}.")
    if len(kept) == len(near) and part.markers.equals(wanted):  # the same chip again
        return Batch(part.recoded(alignment.swapped, np.zeros(len(near), bool)), rows, near)
    if shared.any():
        catalogue.revise(near, _placed(alignment.completed(part.markers), part, alignment.columns))
    columns = np.concatenate([near[kept], catalogue.extend(part.markers.iloc[new])])
    taken = part.take_markers(np.concatenate([alignment.columns[kept], new]))
    swapped = np.pad(alignment.swapped[kept], (0, len(new)))
    return Batch(taken.recoded(swapped, np.zeros_like(swapped)), rows, columns)


def _placed(markers: pd.DataFrame, part: Genotypes, columns: Indexes) -> pd.DataFrame:
    """With the names and places that only this part knows."""
    theirs = part.markers.iloc[columns].reset_index(drop=True)
    if not renamed_or_moved(markers, theirs)[columns >= 0].any():
        return markers
    elsewhere = (chromosome_keys(markers) != chromosome_keys(theirs)) | (markers["position"] != theirs["position"])
    offered, known = (columns >= 0) & is_placed(theirs), is_placed(markers)
    if (moved := offered & known & elsewhere).any():
        progress.warn(
            f"{part.source} puts {moved.sum():,} markers elsewhere than the files before it, whose places were kept: "
            f"{some(markers['marker'][moved], 3)}. Are they on different assemblies?"
        )
    named = (columns >= 0) & is_unnamed(markers) & ~is_unnamed(theirs)
    chosen: dict[str, Mask] = {"marker": named, "chromosome": offered & ~known, "position": offered & ~known}
    return markers.assign(**{name: markers[name].mask(where, theirs[name]) for name, where in chosen.items()})


def _report(table: pd.DataFrame, unlike: "pd.Index[str]") -> None:
    if table.empty:
        return
    compared, differing, worst = table["compared"].sum(), table["differing"].sum(), table["concordance"].argmin()
    progress.count("repeated_samples", table["id"].nunique())
    progress.count("differing_calls", differing)
    message = f"{table['id'].nunique():,} samples are repeated, with a concordance of {1 - differing / compared:.2%}."
    if differing:
        lowest = f"{table['id'].iloc[worst]!r}, at {table['concordance'].iloc[worst]:.2%}"
        progress.warn(f"{message} The {differing:,} calls that differ are now missing. The lowest is {lowest}.")
    else:
        progress.say(message)
    progress.drop("individuals", f"repeats agree at under {LEAST_CONCORDANCE:.0%}, so the ID is in doubt", unlike)
