"""Batches and chips as one set of genotypes: markers matched by name and allele, and individuals by ID."""

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Indexes, Mask, ratio
from genomerit.data.alignment import Alignment, unidentified
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import chromosome_keys, is_numbered, is_placed, is_unnamed, marker_table
from genomerit.data.union import Batch, Union
from genomerit.errors import InputError, some

LEAST_CONCORDANCE, LEAST_COMPARED = 0.8, 50
"""Two runs of one sample agree at nearly every call, and close relatives at about three in four."""

_ENOUGH_FOR_FREQUENCIES = 20


def merge(parts: list[Genotypes]) -> tuple[Genotypes, pd.DataFrame]:
    """The merged genotypes, and how each repeat of a sample agrees with its earlier ones.

    Calls that disagree become missing. A sample that disagrees too often to be one individual is left out.
    """
    ids = pd.Index(np.concatenate([part.ids for part in parts])).unique()
    markers, batches = parts[0].markers, list[Batch]()
    for part in parts:
        markers, aligned, columns = _aligned(_identified(part), markers, batches)
        batches.append(Batch(aligned, ids.get_indexer(pd.Index(part.ids)), columns))
    markers = markers.assign(chromosome=markers["chromosome"].groupby(chromosome_keys(markers)).transform("first"))
    union = Union(batches, marker_table(markers), ids.to_numpy(object))
    tallies = np.concatenate([union.add(own) for own in batches], axis=1)
    merged, repeated = union.finished(), tallies[0] > 0
    batch = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])[repeated]
    row, (compared, differing) = np.concatenate([own.rows for own in batches])[repeated], tallies[:, repeated]
    concordance = 1 - ratio(differing, compared)
    unlike = np.unique(row[(concordance < LEAST_CONCORDANCE) & (compared >= LEAST_COMPARED)])
    table = pd.DataFrame({"id": ids[row], "file": [parts[k].source for k in batch], "compared": compared})
    table = table.assign(differing=differing, concordance=concordance, kept=(~np.isin(row, unlike)).astype(int))
    _report(table, ids[unlike])
    if len(unlike) == len(ids):
        raise InputError(
            f"No sample of {parts[0].source} agrees with the one of the same ID in {parts[batch[0]].source}: the "
            f"concordance is {concordance.mean():.1%}. Check that the files code their alleles alike, and the IDs."
        )
    return merged.take_individuals(np.delete(np.arange(len(ids)), unlike)) if len(unlike) else merged, table


def _identified(part: Genotypes) -> Genotypes:
    blank = unidentified(part.markers) & ~np.isnan(part.frequencies())
    progress.drop("markers", f"no allele named in {part.source}", part.markers["marker"][blank])
    return part.recoded(np.zeros_like(blank), blank)


def _aligned(part: Genotypes, markers: pd.DataFrame, earlier: list[Batch]) -> tuple[pd.DataFrame, Genotypes, Indexes]:
    """The markers so far with this part's added, the part on those alleles, and its markers' columns."""
    if not earlier:
        return markers, part, np.arange(len(markers))
    near = _candidates(markers, part.markers)
    progress.count("markers_absent", len(markers) - len(near))
    first, wanted = earlier[0].genotypes, markers.iloc[near].reset_index(drop=True)
    alignment = Alignment.of(part.markers, wanted)
    shared = alignment.columns >= 0
    if not shared.any() and (is_numbered(part.markers) or is_numbered(first.markers)):
        raise InputError(f"{first.source} and {part.source} cannot be matched without marker names. Give each a map.")
    if 2 * alignment.mismatched.sum() > shared.sum():
        raise InputError(
            f"{part.source} has other alleles than {first.source} at most shared markers, such as "
            f"{some(wanted['marker'][alignment.mismatched], 3)}. Export both in one coding, not A/B beside bases."
        )
    if not shared.any() and not set(part.ids) & set(first.ids):
        progress.warn(f"{part.source} shares no markers with the files before it. Are they named alike?")
    if first.shape[0] >= _ENOUGH_FOR_FREQUENCIES:
        frequencies = np.pad(first.frequencies(), (0, len(markers) - first.shape[1]), constant_values=0.5)
        alignment = alignment.checked(part, np.nan_to_num(frequencies[near], nan=0.5))
    if 2 * alignment.unchecked.sum() > shared.sum():
        progress.warn(
            f"{first.source} and {part.source} do not both name alleles, so they are taken to count the same."
        )
    alignment.report(part.source, absent=False)
    new = np.delete(np.arange(part.shape[1]), alignment.columns[shared])
    kept = np.flatnonzero(alignment.usable)
    if not len(kept) + len(new):
        raise InputError(f"None of the markers of {part.source} can be matched to the alleles of {first.source}.")
    if part.markers.equals(markers) and len(kept) == len(markers):  # the same chip again
        return markers, part.recoded(alignment.swapped, np.zeros(len(markers), bool)), kept
    taken = part.take_markers(np.concatenate([alignment.columns[kept], new]))
    swapped = np.pad(alignment.swapped[kept], (0, len(new)))
    columns = np.concatenate([near[kept], len(markers) + np.arange(len(new))])
    markers = pd.concat([markers, part.markers.iloc[new]], ignore_index=True)
    for name, column in _placed(alignment.completed(part.markers), part, alignment.columns).items():
        markers.loc[near.tolist(), str(name)] = column.array
    return markers, taken.recoded(swapped, np.zeros_like(swapped)), columns


def _candidates(markers: pd.DataFrame, offered: pd.DataFrame) -> Indexes:
    """The markers that share a name or a position with an offered one. Aligning all would be slow for each file."""
    near = np.isin(markers["position"], offered["position"][offered["position"] > 0])
    near |= pd.Index(offered["marker"]).get_indexer(pd.Index(markers["marker"])) >= 0
    near[0] = True  # an alignment needs a marker
    return np.flatnonzero(near)


def _placed(markers: pd.DataFrame, part: Genotypes, columns: Indexes) -> pd.DataFrame:
    """With the names and places that only this part knows."""
    theirs = part.markers.iloc[columns].reset_index(drop=True)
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
