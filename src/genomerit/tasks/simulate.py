"""`simulate`: a population with phased genotypes, a pedigree, records and the true values behind them."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.data.genotypes import Genotypes
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.final_report import write_final_report
from genomerit.formats.genotypes.maps import write_map
from genomerit.formats.genotypes.vcf import write_vcf
from genomerit.simulation.laboratory import Batch
from genomerit.simulation.population import Design, breed
from genomerit.simulation.traits import Architecture, one_or_each, simulate_traits
from genomerit.tasks.options.simulating import SimulateOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.run import running

_USUAL_QTL, _MARKERS_A_QTL = 200, 5
_UNTYPED_A_QTL = 2  # some will not vary


class Simulation(Results):
    """The `genotypes`, and the tables `phenotypes`, `truth`, `pedigree` and `qtl`."""

    lab: Genotypes | None = None
    """With the option `lab`: the last generation, as a laboratory called it."""

    def __init__(self, genotypes: Genotypes, frames: dict[str, pd.DataFrame], summary: dict[str, Any]) -> None:
        super().__init__(frames, summary)
        self.genotypes = genotypes

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        for name, write, suffix in (("vcf", write_vcf, "vcf.gz"), ("bed", write_bed, "bed")):
            if name in summary["options"].get("to", (name,)):
                write(self.genotypes, staging / f"genotypes.{suffix}")
        if self.lab:
            write_final_report(self.lab, staging / "FinalReport.txt")
            write_map(self.lab.markers, staging / "SNP_Map.txt", ("Name", "Chromosome", "Position"))


@SimulateOptions.documents
def simulate(**options: Any) -> Simulation:
    """Simulate mutation and drift, then a recorded pedigree with genotypes, records and true genetic values."""
    parsed = SimulateOptions.parse(options)
    design, architecture = _plans(parsed)
    with running("simulate", parsed) as summary:
        for_genomes, for_traits, for_errors = np.random.default_rng(parsed.seed).spawn(3)
        with progress.stage("simulation"):
            population = breed(design, for_genomes)
            traits = simulate_traits(population, architecture, for_traits)
        genotypes = population.genotypes
        progress.count("individuals", genotypes.shape[0])
        progress.count("markers", genotypes.shape[1])
        progress.count("varying_markers", genotypes.varies().sum())
        progress.say(f"Simulated {genotypes.shape[0]:,} individuals with {genotypes.shape[1]:,} markers.")
        summary["options"] |= {"qtl": architecture.qtl, "traits": len(architecture.names)}
        frames = {"phenotypes": traits.records, "truth": traits.truth, "pedigree": population.pedigree}
        results = Simulation(genotypes, frames | {"qtl": traits.qtl}, summary)
        if parsed.lab:
            results = _with_batch(results, Batch.draw(population, for_errors))
        return results.saved_to(parsed.out)


def _with_batch(whole: Simulation, batch: Batch) -> Simulation:
    frames = {
        "phenotypes": whole.phenotypes[~batch.young],
        "herd_book": batch.herd_book,
        "candidates": batch.herd_book[batch.young][["id", "sex"]].reset_index(drop=True),
    }
    older = whole.genotypes.take_individuals(np.flatnonzero(~batch.young))
    results = Simulation(older, whole.tables | frames, whole.summary)
    results.lab = batch.genotypes
    return results


def _plans(options: SimulateOptions) -> tuple[Design, Architecture]:
    qtl = options.qtl or min(_USUAL_QTL, -(-options.chromosomes * options.markers // _MARKERS_A_QTL))
    traits = options.traits or len(options.heritability)
    given: dict[str, Any] = vars(options) | {
        "qtl": qtl,
        "heritability": one_or_each(options.heritability, traits, "--heritability", "trait").tolist(),
        "untyped": -(-_UNTYPED_A_QTL * qtl // options.chromosomes) if options.qtl_place == "between" else 0,
    }
    design, architecture = ({own.name: given[own.name] for own in fields(plan)} for plan in (Design, Architecture))
    return Design(**design), Architecture(**architecture)
