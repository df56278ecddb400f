"""`phase`: phase genotypes and fill their gaps with Beagle, or write the files with which findhap does so."""

from pathlib import Path
from typing import Any

from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import registry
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
        target, options = path(out), self._options
        registry.write_genotype_files(
            self.genotypes,
            target,
            _format_for(target, options),
            inputs=self._read,
            overwrite=options.overwrite,
            as_given=True,
        )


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
        if parsed.out is not None:  # before the long work
            registry.check_names(herd, _format_for(parsed.out, parsed), as_given=True)
        return Phased(phased(herd, beagle) if beagle else herd, summary, parsed, read).saved_to(parsed.out)


def _format_for(out: Path, options: PhaseOptions) -> str:
    if options.to is None and not out.name.lower().endswith(registry.FORMATS["vcf"].suffixes):
        raise InputError(f"Phased genotypes are written as VCF, so call the file {out.stem}.vcf.gz, not {out.name}.")
    return options.to or "vcf"
