"""Options for simulated populations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from genomerit.tasks.options.base import Options, between, names, one_of, option, path, several_between, whole

_GUO = {"chromosomes": 5, "qtl": 200, "mutation_rate": 1.25e-3, "qtl_place": "between"}
PRESETS: dict[str, dict[str, Any]] = {
    "guo-1": _GUO | {"individuals": 1000, "markers": 4000, "heritability": 0.1},
    "guo-2": _GUO | {"individuals": 1000, "markers": 10_000, "heritability": 0.5},
    "guo-3": _GUO | {"individuals": 2000, "markers": 40_000, "heritability": 0.3},
    "livestock": {"chromosomes": 29, "markers": 1700, "mutation_rate": 1e-8, "history": 150, "maf": 0.02},
}


def _formats(value: Any) -> tuple[str, ...]:
    return tuple(map(one_of("vcf", "bed"), names(value)))


class DemoOptions(Options):
    out: Path | None = option(Path("genomerit-demo"), path, "DIR", "The folder for the herd and its results.")


class SimulateOptions(Options):
    preset: str | None = option(None, one_of(*PRESETS), "NAME", f"Another set of defaults: {', '.join(PRESETS)}.")
    individuals: int = option(1000, whole(2), "N", "The individuals with genotypes and records.")
    chromosomes: int = option(5, whole(1), "N", "The number of chromosomes.")
    markers: int = option(1000, whole(1), "N", "The markers on each chromosome.")
    qtl: int | None = option(
        None, whole(1), "N", "The QTL in the whole genome. Default: 200, or a fifth of the markers if less."
    )
    heritability: tuple[float, ...] = option(
        (0.3,), several_between(0, 1), "H,...", "The breeding value's share of the variance: one, or one a trait."
    )
    dominance: tuple[float, ...] = option((0.0,), several_between(0, 1), "D,...", "Dominance's share of the variance.")
    haplotype_share: float = option(0.0, between(0, 1), "SHARE", "The part of the heritability that haplotypes bear.")
    traits: int | None = option(
        None, whole(1), "N", "The number of traits. Default: as many as there are heritabilities."
    )
    genetic_correlation: tuple[float, ...] = option(
        (0.0,), several_between(-1, 1), "R,...", "One, or one for each pair of traits: 1-2, 1-3, ..., 2-3, and so on."
    )
    residual_correlation: tuple[float, ...] = option(
        (0.0,), several_between(-1, 1), "R,...", "Likewise, of the residuals."
    )
    qtl_effects: str = option("normal", one_of("normal", "gamma"), "NAME", "normal, or gamma for a few large ones.")
    qtl_place: str = option(
        "markers", one_of("markers", "between"), "NAME", "QTL are among the `markers`, or `between` them."
    )
    sex_effect: float = option(0.0, between(-1000, 1000), "X", "Added to the records of males.")
    generations: int = option(4, whole(1), "N", "The recorded generations, which share the individuals equally.")
    sires: int = option(20, whole(1), "N", "The males that are used in each recorded generation.")
    history: int = option(1000, whole(0), "N", "The generations of mutation and drift before the recorded ones.")
    effective_size: int = option(100, whole(2), "N", "The individuals in each historical generation.")
    mutation_rate: float = option(1.25e-3, between(0, 0.1), "P", "For each allele in each historical generation.")
    morgans: float = option(1.0, between(0, 20, ends=False), "X", "A chromosome's length, at 1 cM a megabase.")
    maf: float = option(0.0, between(0, 0.5), "SHARE", "Use only loci this common at the end of the history.")
    to: tuple[str, ...] = option(
        ("vcf", "bed"), _formats, "A,B", "The genotypes' formats: vcf, which holds the phase, and bed."
    )
    lab: bool = option(False, bool, "", "Give the last generation as a laboratory's files, with errors and no records.")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """An option that is given overrides the preset."""
        preset = PRESETS.get(super().parse(given).preset or "", {})
        return super().parse(preset | {name: value for name, value in given.items() if value is not None})
