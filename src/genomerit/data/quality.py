"""Which individuals and markers pass the filters, and why the others do not.

The order is PLINK's: chromosomes, then individuals, then markers as the remaining individuals show them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, ratio
from genomerit.compute.packed import MISSING, Packed
from genomerit.data.duplicates import LEAST_MARKERS, concordances, find_duplicates
from genomerit.data.genotypes import HETEROZYGOUS, Genotypes
from genomerit.data.hardy_weinberg import hardy_weinberg_p
from genomerit.data.markers import on_chromosomes
from genomerit.errors import InputError, some

_ONE_SEX = ("Y", "W")
_ROUNDING = 1e-12  # a share that equals its limit passes
_LEAST_SPREAD = 0.01  # of heterozygosity: inbred lines have next to none
_MOST_INBREEDING = 0.1
_MOST_FAILING = 0.2
_MANY_MARKERS = 100

Faults = Mapping[str, Mask]
"""Who fails, by the reason."""


@dataclass(frozen=True)
class Filters:
    """None, empty and False turn a filter off."""

    drop_chromosomes: tuple[str, ...]
    max_sample_missing: float | None
    heterozygosity_sd: float | None
    drop_duplicates: bool
    maf: float | None
    max_missing: float | None
    hwe: float | None
    sex_chromosomes: tuple[str, ...]
    hwe_if_random: bool = False
    """The Hardy-Weinberg filter is dropped where the population as a whole would fail it."""


@dataclass(eq=False)
class Review:
    """Each measure is computed when it is first needed, so a filter that is off costs nothing."""

    genotypes: Genotypes
    filters: Filters

    @cached_property
    def unwanted(self) -> Mask:
        return on_chromosomes(self.genotypes.markers, self.filters.drop_chromosomes)

    @cached_property
    def autosomal(self) -> Mask:
        return ~on_chromosomes(self.genotypes.markers, self.filters.sex_chromosomes)

    @cached_property
    def _sample_shares(self) -> tuple[Floats, Floats]:
        calls, autosomal = self.genotypes.calls, self.autosomal & ~self.unwanted
        expected = ~self.unwanted & ~on_chromosomes(self.genotypes.markers, _ONE_SEX)
        gaps, heterozygotes = calls.row_counts(MISSING, autosomal), calls.row_counts(HETEROZYGOUS, autosomal)
        made = autosomal.sum() - gaps
        gaps = calls.row_counts(MISSING, expected) if (expected != autosomal).any() else gaps
        return ratio(gaps, expected.sum()), heterozygotes / np.where(made, made, np.nan)

    @property
    def sample_missing(self) -> Floats:
        """Y and W do not count, since one sex has no calls there."""
        return self._sample_shares[0]

    @property
    def heterozygosity(self) -> Floats:
        return self._sample_shares[1]

    @cached_property
    def heterozygosity_scores(self) -> Floats:
        """Distances from the median, in SDs from the median absolute deviation, which outliers cannot inflate."""
        if not len(known := self.heterozygosity[~np.isnan(self.heterozygosity)]):
            return self.heterozygosity
        spread = max(1.4826 * float(np.median(abs(known - np.median(known)))), _LEAST_SPREAD)
        return np.asarray((self.heterozygosity - np.median(known)) / spread)

    @cached_property
    def _own_faults(self) -> Faults:
        faults, filters = {}, self.filters
        if (most := filters.max_sample_missing) is not None:
            faults[f"missing above {most:g}"] = self.sample_missing > most + _ROUNDING
        if (most := filters.heterozygosity_sd) is not None:
            faults[f"heterozygosity over {most:g} SD from the median"] = abs(self.heterozygosity_scores) > most
        return faults

    @cached_property
    def duplicate_of(self) -> Indexes:
        """-1 for none. Individuals that pass the other filters come first, so that one of each set can be kept."""
        order = np.argsort(~_passing(self._own_faults, self.genotypes.shape[0]), kind="stable")
        return duplicates_among(self.genotypes.calls, self.autosomal & ~self.unwanted, order)

    @cached_property
    def sample_faults(self) -> Faults:
        return {**self._own_faults, **({"duplicate": self.duplicate_of >= 0} if self.filters.drop_duplicates else {})}

    @cached_property
    def kept_samples(self) -> Mask:
        return self._survivors("individuals", self.sample_faults, self.genotypes.shape[0])

    @cached_property
    def _remaining(self) -> Genotypes:
        kept = self.kept_samples
        return self.genotypes if kept.all() else self.genotypes.take_individuals(np.flatnonzero(kept))

    @cached_property
    def _counts(self) -> Array:
        """Of each marker's calls among the kept individuals."""
        calls, dropped = self.genotypes.calls, np.flatnonzero(~self.kept_samples)
        return calls.counts - calls.take_rows(dropped).counts if len(dropped) else calls.counts

    @cached_property
    def _made(self) -> Array:
        return np.asarray(self.kept_samples.sum() - self._counts[:, MISSING])

    @cached_property
    def two_classes(self) -> bool:
        """A 0/1 table or a backcross: a homozygote that random mating would show many times is never seen."""
        counts = self._counts
        if self.genotypes.amounts or (counts[:, 0].any() and counts[:, 2].any()):
            return False
        return bool(ratio(counts[:, HETEROZYGOUS] ** 2, 4 * self._made).sum() >= _MANY_MARKERS)

    @cached_property
    def maf(self) -> Floats:
        """With two classes, the rarer one's share: whether 1 means a heterozygote, the file does not say."""
        made, copies = self._made, self._counts[:, HETEROZYGOUS] + 2 * self._counts[:, 2]
        share = self._remaining.frequencies() if self.genotypes.amounts else copies / np.where(made, 2 * made, np.nan)
        if self.two_classes:
            share = abs(2 * share - 1)
        return np.asarray(np.minimum(share, 1 - share))

    @cached_property
    def marker_missing(self) -> Floats:
        return np.asarray(self._counts[:, MISSING] / self.kept_samples.sum())

    @property
    def testable(self) -> bool:
        amounts = self.genotypes.amounts
        return self.genotypes.ploidy == 2 and (amounts is None or amounts.called)

    @cached_property
    def hwe_p(self) -> Floats:
        tested = self.autosomal & ~np.isnan(self.maf) & self.testable
        p = np.full(len(tested), np.nan)
        p[tested] = hardy_weinberg_p(self._counts.compress(tested, axis=0))
        return p

    @cached_property
    def _plain_faults(self) -> Faults:
        faults, filters = {"dropped chromosome": self.unwanted}, self.filters
        if (most := filters.max_missing) is not None:
            faults[f"missing above {most:g}"] = self.marker_missing > most + _ROUNDING
        if filters.maf:
            faults[f"maf below {filters.maf:g}"] = ~(self.maf >= filters.maf - _ROUNDING)
        return faults

    @cached_property
    def applied(self) -> Filters:
        """The filters, less the Hardy-Weinberg test if it was only a default and does not suit."""
        least, passing = self.filters.hwe, _passing(self._plain_faults, len(self.unwanted))
        return self.filters if least and self._tests_proportions(least, passing) else replace(self.filters, hwe=None)

    @cached_property
    def marker_faults(self) -> Faults:
        least = self.applied.hwe
        return {**self._plain_faults, **({f"hwe p below {least:g}": self.hwe_p < least} if least else {})}

    @cached_property
    def kept_markers(self) -> Mask:
        return self._survivors("markers", self.marker_faults, len(self.unwanted))

    def _tests_proportions(self, least: float, passing: Mask) -> bool:
        source, by_default = self.genotypes.source, self.filters.hwe_if_random
        if not by_default:
            self.genotypes.require_calls("--hwe")
        if (objection := self._objection(least, passing)) and by_default:
            remedy = f" To apply it all the same, give --hwe {least:g}." if self.testable else ""
            progress.warn(f"The Hardy-Weinberg filter was not applied to {source}, because {objection}.{remedy}")
        elif objection:
            progress.warn(f"--hwe drops sound markers of {source}, because {objection}. Consider leaving it out.")
        return not (objection and by_default)

    def _objection(self, least: float, passing: Mask) -> str | None:
        """Why a small p-value would say nothing about a marker. The median is deaf to a minority of bad markers."""
        if not self.testable:
            return "the test needs called diploid genotypes"
        if self.two_classes:
            return "it has only two classes of genotype, as a 0/1 table or a backcross has"
        tested = passing & self.autosomal & (self.maf > 0)
        counts = self._counts.compress(tested, axis=0)
        if not len(counts):
            return None
        made, copies = self._made[tested], counts[:, HETEROZYGOUS] + 2 * counts[:, 2]
        inbreeding = np.median(1 - ratio(counts[:, HETEROZYGOUS] * (2 * made - 1), copies * (2 * made - copies)))
        if abs(inbreeding) > _MOST_INBREEDING:
            likely = "inbred lines or a mix of breeds" if inbreeding > 0 else "hybrids or a cross"
            return f"its markers have an inbreeding coefficient of {inbreeding:.2f}, as those of {likely} do"
        if (failing := np.sum(self.hwe_p[tested] < least)) > max(_MOST_FAILING * len(counts), _MANY_MARKERS):
            return f"{failing / len(counts):.0%} of its markers fail, which points to families or breeds, not to errors"
        return None

    def _survivors(self, what: str, faults: Faults, size: int) -> Mask:
        if not (passing := _passing(faults, size)).any():
            counts = ", ".join(f"{own.sum():,} for {reason}" for reason, own in faults.items() if own.any())
            raise InputError(f"The filters reject all the {what} of {self.genotypes.source}: {counts}. Loosen them.")
        return passing

    def report(self) -> None:
        """Name what fails in the journal, each under its first reason."""
        markers = self.genotypes.markers
        if absent := [own for own in self.filters.drop_chromosomes if not on_chromosomes(markers, [own]).any()]:
            present = some(markers["chromosome"].unique(), 40)
            progress.warn(f"{self.genotypes.source} has no chromosome {some(absent)} to drop. It has {present}.")
        _report("individuals", self.sample_faults, self.genotypes.ids)
        _report("markers", self.marker_faults, np.asarray(markers["marker"]))
        progress.count("individuals_kept", self.kept_samples.sum())
        progress.count("markers_kept", self.kept_markers.sum())

    @cached_property
    def cleaned(self) -> Genotypes:
        kept = self.kept_markers
        return self._remaining if kept.all() else self._remaining.take_markers(np.flatnonzero(kept))

    def marker_table(self) -> pd.DataFrame:
        markers = self.genotypes.markers
        measures = {"marker": markers["marker"], "maf": self.maf, "missing": self.marker_missing, "hwe_p": self.hwe_p}
        return _verdicts(measures, self.marker_faults)

    def sample_table(self) -> pd.DataFrame:
        ids = self.genotypes.ids
        measures = {"id": ids, "missing": self.sample_missing, "heterozygosity": self.heterozygosity}
        table = _verdicts(measures | {"duplicate_of": np.append(ids, "")[self.duplicate_of]}, self.sample_faults)
        return table.assign(concordance=concordances(self.genotypes.calls, self.duplicate_of))


