"""`qc`: measure markers and individuals, drop those that fail, and say why."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from genomerit import progress
from genomerit.data.genotypes import Genotypes
from genomerit.data.quality import Review
from genomerit.errors import InputError, some
from genomerit.formats import folder
from genomerit.formats.genotypes import maps, registry
from genomerit.formats.genotypes.bed_subset import BedFiles
from genomerit.tasks.options.base import path
from genomerit.tasks.options.preparation import USUAL_HWE, QcOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.preparation import filters_of, input_files
from genomerit.tasks.run import running

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OUTLYING_SD = 5
_MANY_DROPPED = 0.2
_NAMES = {"vcf": "genotypes.vcf.gz", "table": "genotypes.csv"}


class Quality(Results):
    """The tables `markers` and `samples`, the cleaned `genotypes`, and their `plot()`."""

    def __init__(
        self, review: Review, summary: dict[str, Any], options: QcOptions, source: inputs.GenotypeSource
    ) -> None:
        super().__init__({"markers": review.marker_table(), "samples": review.sample_table()}, summary)
        self._review, self._options, self._read = review, options, input_files(source, options)
        bed = Path(review.genotypes.source)
        as_read = not isinstance(source, Genotypes) and options.map is None and not maps.beside(bed).exists()
        self._bed = BedFiles.at(bed) if as_read else None

    @property
    def genotypes(self) -> Genotypes:
        return self._review.cleaned

    def plot(self) -> "Figure":
        """The matplotlib figure that is saved as qc.png."""
        return self.figures()["qc"]

    def save(self, out: PathLike) -> None:
        folder.spare_inputs(path(out), "qc", self._read)
        super().save(out)

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        review, name = self._review, self._options.to
        kept = (review.kept_samples, review.kept_markers, review.genotypes.ids[review.kept_samples])
        if not (self._bed and name in (None, "bed") and self._bed.copy(staging / "genotypes.bed", *kept)):
            name = name or _lossless_format(self.genotypes)
            suffix = "".join(registry.FORMATS[name].suffixes[:1])
            registry.write_genotype_files(self.genotypes, staging / _NAMES.get(name, f"genotypes{suffix}"), name)

    def _reporting(self) -> tuple[bool, bool, bool]:
        html, _, pngs = super()._reporting()
        return html, self._options.plots, pngs or self._options.plots


@QcOptions.documents
def qc(genotypes: inputs.GenotypeSource, **options: Any) -> Quality:
    """Filter markers and individuals as Guo et al. (2018) did, and point out duplicates and odd heterozygosity."""
    parsed = QcOptions.parse(options)
    with running("qc", parsed, genotypes=genotypes) as summary:
        if parsed.out is not None:
            folder.spare_inputs(parsed.out, "qc", input_files(genotypes, parsed))
        if parsed.to is not None and not registry.FORMATS[registry.format_to_write(Path(), parsed.to)].suffixes:
            raise InputError(
                f"qc cannot write {parsed.to}. Leave out --to, and pass its result to `genomerit convert`."
            )
        filters = filters_of(parsed)
        if parsed.hwe is None:
            filters = replace(filters, hwe=USUAL_HWE, hwe_if_random=True)
        review = Review(inputs.genotypes_from(genotypes, parsed), filters)
        with progress.stage("filters"):
            review.report()
            _point_out(review)
            result = Quality(review, summary, parsed, genotypes)
        summary["options"]["hwe"] = review.applied.hwe
        progress.say(f"Kept {review.kept_samples.sum():,} individuals and {review.kept_markers.sum():,} markers.")
        return result.saved_to(parsed.out)


def _lossless_format(genotypes: Genotypes) -> str:
    """The quickest to read of those that keep the phase, the dosages and the names."""
    amounts = genotypes.amounts
    if amounts and not amounts.called:
        return "table"
    bed = registry.FORMATS["bed"]
    if re.search(bed.not_in_markers, "".join(genotypes.markers["marker"].tolist())):
        return "table"
    return "vcf" if genotypes.phase or amounts or re.search(bed.not_in_ids, "".join(genotypes.ids)) else "bed"


def _point_out(review: Review) -> None:
    """What may be an error but may as well be real, and so is not dropped unasked."""
    ids, kept = review.genotypes.ids, review.kept_samples
    progress.count("duplicates", int(np.sum(review.duplicate_of >= 0)))
    if len(repeats := np.flatnonzero(kept & (review.duplicate_of >= 0))):
        progress.warn(
            f"Individuals with the genotypes of another: {len(repeats):,}, such as {ids[repeats[0]]!r} and "
            f"{ids[review.duplicate_of[repeats[0]]]!r}. They are kept, since clones and twins are real. "
            "See duplicate_of in samples.csv, and --drop-duplicates."
        )
    outlying = ids[kept & (abs(review.heterozygosity_scores) > _OUTLYING_SD)]
    if len(outlying) and review.filters.heterozygosity_sd is None:
        progress.warn(
            f"The heterozygosity of {some(outlying, 3)} is over {_OUTLYING_SD} SD from the median. They are kept, "
            "since crossbred and inbred individuals look like mixed and failed samples. See --heterozygosity-sd."
        )
    if (share := np.mean(~kept & (review.sample_missing > (review.filters.max_sample_missing or 0)))) > _MANY_DROPPED:
        progress.warn(
            f"{share:.0%} of the individuals were dropped for missing calls. If they are on a smaller chip, run `qc` "
            "on each chip's own file, or score them with `predict`, which imputes."
        )
