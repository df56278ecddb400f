"""The subcommands, in the order of a breeder's work."""

from typing import NamedTuple

from genomerit.tasks.options import (
    base,
    fitting,
    mating,
    parentage,
    predicting,
    preparation,
    ranking,
    reading,
    simulating,
    terms,
    validating,
)


class Subcommand(NamedTuple):
    arguments: str
    options: type[base.Options]
    summary: str
    example: str


COMMANDS = {
    "demo": Subcommand(
        "", simulating.DemoOptions, "Simulate a herd, evaluate it and write a report.", "--out genomerit-demo"
    ),
    "convert": Subcommand(
        "GENOTYPES...",
        reading.ConvertOptions,
        "Merge genotype files, or change their format.",
        "herd.bed calves.vcf.gz --out all.bed",
    ),
    "qc": Subcommand(
        "GENOTYPES", preparation.QcOptions, "Filter markers and individuals, and say why.", "herd.vcf.gz --out clean"
    ),
    "parentage": Subcommand(
        "GENOTYPES",
        parentage.ParentageOptions,
        "Check recorded parents, and find the true ones.",
        "herd.bed --pedigree pedigree.csv --out checked",
    ),
    "phase": Subcommand(
        "GENOTYPES", preparation.PhaseOptions, "Phase and impute genotypes with Beagle.", "herd.bed --out phased.vcf.gz"
    ),
    "fit": Subcommand(
        "GENOTYPES PHENOTYPES",
        fitting.FitOptions,
        "Estimate variances, effects and breeding values.",
        "herd.bed records.csv --trait weight --factor sex --out weight",
    ),
    "validate": Subcommand(
        "GENOTYPES PHENOTYPES",
        validating.ValidateOptions,
        "Compare models by cross-validation.",
        "herd.bed records.csv --trait weight --terms all --out compared",
    ),
    "predict": Subcommand(
        "FIT_DIR GENOTYPES",
        predicting.PredictOptions,
        "Score new candidates from a saved fit.",
        "weight calves.bed --out calves",
    ),
    "rank": Subcommand(
        "FIT_DIR...",
        ranking.RankOptions,
        "Rank individuals on an index of traits.",
        "dairy --index milk=1,fat=4 --out ranked",
    ),
    "mate": Subcommand(
        "FIT_DIR",
        mating.MateOptions,
        "Plan matings for gain under a limit on inbreeding.",
        "weight --candidates parents.csv --matings 50 --out plan",
    ),
    "relationship": Subcommand(
        "GENOTYPES",
        terms.RelationshipOptions,
        "Build relationship matrices.",
        "herd.bed --terms additive,dominance --out matrices",
    ),
    "merge": Subcommand(
        "PARTS...", terms.MergeOptions, "Join the matrix parts from `relationship --part`.", "parts --out matrices"
    ),
    "blocks": Subcommand(
        "GENOTYPES",
        terms.BlocksOptions,
        "Cut haplotype blocks and list their haplotypes.",
        "herd.vcf.gz --blocks 500kb --out blocks",
    ),
    "simulate": Subcommand(
        "",
        simulating.SimulateOptions,
        "Simulate a population with known true values.",
        "--individuals 400 --heritability 0.4 --out herd",
    ),
    "gvchap": Subcommand(
        "PARAMETER_FILE", terms.GvchapOptions, "Run a GVCHAP, GVCBLUP or EPIHAP parameter file.", "parameter.txt"
    ),
}
