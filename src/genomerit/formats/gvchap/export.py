"""A folder that GVCHAP can run: SNP, haplotype and block files for each chromosome, a map, and a parameter file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.data.blocks import Blocks
from genomerit.data.genotypes import Genotypes
from genomerit.data.haplotypes import by_first_appearance, label_haplotypes
from genomerit.data.markers import by_chromosome
from genomerit.errors import InputError, some
from genomerit.formats.genotypes import gvchap
from genomerit.formats.gvchap import block_files, haplotype_files
from genomerit.formats.gvchap.parameters import MISSING_CODE, OUTPUTS, VARIANCE_KEYS
from genomerit.formats.tabular import tables
from genomerit.model.problem import RESIDUAL
from genomerit.terms.fixed import Predictors

_PHENOTYPES = "pheno.txt"
_RESULTS = ("greml.txt", "gblup.txt", "fixed_effect.txt", "mrk_effect.snpe", "hap_h2.snpe")


@dataclass(frozen=True, eq=False)
class Phenotypes:
    ids: Array
    trait: str
    values: Array
    predictors: Predictors


@dataclass(frozen=True, eq=False)
class Export:
    genotypes: Genotypes
    blocks: Blocks
    terms: tuple[str, ...]
    phenotypes: Phenotypes | None

    def __post_init__(self) -> None:
        markers = self.genotypes.markers
        self.genotypes.require_calls("GVCHAP")
        for kind, names in (("ID", self.genotypes.ids), ("marker", markers["marker"])):
            if unfit := [name for name in names if re.search(r'[\s"]', name)]:
                raise InputError(f"GVCHAP's files cannot hold the {kind} {some(unfit)}. Remove its blanks or quotes.")
        if unfit := [name for name in markers["chromosome"].unique() if re.search(r"[^A-Za-z0-9_.-]", name)]:
            raise InputError(f"The chromosome {some(unfit)} cannot be part of a file's name. Rename it.")

    def write(self, folder: Path) -> None:
        herd = self.genotypes
        markers = herd.markers.replace({"chromosome": {"": "0"}})
        gvchap.write_gvchap(replace(herd, markers=markers, amounts=None), folder)
        blocks, labels = self.blocks, label_haplotypes(herd, self.blocks)[0]
        chromosomes, along = by_chromosome(markers, np.ones(len(markers), np.bool_)), np.zeros(len(markers), np.intp)
        for own in chromosomes.values():
            along[own] = np.arange(len(own))
        firsts, lasts = (own.reduceat(along[blocks.members], blocks.offsets[:-1]) for own in (np.minimum, np.maximum))
        blocks_on, snp_lines, haplotype_lines = blocks.table(markers).groupby("chromosome").indices, [], []
        for chromosome, own in chromosomes.items():
            snp_lines.append(f"geno_snp {len(own)} geno_{chromosome}")
            if len(chosen := np.asarray(blocks_on.get(chromosome, ()))):
                listed = [(_one_word(blocks.names[k]), int(firsts[k]), int(lasts[k])) for k in chosen]
                block_files.write(listed, folder / f"{block_files.PREFIX}{chromosome}")
                name = f"{haplotype_files.PREFIX}{chromosome}"
                haplotype_files.write(
                    herd.ids, chromosome, by_first_appearance(labels[chosen]), MISSING_CODE, folder / name
                )
                haplotype_lines.append(f"geno_hap {len(chosen)} {name}")
        lines = [*self._model_lines(folder), *snp_lines, *haplotype_lines]
        (folder / "parameter.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")

    def _model_lines(self, folder: Path) -> list[str]:
        """Starting values are a share of the trait's variance each, if it is known."""
        records = self.phenotypes
        spread = float(pd.Series(records.values).var()) if records else np.nan
        start = f"{spread / (len(self.terms) + 1):.3g}" if spread > 0 else "1"
        lines = ["num_iter 40000"]
        lines += [f"{key} {start if term in (*self.terms, RESIDUAL) else 0}" for term, key in VARIANCE_KEYS.items()]
        lines += ["tolerance_var 1.0E-08", "tolerance_heritability 1.0E-06", "use_ai_reml 3"]
        lines += [f"phenotype {_PHENOTYPES}", "traits_col 2"]
        if records:
            lines += _write_phenotypes(records, folder / _PHENOTYPES)
        lines += [f"missing_phen_val {MISSING_CODE}", f"missing_hap_val {MISSING_CODE}"]
        lines += [f"{key} {name}" for (key, _), name in zip(OUTPUTS.values(), _RESULTS, strict=True)]
        return [*lines, f"map_file {gvchap.MAP}", f"num_ind {self.genotypes.shape[0]}"]


def _one_word(text: str) -> str:
    return re.sub(r'[\s"#]', "_", text)


def _write_phenotypes(records: Phenotypes, path: Path) -> list[str]:
    """Returns the parameter file's lines for the factors and covariables."""

    def numbers(name: str, values: Array) -> list[str]:
        if float(MISSING_CODE) in values:
            raise InputError(f"{name!r} holds {MISSING_CODE}, GVCHAP's missing code. Add --missing {MISSING_CODE}.")
        return [MISSING_CODE if np.isnan(own) else repr(own) for own in values.tolist()]

    columns, lines = [("ID", list(records.ids)), (records.trait, numbers(records.trait, records.values))], []
    factors, covariates = records.predictors.factors, records.predictors.covariates
    for name, levels in factors.items():
        words = [_one_word(level) or MISSING_CODE for level in levels]
        if len(set(words)) < len(set(levels)):
            raise InputError(f"Levels of {name!r} differ only by blanks, which GVCHAP cannot hold. Rename them.")
        columns.append((name, words))
    columns += [(name, numbers(name, values)) for name, values in covariates.items()]
    for key, first, count in (("factors_pos", 3, len(factors)), ("covar_pos", 3 + len(factors), len(covariates))):
        lines += [" ".join([key, *map(str, range(first, first + count))])] if count else []
    frame = pd.DataFrame(dict(enumerate(cells for _, cells in columns)))
    tables.write_table(frame.set_axis([_one_word(name) for name, _ in columns], axis=1), path, "\t")
    return lines
