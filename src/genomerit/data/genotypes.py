"""Genotypes: a row an individual, a column a marker, two bits a call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.packed import MISSING, Packed
from genomerit.data import dosages as stores
from genomerit.data.collector import BLOCK_CALLS, MOST_PLOIDY, Collector
from genomerit.data.collector import HETEROZYGOUS as HETEROZYGOUS
from genomerit.data.collector import ON_FIRST as ON_FIRST
from genomerit.data.collector import ON_SECOND as ON_SECOND
from genomerit.data.collector import UNPHASED as UNPHASED
from genomerit.data.collector import without_phase as without_phase
from genomerit.data.dosages import Dosages
from genomerit.data.markers import marker_table
from genomerit.data.table import as_text
from genomerit.errors import InputError, some


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Calls that count each marker's `allele` (0, 1 or 2; 3 is missing), and where a heterozygote carries it."""

    ids: Array
    markers: pd.DataFrame
    calls: Packed
    phase: Packed | None = None
    """None when no heterozygote is phased."""
    source: str = "the genotypes"
    """What messages call these genotypes."""
    amounts: Dosages | None = None
    """None when the calls say it all. Beside amounts, a call of 1 is any heterozygote, and 2 the counted homozygote."""
    ploidy: int = 2

    def __post_init__(self) -> None:
        if (len(self.ids), len(self.markers)) != (self.calls.rows, self.calls.columns):
            raise InputError(
                f"{self.source} has {self.calls.rows:,} individuals and {self.calls.columns:,} markers, "
                f"but there are {len(self.ids):,} IDs and {len(self.markers):,} marker names."
            )
        if 0 in self.shape:
            raise InputError(f"{self.source} holds no {'markers' if len(self.ids) else 'individuals'}.")
        ids = pd.Index(self.ids)
        if "" in ids:
            raise InputError(f"Individual {list(self.ids).index('') + 1:,} of {self.source} has no ID. Give it one.")
        if not ids.is_unique:
            raise InputError(
                f"{self.source} has more than one individual called {some(ids[ids.duplicated()].unique())}. "
                "Give each its own ID, or remove the repeats."
            )

    @classmethod
    def from_array(
        cls,
        dosages: ArrayLike,
        ids: Iterable[object] | None = None,
        markers: pd.DataFrame | Iterable[object] | None = None,
        ploidy: int = 2,
    ) -> Self:
        """From (individuals, markers) dosages of 0 to `ploidy`, or (individuals, markers, 2) phased 0s and 1s.

        NaN is a missing call. `markers` holds names, or is a frame with the columns marker, chromosome, position,
        allele and other_allele. A frame of dosages supplies its own index and column names.
        """
        if isinstance(dosages, pd.DataFrame):
            ids = dosages.index if ids is None else ids
            markers = dosages.columns if markers is None else markers
        array = _numeric(dosages)
        if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 2)) or not array.size:
            raise InputError(f"Dosages must be (individuals, markers) or (individuals, markers, 2), not {array.shape}.")
        if ploidy not in range(1, MOST_PLOIDY + 1) or (array.ndim == 3 and ploidy != 2):
            raise InputError(f"The ploidy must be from 1 to {MOST_PLOIDY}, and 2 for phased alleles, not {ploidy!r}.")
        collector = Collector(len(array), array.shape[1], cls.source, int(ploidy))
        for columns in executor.spans(array.shape[1], BLOCK_CALLS // len(array) + 1):
            _collect_columns(array, columns, collector)
        return cls.collected(
            as_text(pd.Series(range(len(array)) if ids is None else list(ids))),
            marker_table((f"m{j + 1}" for j in range(array.shape[1])) if markers is None else markers),
            collector,
        )

    @classmethod
    def collected(cls, ids: Sequence[str] | Array, markers: pd.DataFrame, own: Collector) -> Self:
        return cls(np.array(ids, object), markers, own.calls, own.phase, own.source, own.dosages, own.ploidy)

    @classmethod
    def stack(cls, parts: list[Self]) -> Self:
        """More individuals on the same markers and alleles. Rows are numbered, since the IDs may repeat."""
        calls = Packed.stack_rows([part.calls for part in parts])
        phased = any(part.phase for part in parts)
        phase = Packed.stack_rows([part.full_phase() for part in parts]) if phased else None
        ids = np.arange(calls.rows).astype(str).astype(object)
        return replace(parts[0], ids=ids, calls=calls, phase=phase, amounts=_joined_amounts(parts, axis=1))

    @classmethod
    def side_by_side(cls, parts: list[Self], markers: pd.DataFrame, source: str) -> Self:
        """More markers for the same individuals. Empties the list, so that each part can be freed once it is copied."""
        amounts, phased = _joined_amounts(parts, axis=0), any(part.phase for part in parts)
        phase = Packed.join_columns([part.full_phase() for part in parts]) if phased else None
        first, planes = parts[0], [part.calls for part in parts]
        parts.clear()
        return replace(
            first, markers=markers, calls=Packed.join_columns(planes), phase=phase, source=source, amounts=amounts
        )

    def saved(self) -> dict[str, Any]:
        """Arrays, lists and numbers for a model file, which holds the markers itself."""
        return {
            "ids": self.ids,
            "calls": self.calls.words,
            "phase": self.phase and self.phase.words,
            "amounts": self.amounts and {"stored": self.amounts.stored, "called": self.amounts.called},
            "ploidy": self.ploidy,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], markers: pd.DataFrame, source: str) -> Self:
        calls = Packed(saved["calls"], len(markers))
        phase = None if saved["phase"] is None else Packed(saved["phase"], len(markers))
        amounts = saved["amounts"] and Dosages(**saved["amounts"])
        return cls(np.array(saved["ids"], object), markers, calls, phase, source, amounts, saved["ploidy"])

    def __repr__(self) -> str:
        return f"<Genotypes: {self.shape[0]:,} individuals × {self.shape[1]:,} markers from {self.source}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.calls.rows, self.calls.columns

    def dosages(self, markers: ArrayLike | slice = slice(None)) -> Floats:
        """Allele counts as (individuals, markers) floats, with NaN for missing calls."""
        markers = markers if isinstance(markers, slice) else _numbers(markers, self.shape[1])
        codes = self.calls.codes(markers)
        if self.amounts:
            return np.where(codes == MISSING, np.nan, stores.decoded(self.amounts.stored[markers])).T
        return np.asarray(np.array([0, 1, 2, np.nan])[codes.T])

    def means(self) -> Floats:
        """Each marker's mean dosage among the calls made; NaN if there are none."""
        counts = self.calls.counts
        made = self.shape[0] - counts[:, MISSING]
        sums = self._amount_sums[0] if self.amounts else counts[:, 1] + 2 * counts[:, 2]
        return np.asarray(sums / np.where(made, made, np.nan))

    def frequencies(self) -> Floats:
        """Of each marker's counted allele among the calls made; NaN if there are none."""
        return self.means() / self.ploidy

    def varies(self) -> Mask:
        """Whether each marker shows more than one genotype."""
        if self.amounts:
            return np.asarray(self._amount_sums[1] > 0)
        return np.asarray(np.count_nonzero(self.calls.counts[:, :MISSING], axis=1) > 1)

    @cached_property
    def _amount_sums(self) -> Floats:
        """Each marker's sum of dosages, and their range."""

        def work(piece: slice) -> Floats:
            own = self.dosages(piece)
            return np.array([np.nansum(own, axis=0), np.fmax.reduce(own) - np.fmin.reduce(own)])

        return np.concatenate(executor.run(work, self.pieces()), axis=1)

    def pieces(self) -> list[slice]:
        """Runs of markers that are small enough to decode."""
        return executor.spans(self.shape[1], BLOCK_CALLS // self.shape[0] + 1)

    def require_calls(self, purpose: str) -> None:
        """Refuse dosages that come without diploid calls of their own."""
        if self.ploidy != 2:
            raise InputError(f"{purpose} needs diploid genotypes, and {self.source} has ploidy {self.ploidy}.")
        if self.amounts and not self.amounts.called:
            raise InputError(
                f"{purpose} needs called genotypes, and {self.source} holds fractional dosages. "
                "Add --hard-calls to round them."
            )

    def with_hard_calls(self) -> Self:
        """Without fractions."""
        if not self.amounts or self.ploidy == 2:
            return replace(self, amounts=None)
        whole = [stores.encoded(self.dosages(piece).T, np.dtype(np.uint8)) for piece in self.pieces()]
        return replace(self, amounts=Dosages(np.ascontiguousarray(np.concatenate(whole))))

    def recoded(self, swapped: Mask, blanked: Mask, in_place: bool = False) -> Self:
        """Counting the other allele at some markers, and with no calls at others. The marker table is left as it is."""
        if not swapped.any() and not blanked.any():
            return self
        calls, phase, amounts = self.calls, self.phase, self.amounts
        swap, blank = calls.low_bits_of(swapped), calls.low_bits_of(blanked) * np.uint32(3)
        calls = Packed(calls.words if in_place else calls.words.copy(), calls.columns)
        phase = phase and Packed(phase.words if in_place else phase.words.copy(), phase.columns)
        for piece in calls.pieces():
            words = calls.words[piece]
            if phase:
                phased_heterozygotes = words & ~(words >> 1) & ~(phase.words[piece] >> 1)
                phase.words[piece] = (phase.words[piece] ^ (phased_heterozygotes & swap[piece])) & ~blank[piece]
            words[:] = (words ^ ((~words & swap[piece]) << 1)) | blank[piece]
        if amounts:
            stored = amounts.stored.copy()
            np.subtract(self.ploidy * amounts.steps, stored, out=stored, where=swapped[:, None])
            amounts = replace(amounts, stored=stored)
        return replace(self, calls=calls, phase=phase, amounts=amounts)

    def full_phase(self) -> Packed:
        """The phase codes, written out if no heterozygote is phased."""
        return self.phase or without_phase(self.calls)

    def unphased_counts(self) -> Array:
        """How many heterozygotes of each marker have no phase."""
        return self.phase.counts[:, UNPHASED] if self.phase else self.calls.counts[:, HETEROZYGOUS]

    def find(self, ids: Array) -> Indexes:
        """The rows of these individuals, with −1 for a stranger."""
        return np.asarray(pd.Index(self.ids).get_indexer(pd.Index(ids)))

    def rows_among(self, ids: Array, source: object, remedy: str = "") -> Indexes:
        """Where each of these individuals stands in another file's IDs, which must be the same ones."""
        if odd := sorted(set(ids) ^ set(self.ids)):
            complaint = f"{self.source} and {source} must hold the same individuals, but only one has {some(odd)}."
            raise InputError(f"{complaint} {remedy}".rstrip())
        return np.asarray(pd.Index(ids).get_indexer(pd.Index(self.ids)))

    def unphased_error(self, markers: Mask, remedy: str) -> InputError:
        """For when the chosen markers are needed in haplotypes, and some of their heterozygotes have no phase."""
        counts = self.unphased_counts() * markers
        first = np.flatnonzero(counts)[:1]
        individual = (self.take_markers(first).full_phase().codes()[0] == UNPHASED).argmax()
        return InputError(
            f"Haplotypes need phased calls, but {self.source} has {counts.sum():,} unphased heterozygotes, the first "
            f"for {self.ids[individual]!r} at marker {self.markers['marker'].iloc[first[0]]!r}. {remedy}"
        )

    def take_individuals(self, rows: ArrayLike) -> Self:
        """By their numbers, or by a mask."""
        rows = _numbers(rows, self.shape[0])
        phase = self.phase and self.phase.take_rows(rows)
        amounts = self.amounts and replace(self.amounts, stored=self.amounts.stored.take(rows, axis=1))
        return replace(self, ids=self.ids[rows], calls=self.calls.take_rows(rows), phase=phase, amounts=amounts)

    def take_markers(self, columns: ArrayLike) -> Self:
        """By their numbers, or by a mask."""
        columns = _numbers(columns, self.shape[1])
        markers, phase = (
            self.markers.iloc[columns].reset_index(drop=True),
            self.phase and self.phase.take_columns(columns),
        )
        amounts = self.amounts and replace(self.amounts, stored=self.amounts.stored[columns])
        return replace(self, markers=markers, calls=self.calls.take_columns(columns), phase=phase, amounts=amounts)


def _numbers(chosen: ArrayLike, size: int) -> Indexes:
    chosen = np.asarray(chosen)
    if chosen.dtype.kind in "iu" and chosen.size and 0 <= chosen.min() <= chosen.max() < size:
        return chosen.astype(np.intp, copy=False)  # in time that does not grow with the size
    return np.asarray(np.arange(size)[chosen if chosen.size else slice(0)])


def common_ploidy(parts: Sequence[Genotypes]) -> int:
    first = parts[0]
    for part in parts:
        if part.ploidy != first.ploidy:
            raise InputError(f"{first.source} has ploidy {first.ploidy}, but {part.source} has {part.ploidy}.")
    return first.ploidy


def _joined_amounts(parts: Sequence[Genotypes], axis: int) -> Dosages | None:
    common_ploidy(parts)
    if not (held := [part.amounts for part in parts if part.amounts]):
        return None
    kind = stores.widest([own.stored.dtype for own in held])

    def widened(part: Genotypes) -> Array:
        if part.amounts and part.amounts.stored.dtype == kind:
            return part.amounts.stored
        return np.concatenate([stores.encoded(part.dosages(piece).T, kind) for piece in part.pieces()])

    return Dosages(np.concatenate([widened(part) for part in parts], axis), all(own.called for own in held))


def _numeric(dosages: ArrayLike) -> Array:
    if np.ma.isMaskedArray(dosages):
        return np.asarray(np.ma.asarray(dosages, np.float32).filled(np.nan))
    array = np.asarray(dosages)
    try:
        return array if array.dtype.kind in "biuf" else np.where(pd.isna(array), np.nan, array).astype(np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"Dosages must be numbers, with NaN for a missing call: {error}.") from None


def _collect_columns(array: Array, columns: slice, collector: Collector) -> None:
    part = array[:, columns].astype(np.float32)
    wrong = (part < 0) | (part > collector.ploidy) if array.ndim == 2 else (part != 0) & (part != 1) & (part == part)
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0])
        allowed = f"from 0 to the ploidy, {collector.ploidy}" if array.ndim == 2 else "0 or 1"
        raise InputError(
            f"The dosage at row {where[0]}, column {columns.start + where[1]} (counting from 0) is {part[where]:g}. "
            f"Each must be {allowed}, or NaN for a missing call."
        )
    if array.ndim == 2:
        collector.put_amounts(columns.start, 0, part)
    else:
        collector.put_haplotypes(columns.start, 0, np.nan_to_num(part, nan=MISSING).astype(np.uint8))
