"""The whole single-step command at known variances, with its peak memory."""

from benchmarks import harness, programmes


def add_arguments(parser):
    parser.add_argument("--animals", type=int, default=1_000_000)
    parser.add_argument("--genotyped", type=int, default=10_000)
    parser.add_argument("--markers", type=int, default=50_000)
    parser.add_argument("--estimate", action="store_true", help="estimate the variances by REML")


def run(arguments):
    folder = programmes.files(arguments.animals, arguments.genotyped, arguments.markers)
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
