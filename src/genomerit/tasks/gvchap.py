"""`gvchap`: run a GVCHAP, GVCBLUP or EPIHAP analysis from its own files, and write its results in their layouts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Indexes
from genomerit.compute.features.labelled import LabelMatrix
from genomerit.compute.resources import usable_cores
from genomerit.data.blocks import Blocks, cut_blocks
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import chromosome_key
from genomerit.data.records import Rows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats import folder
from genomerit.formats.gvchap import block_files, data_files, outputs
from genomerit.formats.gvchap.data_files import Population
from genomerit.formats.gvchap.parameters import EPIHAP, OUTPUTS, VARIANCE_KEYS, Parameters, read_parameters
from genomerit.formats.relationships import matrices
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.reml import estimator as reml
from genomerit.results import gvchap as layouts
from genomerit.results import parameters as estimated
from genomerit.tasks.modelling.specification import Specification
from genomerit.tasks.modelling.term_settings import block_rule
from genomerit.tasks.options.base import path
from genomerit.tasks.options.fitting import ModelOptions
from genomerit.tasks.options.terms import BlockOptions, GvchapOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.run import running
from genomerit.tasks.solving.estimation import fill_from_store, prepared_solver
from genomerit.tasks.solving.solvers import Job
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import divisor_of, learn_term
from genomerit.terms.haplotype import HaplotypeCoding, labelled_features
from genomerit.terms.term import GenomicTerm

Tables = dict[str, pd.DataFrame]


@GvchapOptions.documents
def gvchap(parameter_file: PathLike, **options: Any) -> Results:
    """Run a GVCHAP, GVCBLUP or EPIHAP parameter file. Results are written where it says, in that program's layouts."""
    parsed, parameters = GvchapOptions.parse(options), read_parameters(path(parameter_file))
    if parameters.threads and not parsed.threads:
        parsed = replace(parsed, threads=min(parameters.threads, usable_cores()))
    with running("gvchap", parsed, parameter_file=parameter_file) as summary:
        for note in parameters.notes:
            progress.warn(note)
        targets = _targets(parameters, parsed.out)
        definitions = parsed.blocks or _block_folder(parameters)
        blocks = [path(definitions), *block_files.find(path(definitions))] if definitions else []
        outputs.check_targets(targets.values(), [*parameters.inputs, *blocks])
        store = _store(parameters)
        with progress.stage("read"):
            table = data_files.read_phenotypes(parameters)
            population = data_files.read_population(parameters)
        herd = population.genotypes
        progress.count("individuals", herd.shape[0])
        progress.say(f"Read {herd.shape[0]:,} individuals for a {parameters.program} run of {parameters.source}.")
        located = _locate_blocks(population, definitions, bool(parsed.blocks)) if "merged" in targets else None
        terms = [_term(name, population, parameters, parsed) for name in parameters.terms]
        tables: Tables = {}
        if table is None:
            fill_from_store(store, terms, herd.ids)
        else:
            spec = _specification(table, herd, parameters, parsed)
            tables, summary["traits"][table.names[parameters.trait - 1]] = _analyse(
                spec, herd, terms, parameters, store
            )
        if located:
            by_block = tables["block_heritabilities"].iloc[located[1]]
            tables["merged"] = layouts.merged(herd.markers, tables.get("snp_effects"), located[0], by_block)
        with progress.stage("report"):
            summary["files"] = _write(targets, tables, summary, parameters.program)
        return Results(tables, summary)


def _targets(parameters: Parameters, out: Path | None) -> dict[str, Path]:
    """Where each table goes, and the log."""
    targets, terms = dict(parameters.outputs), set(parameters.terms)
    lacking = {
        "snp_effects": terms == {HaplotypeCoding.name},
        "block_heritabilities": HaplotypeCoding.name not in terms,
    }
    for name in [name for name in targets if lacking.get(name)]:
        progress.say(f"The model has no term for {OUTPUTS[name][0]}, so {targets.pop(name)} is not written.")
    if blocks := targets.get("block_heritabilities"):
        targets["merged"] = blocks.parent / f"{blocks.stem}_merged.snpe"
    if log := parameters.log or next((Path(f"{own}.genomerit.log") for own in targets.values()), None):
        targets["log"] = log
    return targets if out is None else {name: out / own.name for name, own in targets.items()}


def _store(parameters: Parameters) -> Path | None:
    """The folder that stands for a prefix of saved matrices. Only those whose origin can be proved are reused."""
    if parameters.saved_matrices is None:
        return None
    store = Path(f"{parameters.saved_matrices}.genomerit")
    if not parameters.save and folder.read_summary(store) is None:
        progress.say(f"genomerit has saved no matrices in {store}, so they are built from the genotypes.")
        return None
    matrices.check_store(store)
    return store


def _block_folder(parameters: Parameters) -> Path | None:
    places = [own.parent for _, own in parameters.haplotype_files[:1]] + [parameters.source.parent]
    return next((place for place in places if block_files.find(place)), None)


