"""`parentage` from a bed file, with its search of all pairs, beside plink2's --make-king-table."""

import tempfile

from benchmarks import harness, peers, programmes
from benchmarks.families import Case
from genomerit.formats.genotypes.bed import write_bed


def add_arguments(parser):
    parser.add_argument(
        "--sizes", nargs="*", default=["5000x50000", "20000x50000", "100000x10000"], metavar="NxMARKERS"
    )
    parser.add_argument("--pedigrees", nargs="*", type=int, default=[1_000_000], help="rows; 1% are genotyped")
    parser.add_argument("--patience", type=float, default=3, help="stop plink2 at this many times our own time")


def files(individuals, markers):
    """With 0.5% genotyping errors and 5% wrong sires."""
    folder = harness.WORK / f"families-{individuals}x{markers}"
    if not (folder / "pedigree.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        genotypes, recorded, _ = Case(individuals, markers, ungenotyped_sires=0).drawn(0)
        write_bed(genotypes, folder / "genotypes.bed")
        recorded.to_csv(folder / "pedigree.csv", index=False)
    return folder


def run(arguments):
    def timed(folder):
        return harness.genomerit("parentage", folder / "genotypes.bed", "--pedigree", folder / "pedigree.csv")

    timed(files(200, 1000))  # compiles
    cases = {size.replace("x", " × "): files(*map(int, size.split("x"))) for size in arguments.sizes}
    for rows in arguments.pedigrees:
        cases[f"{rows // 100} × 50000 in a pedigree of {rows:,}"] = programmes.files(rows, rows // 100, 50_000)
    for label, folder in cases.items():
        own = timed(folder)
        harness.row(label, f"{own.seconds:.2f} s", f"{own.gigabytes:.2f} GB")
        if harness.peer("plink2"):
            job = peers.Job(folder.resolve() / "genotypes.bed", folder)
            commands = peers.plink2(job, "--make-king-table", "--king-table-filter", 0.177)
            with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
                harness.race(own.seconds, "plink2", commands, scratch, arguments.patience * own.seconds)
