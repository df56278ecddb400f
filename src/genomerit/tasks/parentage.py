"""`parentage`: test the recorded parents, look for the true ones, and propose a pedigree."""

import os
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Mask
from genomerit.data.duplicates import concordances
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import on_chromosomes
from genomerit.data.pedigree_rows import PedigreeRows
from genomerit.data.quality import duplicates_among
from genomerit.data.records import near_misses
from genomerit.errors import InputError, some
from genomerit.formats import folder
from genomerit.selection.parentage import tables
from genomerit.selection.parentage.family import Family
from genomerit.selection.parentage.inbreeding import genomic_inbreeding
from genomerit.selection.parentage.panel import LEAST_MAF, informative_markers
from genomerit.selection.parentage.verdicts import CONFIRMED, EXCLUDED, UNTESTED, Findings
from genomerit.tasks.options.base import path
from genomerit.tasks.options.parentage import ParentageOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.pedigrees import pedigree_rows_from
from genomerit.tasks.run import running

_NEVER_BIPARENTAL = ("MT", "M")
_FEW_MARKERS, _HIGH_ERROR_RATE, _MANY_EXCLUDED = 200, 0.02, 0.3
_DOUBTS = {
    "poor sample": "Pairs with too many conflicts, though spread as errors are: {}. Genotype them again.",
    "one of the two is wrong": "Individuals whose two recorded parents cannot both be right: {}. Both were kept.",
    "same genotypes": "Individuals with the same genotypes as a recorded parent: {}. Was the parent sampled twice?",
    "inbred line": "Inbred individuals that need both parents genotyped, at enough markers, to be tested: {}.",
    "may be the offspring": "Individuals whose recorded parent fits, but may be their offspring: {}.",
    "removed to break a loop": "Individuals that lost a parent because it made them their own ancestor: {}.",
    "another row's parent was kept": "Individuals whose rows give different parents, of which one was kept: {}.",
    "born after its offspring": "Individuals born before a recorded parent: {}.",
    "recorded as the other sex": "Individuals with a female as sire or a male as dam: {}.",
}


class Parentage(Results):
    """The tables `parentage`, `verdicts`, `pedigree` (the proposed one), `individuals` and `swaps`."""

    def headlines(self) -> list[pd.DataFrame]:
        return [self.verdicts]

    def save(self, out: PathLike) -> None:
        _spare_pedigree(out, self.summary["options"]["pedigree"])
        super().save(out)


@ParentageOptions.documents
def parentage(genotypes: inputs.GenotypeSource, **options: Any) -> Parentage:
    """Confirm or exclude each recorded parent, search all the genotyped for the true ones, and flag odd samples."""
    parsed = ParentageOptions.parse(options)
    with running("parentage", parsed, genotypes=genotypes) as summary:
        if parsed.out is not None:
            _spare_pedigree(parsed.out, parsed.pedigree)
        rows = None if parsed.pedigree is None else pedigree_rows_from(parsed.pedigree, parsed)
        herd = inputs.genotypes_from(genotypes, parsed, rows.ids if rows else ())
        herd.require_calls("parentage")
        herd = herd.with_hard_calls()
        autosomal = ~on_chromosomes(herd.markers, [*parsed.sex_chromosomes, *_NEVER_BIPARENTAL])
        _check_markers(herd, autosomal)
        _check_ids(herd, rows)
        with progress.stage("parentage"):
            individuals = genomic_inbreeding(herd, autosomal)
            duplicate_of = duplicates_among(herd.calls, autosomal, np.arange(herd.shape[0]))
            family = Family.of(herd.ids, rows, duplicate_of, individuals["inbreeding"].to_numpy())
            findings = Findings.of(herd, autosomal, family, parsed.error_rate)
            table = tables.parentage(family, findings, herd.calls, autosomal)
            individuals["duplicate_of"] = np.append(herd.ids, "")[duplicate_of]
            individuals["concordance"] = concordances(herd.calls, duplicate_of)
        frames = {
            "parentage": table,
            "verdicts": tables.tally(table),
            "pedigree": tables.proposed_pedigree(family, findings.parents, rows),
            "individuals": individuals.join(tables.sample_flags(family, findings)),
            "swaps": tables.swaps(family, findings),
        }
        summary["error_rate"] = {"allowed": findings.evidence.error_rate, "estimated": findings.evidence.estimated}
        progress.count("panel_markers", findings.markers)
        for name in (CONFIRMED, EXCLUDED, UNTESTED, "proposed"):
            progress.count(name, frames["verdicts"][name].sum())
        _point_out_data(findings, frames["verdicts"])
        _point_out_individuals(frames)
        return Parentage(frames, summary).saved_to(parsed.out)


