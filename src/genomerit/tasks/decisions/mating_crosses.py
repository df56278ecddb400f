"""A fit's marker effects and a map, as forecasts for the progeny of pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.features.labelled import UNKNOWN, LabelMatrix
from genomerit.data.genotypes import HETEROZYGOUS, ON_FIRST, UNPHASED, Genotypes
from genomerit.data.markers import by_chromosome, is_placed, on_chromosomes
from genomerit.errors import InputError, some
from genomerit.formats.genetic_map import read_genetic_map
from genomerit.selection.mating import progeny
from genomerit.tasks.decisions.mating_parents import Parents
from genomerit.tasks.options.mating import MateOptions
from genomerit.tasks.options.preparation import FilterOptions
from genomerit.terms.genomic import ScaledCoding
from genomerit.terms.haplotype import HaplotypeCoding

_INBRED = 0.05
"""The most heterozygous calls of inbred lines, and the most unphased ones that leave a variance worth giving."""
_MOST_UNMAPPED = 0.2
_KINDS = {"f1": "offspring", "dh": "doubled haploids", "ril": "recombinant inbred lines"}


@dataclass(frozen=True, eq=False)
class Crosses:
    parents: Parents
    kind: str
    places: pd.DataFrame | None
    """Each marker's chromosome and morgans (NaN if it has no place), if variances are wanted and possible."""
    selected_share: float

    @classmethod
    def of(cls, parents: Parents, options: MateOptions) -> Self:
        """Variances are given where they are asked for, and for plants wherever they can be."""
        herd, plants = parents.genotypes, parents.listed.male is None
        inbred = plants and herd is not None and herd.calls.counts[:, HETEROZYGOUS].mean() <= _INBRED * herd.shape[0]
        kind, places = options.progeny or (progeny.DOUBLED_HAPLOIDS if inbred else progeny.OFFSPRING), None
        if (asked := options.progeny or options.genetic_map) or plants:
            try:
                places = _places(_usable_genotypes(parents).markers, options)
                progress.say(f"Progeny variances and usefulness are those of {_KINDS[kind]}.")
            except InputError as obstacle:
                if asked:
                    raise
                progress.warn(f"The crosses have no progeny variance or usefulness. {obstacle}")
        crosses = cls(parents, kind, places, options.selected_share)
        if crosses.effects("dominance") is not None and (herd is None or herd.shape[0] < len(parents.ids)):
            progress.warn("Some candidates have no genotypes, so their matings are expected to show no dominance.")
        return crosses

    def effects(self, term: str) -> Floats | None:
        """On the index, or None if the term was not fitted."""
        traits = self.parents.model.traits
        fitted = [name for name in self.parents.weights if name in traits and term in traits[name].effects]
        parts = [self.parents.weights[name] * traits[name].effects[term] for name in fitted]
        return np.sum(parts, axis=0) if parts else None

    @property
    def depend_on_pairs(self) -> bool:
        """Whether a list's forecasts may differ with who is mated to whom."""
        return self.places is not None or self.effects("dominance") is not None

    def forecasts(self, sires: Indexes, dams: Indexes) -> dict[str, Floats]:
        """For each of these sires with each of these dams, the columns of matings.csv that concern merit."""
        columns = {"expected_merit": (self.parents.merit[sires, None] + self.parents.merit[dams]) / 2}
        if (dominance := self._dominance(sires, dams)) is not None:
            average = columns["expected_merit"]
            columns |= {"expected_merit": average + dominance, "parent_average": average, "dominance": dominance}
        if self.places is not None:
            chosen = np.union1d(sires, dams)
            places = np.searchsorted(chosen, sires), np.searchsorted(chosen, dams)
            variances = progeny.progeny_variances(self._strands(chosen), *places, self.kind)
            columns |= {"progeny_variance": variances, "progeny_sd": np.sqrt(variances)}
            gain = progeny.intensity(self.selected_share) * columns["progeny_sd"]
            columns["usefulness"] = columns["expected_merit"] + gain
        return columns

    def _dominance(self, sires: Indexes, dams: Indexes) -> Floats | None:
        herd, effects = self.parents.genotypes, self.effects("dominance")
        if herd is None or effects is None:
            return None
        rows, means = self.parents.rows_in(herd), np.zeros((len(sires), len(dams)))
        first, second = rows[sires], rows[dams]
        if first.max() >= 0 and second.max() >= 0:
            sides = herd.take_individuals(first[first >= 0]), herd.take_individuals(second[second >= 0])
            known = progeny.dominance_means(*sides, self.parents.model.frequencies, effects, self.kind)
            means[np.ix_(first >= 0, second >= 0)] = known
        return means

    def _allele_effects(self) -> Floats:
        model, own = self.parents.model, self.effects("additive")
        effects = np.zeros(len(model.markers)) if own is None else own
        for name, weight in self.parents.weights.items():
            effects[model.fixed_markers.indexes] += weight * model.traits[name].marker_slopes
        return effects

    def _strands(self, chosen: Indexes) -> Iterator[progeny.Strands]:
        """A haplotype block counts as one more locus, at its middle marker."""
        assert self.places is not None
        assert self.parents.genotypes
        herd, effects = self.parents.genotypes.take_individuals(chosen), self._allele_effects()
        phase, centres = herd.full_phase(), 2 * self.parents.model.frequencies
        middles, block_values = self._block_values(herd)
        for _, chromosome in self.places.dropna().groupby("chromosome"):
            markers = chromosome.index.to_numpy()
            dosages, sides, own = herd.dosages(markers).T, phase.codes(markers), effects[markers, None]
            heterozygous, blocks = herd.calls.codes(markers) == HETEROZYGOUS, np.isin(middles, markers)
            first, second = block_values[blocks].transpose(2, 0, 1)
            signs = np.where(sides == ON_FIRST, 1, -1) * (heterozygous & (sides != UNPHASED))
            means = np.concatenate([own * np.nan_to_num(dosages - centres[markers, None]) / 2, (first + second) / 2])
            differences = np.concatenate([own * signs, first - second])
            morgans = self.places["morgans"].to_numpy()[np.concatenate([markers, middles[blocks]])]
            order, unphased = np.argsort(morgans, kind="stable"), np.sum(own**2 * (sides == UNPHASED), axis=0)
            yield progeny.Strands(morgans[order], means[order], differences[order], unphased)

    def _block_values(self, herd: Genotypes) -> tuple[Indexes, Floats]:
        """Each block's middle marker, and the (blocks, parents, 2) values of its copies about their mean."""
        scaled, effects = self.parents.model.codings.get("haplotype"), self.effects("haplotype")
        if effects is None or not isinstance(scaled, ScaledCoding) or not isinstance(scaled.coding, HaplotypeCoding):
            return np.empty(0, np.intp), np.empty((0, herd.shape[0], 2))
        matrix, blocks = scaled.coding.features(herd), scaled.coding.blocks
        assert isinstance(matrix, LabelMatrix)
        starts = matrix.offsets[:-1]
        centres = np.add.reduceat(matrix.means * effects, starts) / 2
        values = effects[starts[:, None, None] + matrix.labels] - centres[:, None, None]
        return blocks.members[blocks.offsets[:-1] + blocks.sizes // 2], values * (matrix.labels != UNKNOWN)


def _usable_genotypes(parents: Parents) -> Genotypes:
    herd = parents.genotypes
    if herd is None or herd.shape[0] < len(parents.ids):
        raise InputError("Progeny variances need every candidate's genotypes.")
    if parts := [name for name in parents.weights if name not in parents.model.traits]:
        raise InputError(f"Progeny variances need an index of whole traits, not of {some(parts)}.")
    if not {"additive", "haplotype"} & set(parents.model.codings):
        raise InputError("Progeny variances need the effects of an additive or a haplotype term.")
    herd.require_calls("Progeny variance")
    if (share := herd.unphased_counts().mean() / herd.shape[0]) > _INBRED:
        raise InputError(
            f"Progeny variances need phased haplotypes, and {share:.0%} of the candidates' calls are heterozygotes "
            "without a phase. Run `genomerit phase`, and give its output as --genotypes."
        )
    return herd


def _places(markers: pd.DataFrame, options: MateOptions) -> pd.DataFrame:
    """Markers that a genetic map lacks are put between their neighbours, by their positions in base pairs."""
    bases, placed = markers["position"].to_numpy(), is_placed(markers)
    if options.genetic_map is None:
        chromosomes = markers["chromosome"].to_numpy(object)
        morgans = np.where(placed, bases * options.cm_per_mb / 1e8, np.nan)
    else:
        mapped = read_genetic_map(options.genetic_map).reindex(markers["marker"])
        chromosomes, morgans = mapped["chromosome"].to_numpy(object).copy(), mapped["morgans"].to_numpy().copy()
        for own in by_chromosome(markers, placed).values():
            known, lacking = own[~np.isnan(morgans[own])], own[np.isnan(morgans[own])]
            if len(known) > 1 and len(set(chromosomes[known])) == 1:
                chromosomes[lacking] = chromosomes[known[0]]
                morgans[lacking] = np.interp(bases[lacking], bases[known], morgans[known])
    if (lost := np.isnan(morgans)).mean() > _MOST_UNMAPPED:
        raise InputError(
            f"Progeny variances need a map, and {lost.sum():,} of the {len(lost):,} markers have no place, such as "
            f"{some(markers['marker'][lost][:2])}. Give their places with --genetic-map."
        )
    sex_linked = on_chromosomes(markers, FilterOptions.sex_chromosomes)
    progress.drop("markers from progeny variances", "not on the map", markers["marker"][lost])
    progress.drop("markers from progeny variances", "sex chromosome", markers["marker"][sex_linked & ~lost])
    places = pd.DataFrame({"chromosome": chromosomes, "morgans": np.where(sex_linked, np.nan, morgans)})
    if (longest := places.groupby("chromosome")["morgans"].agg(np.ptp).max()) < 0.05:
        progress.warn(f"No chromosome is longer than {100 * longest:.2g} cM. Check --genetic-map or --cm-per-mb.")
    return places
