"""Each genetic term's `relationship` and `fit`, as whole commands, beside plink2's additive matrix and BLAS."""

import tempfile
from pathlib import Path

from benchmarks import harness, herds, peers

TERMS = {
    "additive": (),
    "dominance": (),
    "haplotype, 4snp": ("--blocks", "4snp"),
    "haplotype, 500kb": ("--blocks", "500kb"),
    "haplotype, ld": ("--blocks", "ld"),
    "epistasis-aa": (),
    "epistasis-ad": (),
    "gaussian": (),
}


def add_arguments(parser):
    herds.add_size(parser, 3000, 50000)


def run(arguments):
    size = arguments.individuals, arguments.markers
    folder = herds.herd(*size, arguments.missing, vcf=True).resolve()
    job = peers.Job(folder / "genotypes.bed", folder / "phenotypes.csv")
    harness.row("S, I", f"{harness.syrk_seconds(*size):.2f} s", f"{harness.inversion_seconds(size[0]):.2f} s")

    def quicker(*command):
        return min(harness.genomerit(*command).seconds for _ in range(2))

    for label, blocks in TERMS.items():
        genotypes, term = folder / "genotypes.vcf.gz" if blocks else job.bed, ("--terms", label.split(",")[0], *blocks)
        fit = harness.genomerit("fit", genotypes, *job.model[1:], *term).seconds
        harness.row(label, f"{quicker('relationship', genotypes, *term):.2f} s", f"fit {fit:.2f} s")
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        for export, (theirs, file) in {
            "gcta": (["--make-grm-bin"], "plink2.grm.bin"),
            "text": (["--make-rel", "square"], None),
        }.items():
            ours = quicker("relationship", job.bed, "--to", export)
            harness.row(f"additive, --to {export}", f"{ours:.2f} s")
            if harness.peer("plink2"):
                harness.race(ours, "plink2", peers.plink2(job, *theirs), scratch)
                if file:
                    fit = quicker("fit", "none", *job.model[1:], "--matrix", Path(scratch, file).resolve())
                    harness.row("fit --matrix, from plink2's file", f"{fit:.2f} s")