def duplicates_among(calls: Packed, usable: Mask, order: Indexes) -> Indexes:
    """As `find_duplicates`, but where it cannot tell, there is a warning and all are −1."""
    if (found := find_duplicates(calls, usable, order)) is None:
        progress.warn(f"Duplicates were not looked for, since fewer than {LEAST_MARKERS} markers vary enough.")
    return np.full(len(order), -1) if found is None else found


def _passing(faults: Faults, size: int) -> Mask:
    return np.asarray(~np.any([np.zeros(size, bool), *faults.values()], axis=0))


def _report(what: str, faults: Faults, names: Array) -> None:
    left = np.ones(len(names), bool)
    for reason, failing in faults.items():
        progress.drop(what, reason, names[left & failing])
        left &= ~failing


def _verdicts(measures: Mapping[str, object], faults: Faults) -> pd.DataFrame:
    """With the columns `kept` and `reason`, which lists every filter that a row fails."""
    frame = pd.DataFrame(measures)
    sets = sum((failing << k for k, failing in enumerate(faults.values())), np.zeros(len(frame), np.intp))
    spelt = ["; ".join(own for k, own in enumerate(faults) if number >> k & 1) for number in range(2 ** len(faults))]
    return frame.assign(kept=sets == 0, reason=np.array(spelt, object)[sets])