def _spare_pedigree(out: PathLike, pedigree: object) -> None:
    if isinstance(pedigree, str | os.PathLike):
        folder.spare_inputs(path(out), "parentage", [path(pedigree)])


def _check_markers(herd: Genotypes, autosomal: Mask) -> None:
    if not len(informative_markers(herd, autosomal)):
        raise InputError(f"{herd.source} has no autosomal marker with a minor allele frequency of {LEAST_MAF} or more.")
    if not herd.calls.counts[autosomal][:, [0, 2]].any(axis=0).all():
        raise InputError(
            f"{herd.source} never shows one of the two homozygotes, so no parent could be excluded. "
            "If it holds inbred lines as 0 and 1, write them as 0 and 2."
        )


def _check_ids(herd: Genotypes, rows: PedigreeRows | None) -> None:
    if rows is None:
        progress.warn("There is no --pedigree, so parents are proposed from the genotypes alone.")
        return
    cells = np.concatenate([rows.ids, rows.sires, rows.dams])
    places = herd.find(cells)
    if not len(unlisted := np.delete(herd.ids, places[places >= 0])):
        return
    hint = near_misses(pd.unique(cells[(places < 0) & (cells != "")]), unlisted, "a genotyped one")
    if len(unlisted) == len(herd.ids):
        raise InputError(
            f"None of the IDs in {rows.source} is in {herd.source}. They look like {some(rows.ids[:2])}; "
            f"the genotypes' look like {some(herd.ids[:2])}. {hint}Make them the same."
        )
    progress.warn(f"Genotyped, but not in {rows.source}: {len(unlisted):,}, {some(unlisted, 3)}. {hint}".strip())


def _point_out_data(findings: Findings, verdicts: pd.DataFrame) -> None:
    evidence, (confirmed, excluded) = findings.evidence, verdicts[[CONFIRMED, EXCLUDED]].sum()
    if findings.markers < _FEW_MARKERS:
        progress.warn(f"Only {findings.markers} markers are informative, so a parent's close relative may pass for it.")
    if evidence.estimated > min(_HIGH_ERROR_RATE, 2 * evidence.error_rate + 0.001):
        progress.warn(
            f"The recorded pairs show errors in {evidence.estimated:.1%} of the calls; "
            f"{evidence.error_rate:.1%} were allowed for."
        )
    if excluded > max(_MANY_EXCLUDED * (confirmed + excluded), 10):
        progress.warn(
            f"{excluded / (confirmed + excluded):.0%} of the tested parents were excluded. Before trusting that, check "
            "for shifted IDs, for chips whose alleles were coded differently, and for --sex-chromosomes."
        )


def _point_out_individuals(frames: dict[str, pd.DataFrame]) -> None:
    table, individuals, swaps = frames["parentage"], frames["individuals"], frames["swaps"]
    repeats = individuals[individuals["duplicate_of"] != ""]
    progress.count("duplicates", len(repeats))
    progress.count("swaps", len(swaps))
    if len(repeats):
        first = repeats.iloc[0]
        progress.warn(
            f"Individuals with the genotypes of another: {len(repeats):,}, such as {first['id']!r} and "
            f"{first['duplicate_of']!r}. See duplicate_of in individuals.csv."
        )
    remedy = "The proposed pedigree follows the samples as they are labelled, so correct wrong labels and run again."
    if len(swaps):
        first = swaps.iloc[0]
        progress.warn(
            f"Pairs of samples that look swapped: {len(swaps):,}, such as {first['id']!r} and {first['other_id']!r}. "
            f"See swaps.csv. {remedy}"
        )
    odd = individuals.query("excluded_relatives > 2 + 4 * confirmed_relatives and swapped_with == ''")["id"]
    if len(odd):
        progress.warn(f"Samples that fit hardly any of their recorded parents and offspring: {some(odd)}. {remedy}")
    table = table[table["reason"].isin(_DOUBTS) | table["note"].isin(_DOUBTS)]
    for doubt, message in _DOUBTS.items():
        if len(ids := table.loc[(table["reason"] == doubt) | (table["note"] == doubt), "id"].unique()):
            progress.warn(message.format(f"{len(ids):,}, {some(ids, 3)}"))
