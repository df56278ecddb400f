"""`parentage` from a bed file, with its search of all pairs, beside the additive matrix of the same herd."""

from benchmarks import harness
from benchmarks.families import Case
from genomerit.formats.genotypes.bed import write_bed


def add_arguments(parser):
    parser.add_argument("--individuals", type=int, default=20_000)
    parser.add_argument("--markers", type=int, default=50_000)


def files(individuals, markers):
    """With 0.5% genotyping errors and 5% wrong sires."""
    folder = harness.WORK / f"families-{individuals}x{markers}"
    if not (folder / "pedigree.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        genotypes, recorded, _ = Case(individuals, markers, ungenotyped_sires=0).drawn(0)
        write_bed(genotypes, folder / "genotypes.bed")
        recorded.to_csv(folder / "pedigree.csv", index=False)
    return folder / "genotypes.bed", "--pedigree", folder / "pedigree.csv"


def run(arguments):
    tiny, herd = files(200, 1000), files(arguments.individuals, arguments.markers)
    harness.genomerit("parentage", *tiny)  # compiles
    harness.genomerit("relationship", tiny[0])
    ours, matrix = harness.genomerit("parentage", *herd), harness.genomerit("relationship", herd[0])
    harness.beside("whole command", ours.seconds, "additive matrix", matrix.seconds)
    seconds = ours.summary["seconds"]["parentage"], matrix.summary["seconds"]["relationships"]
    harness.beside("without reading and writing", seconds[0], "additive matrix", seconds[1])
    harness.row("memory", f"{ours.gigabytes:.2f} GB", f"additive matrix {matrix.gigabytes:.2f} GB")
