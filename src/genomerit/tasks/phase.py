"""`phase`: phase genotypes and fill their gaps with Beagle, or write the files with which findhap does so."""

import re
from pathlib import Path
from typing import Any

from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.genotypes import registry
from genomerit.formats.genotypes.vcf import write_vcf
from genomerit.programs.beagle import INSTALL
from genomerit.tasks.options.base import path
from genomerit.tasks.options.preparation import PhaseOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.preparation import beagle_of, input_files, phased
from genomerit.tasks.run import running


class Phased(Results):
    """The result is `genotypes`."""

    def __init__(self, genotypes: Genotypes, summary: dict[str, Any], options: PhaseOptions, read: list[Path]) -> None:
        super().__init__({}, summary)
        self.genotypes, self._options, self._read = genotypes, options, read

    def save(self, out: PathLike) -> None:
        """Write the VCF file, or findhap's folder."""
        target, overwrite = path(out), self._options.overwrite
        if self._options.to == "findhap":
            registry.write_genotype_files(self.genotypes, target, "findhap", inputs=self._read, overwrite=overwrite)
            return
        _check_vcf(self.genotypes, target, self._options)
        with files.placing(target, self._read, overwrite) as (staged, _):
            write_vcf(self.genotypes, staged)  # not through the registry, which would sort the markers


@PhaseOptions.documents
def phase(genotypes: inputs.GenotypeSource, **options: Any) -> Phased:
    """Phase the heterozygotes and impute the missing calls. The order and every observed call stay as they are."""
    parsed = PhaseOptions.parse(options)
    with running("phase", parsed, genotypes=genotypes) as summary:
        read = input_files(genotypes, parsed)
        if parsed.out is not None:
            files.check_replaceable(parsed.out, read, parsed.overwrite)
        beagle = None
        if parsed.to != "findhap" and (beagle := beagle_of(parsed)) is None:
            raise InputError(f"Phasing needs Beagle, and there is no `beagle` on the PATH. {INSTALL}")
        herd = inputs.genotypes_from(genotypes, parsed)
        if beagle and parsed.out is not None:  # before the long work
            _check_vcf(herd, parsed.out, parsed)
        return Phased(phased(herd, beagle) if beagle else herd, summary, parsed, read).saved_to(parsed.out)


def _check_vcf(genotypes: Genotypes, out: Path, options: PhaseOptions) -> None:
    vcf = registry.FORMATS["vcf"]
    if options.to is None and not out.name.lower().endswith(vcf.suffixes):
        raise InputError(f"Phased genotypes are written as VCF, so call the file {out.stem}.vcf.gz, not {out.name}.")
    names = [*genotypes.ids, *genotypes.markers["marker"].tolist(), *genotypes.markers["chromosome"].unique()]
    if unfit := list(filter(re.compile(vcf.not_in_ids).search, names)):
        raise InputError(f"A VCF file cannot hold the tab or line break in {some(unfit)}. Rename it.")
