"""What happens to genotypes between reading and coding: filters, then phasing."""

import os
from dataclasses import fields
from pathlib import Path

from genomerit import progress
from genomerit.data import gaps
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import is_placed
from genomerit.data.quality import Filters, Review
from genomerit.errors import InputError, some
from genomerit.formats.genotypes.registry import files_of
from genomerit.programs import phasing
from genomerit.programs.beagle import INSTALL, Beagle
from genomerit.tasks.options.preparation import BeagleOptions, FilterOptions, PreparationOptions
from genomerit.tasks.options.reading import GenotypeOptions
from genomerit.tasks.reading.inputs import GenotypeSource

_FEW_INDIVIDUALS = 50
_MUCH_IMPUTED = 0.1


def prepare(genotypes: Genotypes, options: PreparationOptions, needs_phase: bool) -> Genotypes:
    if (filters := filters_of(options)) != filters_of(FilterOptions(sex_chromosomes=options.sex_chromosomes)):
        with progress.stage("filters"):
            review = Review(genotypes, filters)
            review.report()
            genotypes = review.cleaned
    if needs_phase:
        genotypes.require_calls("The haplotype term")
    if not needs_phase or not lacks_phase(genotypes):
        return genotypes
    if (beagle := beagle_of(options)) is None:
        raise unphased_error(genotypes, INSTALL)
    progress.warn(
        f"{genotypes.source} is unphased, so Beagle phases it and fills its gaps. "
        "To do that once for many runs, use `genomerit phase`."
    )
    return phased(genotypes, beagle)


def input_files(source: GenotypeSource, options: GenotypeOptions) -> list[Path]:
    """The files that the genotypes come from, which no result may replace."""
    name = source.source if isinstance(source, Genotypes) else source
    try:
        return [*files_of(os.fspath(name)), *filter(None, [options.map])]
    except (InputError, TypeError):  # made in memory, or else reading will say what is wrong
        return []


def filters_of(options: FilterOptions) -> Filters:
    return Filters(**{own.name: getattr(options, own.name) for own in fields(Filters) if hasattr(options, own.name)})


def beagle_of(options: BeagleOptions) -> Beagle | None:
    return Beagle.find(options.beagle, options.seed, options.effective_size)


def lacks_phase(genotypes: Genotypes) -> bool:
    """Inbred lines have no heterozygote to phase, and an unplaced marker is in no block."""
    return bool(genotypes.unphased_counts()[is_placed(genotypes.markers)].any())


def unphased_error(genotypes: Genotypes, remedy: str) -> InputError:
    advice = "Phase the genotypes with any program and give the phased VCF, or let genomerit do it."
    return genotypes.unphased_error(is_placed(genotypes.markers), f"{advice} {remedy}")


def phased(genotypes: Genotypes, beagle: Beagle) -> Genotypes:
    """Phased and filled in from each other, with a word on whatever makes that doubtful."""
    genotypes.require_calls("Phasing")
    if not (placed := is_placed(genotypes.markers)).any():
        raise InputError(f"Phasing needs the markers' places, and {genotypes.source} has none. Give them with --map.")
    if genotypes.shape[0] == 1:
        raise InputError(f"{genotypes.source} holds one individual, and phasing needs others to learn from. Add them.")
    progress.drop("markers from phasing", "no map position", genotypes.markers["marker"][~placed])
    if genotypes.shape[0] < _FEW_INDIVIDUALS:
        progress.warn(f"Phase that is estimated from only {genotypes.shape[0]} individuals is doubtful. Add relatives.")
    with progress.stage("phasing"):
        result = phasing.phase(genotypes, beagle)
    filled = gaps.calls_made(result) - gaps.calls_made(genotypes)
    progress.count("heterozygotes_phased", genotypes.unphased_counts().sum() - result.unphased_counts().sum())
    progress.count("calls_imputed", filled.sum())
    if len(much := genotypes.ids[filled > _MUCH_IMPUTED * genotypes.shape[1]]):
        progress.warn(
            f"Over {_MUCH_IMPUTED:.0%} of the calls of {some(much, 3)} were imputed, and reliabilities will take them "
            "as observed. Those without records are better scored by `predict`, which allows for imputation errors."
        )
    return result