def _locate_blocks(population: Population, source: object, asked: bool) -> tuple[Blocks, Indexes] | None:
    """The markers of the blocks, and each one's number in the haplotype files, which do not say where blocks lie."""
    if source is None:
        progress.say(f"No merged .snpe is written: name the folder of {block_files.PREFIX} files with --blocks.")
        return None
    try:
        blocks = cut_blocks(population.genotypes, block_rule(BlockOptions(blocks=source)))
        cut = blocks.table(population.genotypes.markers)["chromosome"].map(chromosome_key).to_numpy()
        listed = np.array([chromosome_key(own) for own in population.block_chromosomes], object)
        if sorted(cut) != sorted(listed):
            raise InputError(
                f"{source} gives {len(cut):,} blocks, which do not match the {len(listed):,} of the geno_hap files "
                "chromosome by chromosome. Give --blocks the definitions that those files were made from."
            )
    except InputError as error:
        if asked:
            raise
        progress.warn(f"No merged .snpe is written. {error}")
        return None
    numbers = np.empty(len(cut), np.intp)
    numbers[np.argsort(cut, kind="stable")] = np.argsort(listed, kind="stable")
    return blocks, numbers


def _term(name: str, population: Population, parameters: Parameters, options: GvchapOptions) -> GenomicTerm:
    try:
        if name != HaplotypeCoding.name:
            settings = CodingSettings(sex_chromosomes=options.sex_chromosomes)
            return learn_term(name, population.genotypes, settings, parameters.scale)[1]
        assert population.labels is not None
        with progress.stage("relationships"):
            features, expected_square = labelled_features(population.labels, "the geno_hap files")
        divisor = divisor_of(name, features, expected_square, parameters.scale, "the geno_hap files")
        return GenomicTerm(name, features, divisor, HaplotypeCoding.heritable)
    except InputError as error:
        raise InputError(
            f"{error} In {parameters.source}, a starting value of 0 ({VARIANCE_KEYS[name]}) takes the {name} term out."
        ) from None


def _specification(table: Table, herd: Genotypes, parameters: Parameters, options: GvchapOptions) -> Specification:
    if table.names[0] in set(herd.ids):
        raise InputError(f"{table.source} starts with the record of {table.names[0]!r}. Add a header line above it.")
    trait, factor, covariate = (
        tuple(table.names[column - 1] for column in columns)
        for columns in ([parameters.trait], parameters.factors, parameters.covariates)
    )
    cohort = Cohort.of(herd)
    rows = Rows.join(table, cohort, options.id_column, (parameters.missing_phenotype, *options.missing))
    return Specification.read(rows, cohort, ModelOptions(trait=trait, factor=factor, covariate=covariate))


def _analyse(
    spec: Specification, herd: Genotypes, terms: list[GenomicTerm], parameters: Parameters, store: Path | None
) -> tuple[Tables, dict[str, Any]]:
    (trait,) = spec.observed
    chosen = spec.usable(trait)
    records = spec.records(trait, chosen, estimating=not parameters.known)
    if records.groups:
        progress.warn(
            f"Some individuals have several records. As in {parameters.program}, the model has no permanent "
            "environment, so genetic variance takes it up. `genomerit fit` adds that term."
        )
    problem = replace(records, layout=replace(records.layout, groups={})).problem(terms)
    job = Job([[problem]], not parameters.known, parameters.reliabilities, parameters.max_iterations, 0, bool(store))
    solver = prepared_solver(job, store, herd.ids, "Fit fewer terms or individuals.")
    (estimate,) = solver.estimates([reml.as_matrices(parameters.variances if parameters.known else None)])
    solution = estimated.fixed_effects(records.fixed_coding, problem, estimate)
    tables = _tables(herd, problem, estimate, parameters.program == EPIHAP) | {
        "fixed_effects": layouts.fixed_effects(spec.predictors.take(chosen), solution),
        "xb": pd.DataFrame({"ID": spec.rows.ids[chosen], "Xb": problem.design @ estimate.fixed}),
    }
    return tables, estimate.diagnostics | records.counts(herd.shape[0])


def _tables(herd: Genotypes, problem: Problem, estimate: Estimate, epihap: bool) -> Tables:
    tables = {
        "variances": estimated.variances(estimate),
        "greml": layouts.iterations(problem, estimate),
        "gblup": layouts.gblup(herd.ids, problem, estimate),
    }
    for term in problem.genomic_terms:
        if isinstance(term.features, LabelMatrix):
            tables["block_heritabilities"] = layouts.block_heritabilities(estimate, term.features.offsets)
        elif "snp_effects" not in tables:
            tables["snp_effects"] = layouts.snp_effects(herd.markers, problem.genomic_terms, estimate, epihap)
    return tables


def _write(targets: dict[str, Path], tables: Tables, summary: dict[str, Any], program: str) -> list[str]:
    trait: dict[str, Any] = next(iter(summary["traits"].values()), {})
    contents = {own: outputs.lines_of(name, tables, trait, program) for name, own in targets.items() if name in tables}
    if "log" in targets:
        contents[targets["log"]] = outputs.log(summary)
    outputs.write_together(contents)
    written = list(map(str, contents))
    if written:
        progress.say(f"Wrote {', '.join(written)}.")
    return written
