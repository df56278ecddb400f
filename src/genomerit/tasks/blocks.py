"""`blocks`: cut haplotype blocks and list their haplotypes, without fitting anything."""

from pathlib import Path
from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.data.blocks import cut_blocks
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.records import Rows, record_ids
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats.gvchap.export import Export, Phenotypes
from genomerit.formats.gvchap.parameters import TERM_KEYS
from genomerit.results import loci
from genomerit.tasks.modelling import columns as model_columns
from genomerit.tasks.modelling.term_settings import block_rule, check_terms
from genomerit.tasks.options.base import flag_of
from genomerit.tasks.options.fitting import ModelOptions
from genomerit.tasks.options.terms import BlocksOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.preparation import prepare
from genomerit.tasks.run import running
from genomerit.terms.coding import CodingSettings
from genomerit.terms.haplotype import HaplotypeCoding

_FOR_EXPORT = ("terms", "phenotypes", "trait", "factor", "covariate")


class ExportedBlocks(Results):
    """Saved with GVCHAP's files beside the tables."""

    def __init__(self, frames: dict[str, pd.DataFrame], summary: dict[str, Any], export: Export) -> None:
        super().__init__(frames, summary)
        self._export = export

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        self._export.write(staging)


@BlocksOptions.documents
def blocks(genotypes: inputs.GenotypeSource, blocks: PathLike | None = None, **options: Any) -> Results:
    """Cut haplotype blocks. If the genotypes are phased, list each block's haplotypes and their frequencies too."""
    parsed = BlocksOptions.parse({**options, "blocks": blocks})
    if not parsed.to and (idle := [name for name in _FOR_EXPORT if options.get(name) is not None]):
        raise InputError(f"{flag_of(idle[0])} is for GVCHAP's parameter file. Add --to gvchap, or leave it out.")
    check_terms(parsed.terms, TERM_KEYS)
    with running("blocks", parsed, genotypes=genotypes) as summary:
        rule, table = block_rule(parsed), _phenotype_table(parsed)
        herd = inputs.genotypes_from(genotypes, parsed, () if table is None else record_ids(table, parsed.id_column))
        herd = prepare(herd, parsed, needs_phase=bool(parsed.to))
        if herd.phase is None and herd.unphased_counts().any() and not parsed.to:
            progress.warn(f"{herd.source} is not phased, so the blocks are listed without their haplotypes.")
            cut = cut_blocks(herd, rule)
            frames = {"blocks": cut.table(herd.markers).assign(haplotypes=pd.Series(dtype="Int64"))}
        else:
            coding = HaplotypeCoding.learn(herd, CodingSettings(rule))[0]
            cut, frames = coding.blocks, loci.haplotype_layout(coding, herd.markers)
        progress.count("blocks", len(cut))
        if not parsed.to:
            return Results(frames, summary).saved_to(parsed.out)
        export = Export(herd, cut, parsed.terms, _phenotypes(table, herd, parsed))
        return ExportedBlocks(frames, summary, export).saved_to(parsed.out)


def _phenotype_table(options: BlocksOptions) -> Table | None:
    if options.phenotypes is None and not (options.trait or options.factor or options.covariate):
        return None
    if options.phenotypes is None or not options.trait:
        raise InputError("To write the records for GVCHAP, give both --phenotypes and --trait.")
    table = inputs.table_from(options.phenotypes, [options.trait])
    model = ModelOptions(trait=(options.trait,), factor=options.factor, covariate=options.covariate)
    model_columns.check_columns(table, model)
    return table


def _phenotypes(table: Table | None, herd: Genotypes, options: BlocksOptions) -> Phenotypes | None:
    if table is None or not options.trait:
        progress.say("The parameter file expects pheno.txt: a header, then an ID and the trait on each line.")
        return None
    rows = Rows.join(table, Cohort.of(herd), options.id_column, options.missing)
    predictors, kept = model_columns.read_predictors(rows, options.factor, options.covariate, {}), rows.joined
    return Phenotypes(rows.ids[kept], options.trait, rows.measurements(options.trait)[kept], predictors.take(kept))
