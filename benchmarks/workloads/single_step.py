"""The whole single-step command at known variances, with its peak memory."""

from benchmarks import harness, programmes
from genomerit.formats.genotypes.bed import write_bed


def add_arguments(parser):
    parser.add_argument("--animals", type=int, default=1_000_000)
    parser.add_argument("--genotyped", type=int, default=10_000)
    parser.add_argument("--markers", type=int, default=50_000)
    parser.add_argument("--estimate", action="store_true", help="estimate the variances by REML")


def run(arguments):
    folder = harness.WORK / f"programme-{arguments.animals}-{arguments.genotyped}x{arguments.markers}"
    if not (folder / "phenotypes.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        made = programmes.programme(arguments.animals, arguments.genotyped, arguments.markers)
        write_bed(made.genotypes, folder / "genotypes.bed")
        made.pedigree_table().to_csv(folder / "pedigree.csv", index=False)
        made.records.to_csv(folder / "phenotypes.csv", index=False, float_format="%.4f")
        del made
    files = (folder / "genotypes.bed", folder / "phenotypes.csv", "--pedigree", folder / "pedigree.csv")
    known = f"additive={programmes.VARIANCE},residual={1 - programmes.VARIANCE}"
    options = ("--trait", "trait", "--factor", "herd_year,sex", *(() if arguments.estimate else ("--variances", known)))
    timing = harness.genomerit("fit", *files, *options)
    harness.row(
        "fit, with reliabilities",
        f"{timing.seconds:.1f} s",
        f"{timing.cpu_seconds:.0f} s of CPU, {timing.gigabytes:.2f} GB",
    )
    for stage, seconds in timing.summary["seconds"].items():
        harness.row(f"  {stage}", f"{seconds:.1f} s")
