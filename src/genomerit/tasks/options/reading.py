"""Options for reading and converting genotypes and records."""

from pathlib import Path

from genomerit.tasks.options.base import Options, names, one_of, option, path, whole


class GenotypeOptions(Options):
    format: str | None = option(
        None, str, "NAME", "For files that look like plain tables: blupf90, findhap, gvchap, gvchap-phased or centred."
    )
    map: Path | None = option(None, path, "FILE", "The markers' chromosomes and positions, joined by name.")
    ploidy: int | None = option(None, whole(1), "N", "The largest dosage that a table can hold. Default: 2.")
    missing_call: tuple[str, ...] = option((), names, "CODE", "Another code for a missing genotype, such as 9.")
    rows: str | None = option(
        None, one_of("individuals", "markers"), "KIND", "What a table's rows are: individuals or markers."
    )
    hard_calls: bool = option(False, bool, "", "Use called genotypes, or rounded dosages, in place of fractions.")
    allele_coding: str | None = option(
        None,
        one_of("top", "forward", "ab", "plus", "design"),
        "NAME",
        "A FinalReport's alleles: top, forward, plus, ab or design. Default: the first of these that it has.",
    )


class RecordOptions(Options):
    id_column: str | None = option(None, str, "COLUMN", "The phenotypes' ID column. Default: the first.")
    missing: tuple[str, ...] = option((), names, "CODE", "Another code for a missing phenotype, such as -999.")


class ConvertOptions(GenotypeOptions):
    writes_folder = False

    out: Path | None = option(
        None,
        path,
        "FILE",
        "The file to write. Its suffix picks the format, such as .bed, .vcf.gz or .csv.",
        required=True,
    )
    to: str | None = option(
        None, str, "NAME", "The format to write, where the suffix does not say: blupf90, fimpute, findhap or gvchap."
    )
    overwrite: bool = option(False, bool, "", "Replace files of the same names. Inputs are never replaced.")
