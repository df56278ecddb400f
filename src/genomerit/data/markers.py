"""The marker table: one row a marker, in the order of the genotype columns.

`allele` is the counted allele: a call of 2 is two copies of it, and effects are for one copy of it. Text that is
not known is empty, and a position that is not known is 0.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Indexes, Mask
from genomerit.compute.repeats import surely_distinct
from genomerit.errors import InputError, did_you_mean, some

COLUMNS = ("marker", "chromosome", "position", "allele", "other_allele")
ALLELES = COLUMNS[3:]
_UNKNOWN = ("", ".", "0")
_ANY_ALLELE = ("N", "<*>", "NA")


def marker_table(given: pd.DataFrame | Iterable[object]) -> pd.DataFrame:
    """A complete table with unique names, from marker names or from a frame with some of the columns."""
    frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame({"marker": list(given)})
    if "marker" not in frame and "position" not in frame:
        raise InputError(f"The marker table needs a 'marker' column, and may have {some(COLUMNS[1:])}.")
    frame = frame.reset_index(drop=True).reindex(columns=list(COLUMNS))
    frame["marker"] = _texts(frame["marker"])
    for column in ("chromosome", "allele", "other_allele"):
        which, distinct = pd.factorize(frame[column], use_na_sentinel=False)
        texts = _texts(pd.Series(np.asarray(distinct)))
        texts = texts if column == "chromosome" else texts.mask(texts.isin(_UNKNOWN + _ANY_ALLELE), "")
        frame[column] = texts.array.take(which)
    frame["position"] = pd.to_numeric(frame["position"]).fillna(0).clip(lower=0).astype(np.int64)
    frame["marker"] = _unique_names(frame)
    return frame


def _texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    if pd.api.types.infer_dtype(np.asarray(column), skipna=False) != "string":
        column = column.convert_dtypes().astype("string").fillna("")  # so that chromosome 1.0 is '1'
    return column.astype(str)


def completed_alleles(markers: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """With the alleles that have no name taken from the same row of another table, where the named one is in it."""
    a, b, c, d = (np.asarray(table[name], object) for table in (markers, listed) for name in ALLELES)
    crossed = ((a == d) & (a != "")) | ((b == c) & (b != ""))
    c, d = np.where(crossed, d, c), np.where(crossed, c, d)
    fits = ((a == c) | (a == "") | (c == "")) & ((b == d) | (b == "") | (d == ""))
    return markers.assign(
        allele=markers["allele"].mask(fits & (a == ""), c),
        other_allele=markers["other_allele"].mask(fits & (b == ""), d),
    )


def numbered_markers(count: int) -> pd.DataFrame:
    """For a file that names none. The count is part of each name, so that files of other widths share no marker."""
    return marker_table(f"m{j}_of_{count}" for j in range(1, count + 1))


def rows_of(markers: pd.DataFrame) -> Iterator[tuple[str, str, int, str, str]]:
    """Several times as fast as itertuples."""
    return zip(*(np.asarray(markers[name]).tolist() for name in COLUMNS), strict=True)


def is_unnamed(markers: pd.DataFrame) -> Mask:
    """Whether each marker is called after its place."""
    return np.array([f"{name}:".startswith(f"{label}:{at}:") for name, label, at, _, _ in rows_of(markers)], np.bool_)


def is_numbered(markers: pd.DataFrame) -> bool:
    return markers["marker"].iloc[:1].tolist() == [f"m1_of_{len(markers)}"]


def _unique_names(markers: pd.DataFrame) -> "pd.Series[str]":
    """Tell unnamed and same-named markers apart by what does not depend on their order or counted allele."""
    names = markers["marker"]
    if surely_distinct([*np.asarray(names).tolist(), "", "."]):
        return names
    unnamed = names.isin(("", "."))
    if unnamed.all() and not markers["position"].any():
        return numbered_markers(len(markers))["marker"]
    place = markers["chromosome"] + ":" + markers["position"].astype(str)
    if len(repeated := names[names.duplicated() & ~unnamed].unique()):
        progress.warn(f"Markers share a name, so their places were added to it: {some(repeated)}.")
    names = names.mask(names.duplicated(keep=False), names + ":" + place).mask(unnamed, place)
    first, second = markers["allele"], markers["other_allele"]
    alleles = (first + ":" + second).where(first < second, second + ":" + first)
    names = names.mask(names.duplicated(keep=False), names + ":" + alleles)
    return names.mask(names.duplicated(), names + "#" + (names.groupby(names).cumcount() + 1).astype(str))


def chromosome_key(label: str) -> str:
    """What two spellings of a chromosome, such as 'chrX' and 'x', have in common."""
    return re.sub(r"^(CHR_?)?0*(?=.)", "", label.strip().upper())


def chromosome_keys(markers: pd.DataFrame) -> "pd.Series[str]":
    return markers["chromosome"].map({label: chromosome_key(label) for label in markers["chromosome"].unique()})


def on_chromosomes(markers: pd.DataFrame, labels: Collection[str]) -> Mask:
    wanted = {chromosome_key(label) for label in labels}
    if not wanted:
        return np.zeros(len(markers), np.bool_)
    own = np.asarray(markers["chromosome"])
    starts = np.flatnonzero(np.append(True, own[1:] != own[:-1])[: len(own)])
    which, present = pd.factorize(own[starts])  # runs are far fewer than markers
    chosen = np.array([chromosome_key(label) in wanted for label in present], np.bool_)
    return np.repeat(chosen[which], np.diff(starts, append=len(own)))


def is_placed(markers: pd.DataFrame) -> Mask:
    return np.asarray(~on_chromosomes(markers, _UNKNOWN) & (markers["position"].to_numpy() > 0))


def natural_key(text: str) -> list[tuple[int, int, str]]:
    """Sorts '2' before '10', and numbers before words."""
    return [(0, int(part), part) if part.isdecimal() else (1, 0, part) for part in re.findall(r"\d+|\D+", text)]


def by_chromosome(markers: pd.DataFrame, chosen: Mask) -> dict[str, Indexes]:
    """The chosen markers of each chromosome, by position and then name."""
    indexes = np.flatnonzero(chosen)
    positions = markers["position"].to_numpy()
    names = np.asarray(markers["marker"])
    groups = markers.iloc[indexes].groupby("chromosome").indices
    ordered = {}
    for chromosome in sorted(map(str, groups), key=natural_key):
        own = indexes[groups[chromosome]]
        if np.any(np.diff(positions[own]) <= 0):
            own = own[np.lexsort((names[own].astype(str), positions[own]))]
        ordered[chromosome] = own
    return ordered


def map_order(markers: pd.DataFrame) -> Indexes | None:
    """An order by chromosome and position, or None if each chromosome is already together and in order."""
    chromosomes, labels = pd.factorize(markers["chromosome"])
    positions, steps = markers["position"].to_numpy(), np.diff(chromosomes)
    if np.all((steps > 0) | ((steps == 0) & (np.diff(positions) >= 0))):
        return None
    ranks = np.argsort(sorted(range(len(labels)), key=lambda own: natural_key(labels[own])))
    return np.lexsort((positions, ranks[chromosomes]))


def find_markers(markers: pd.DataFrame, names: Collection[str], source: str) -> Indexes:
    if not len(names):
        return np.empty(0, np.intp)
    found = pd.Index(markers["marker"]).get_indexer(pd.Index(list(names)))
    for name, index in zip(names, found, strict=True):
        if index < 0:
            raise InputError(f"{source} has no marker {name!r}. {did_you_mean(name, markers['marker'])}")
    return np.asarray(found)
