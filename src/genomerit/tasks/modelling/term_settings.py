"""From the options to the settings of the genomic codings."""

import os
from collections.abc import Collection
from pathlib import Path

from genomerit.data.blocks import Rule, parse_rule
from genomerit.errors import InputError, did_you_mean
from genomerit.formats.gvchap import block_files
from genomerit.formats.regions import read_regions
from genomerit.tasks.options.terms import BlockOptions, TermOptions
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import GENOMIC_TERMS
from genomerit.terms.haplotype import HaplotypeCoding
from genomerit.terms.kernel import GAUSSIAN


def block_rule(options: BlockOptions) -> Rule:
    given = options.blocks
    if given is None:
        raise InputError("Haplotypes need blocks. Add --blocks 4snp, 500kb, ld or a file of regions.")
    if rule := parse_rule(str(given)):
        return rule
    if isinstance(given, str | os.PathLike):
        place = Path(given).expanduser()
        if paths := block_files.find(place):
            if options.maf or options.hwe or options.max_missing is not None:
                raise InputError(
                    f"{paths[0]} counts markers, so a marker filter would shift its blocks. "
                    "Leave the filters out, or give the blocks as regions."
                )
            return block_files.read(paths)
        if place.is_file():
            return read_regions(place)
    raise InputError(
        f"--blocks {given} is neither a size, such as 4snp, 500kb or 4snp/2, nor ld, nor a file of regions, "
        f"nor a folder of {block_files.PREFIX}<chromosome> files."
    )


def check_terms(terms: Collection[str], known: Collection[str]) -> None:
    for name in terms or ("",):
        if name not in known:
            raise InputError(f"There is no genetic term {name!r}. {did_you_mean(name, known)}")


def coding_settings(options: TermOptions, others: Collection[str] = ()) -> CodingSettings:
    """Checks the terms too, before any long work. `others` are those that need no genotypes."""
    check_terms(options.terms, [*GENOMIC_TERMS, *others])
    if GAUSSIAN not in options.terms and options.bandwidth is not None:
        raise InputError("--bandwidth is for the gaussian term. Add gaussian to --terms, or leave out --bandwidth.")
    if HaplotypeCoding.name not in options.terms and options.blocks is not None:
        raise InputError("--blocks is for the haplotype term. Add haplotype to --terms, or leave out --blocks.")
    rule = block_rule(options) if HaplotypeCoding.name in options.terms else None
    return CodingSettings(rule, options.sex_chromosomes, options.bandwidth or 1.0)
