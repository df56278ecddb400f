"""Each genotype format, written and read, beside plink2 or else pandas. Times are less start-up."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import harness, herds
from genomerit.compute.resources import usable_cores

# Our name for the format, the file, and plink2's options to write and to read it.
CASES = {
    "bed": ("bed", "herd.bed", "--make-bed", "--bfile herd --freq"),
    "pgen": ("pgen", "herd.pgen", "--make-pgen", "--pfile herd --freq"),
    "vcf": ("vcf", "herd.vcf", "--export vcf", "--vcf herd.vcf"),
    "vcf.gz": ("vcf", "herd.vcf.gz", "--export vcf bgz", "--vcf herd.vcf.gz"),
    "bcf": ("bcf", "herd.bcf", "--export bcf", "--bcf herd.bcf"),
    "ped": ("ped", "herd.ped", "--export ped", "--pedmap herd"),
    "raw": ("raw", "herd.raw", "--export A", ""),
    "table": ("table", "herd.csv", "--export A", ""),
    "hapmap": ("hapmap", "herd.hmp.txt", "--export tped", ""),
    "blupf90": ("blupf90", "herd.snp", "--export A", ""),
    "fimpute": ("fimpute", "herd.geno", "--export A", ""),
    "findhap": ("findhap", "findhap", "--export A", ""),
    "gvchap": ("gvchap", "gvchap", "--export A", ""),
    "finalreport": ("finalreport", "report.txt", "", ""),
}
PANDAS_BYTES = 1 << 23

# A small file goes first, which takes the imports and the loading of kernels out of the figures.
OURS = """
import json, sys, time
from pathlib import Path
import numpy as np
import genomerit as gm
from genomerit.formats.genotypes.final_report import write_final_report
source, name, path, share, threads, clock = sys.argv[1:]
clock, options, path = getattr(time, clock), {"quiet": True, "threads": int(threads)}, Path(path)
herd = gm.read_genotypes(source, **options)
herd = herd.take_individuals(np.arange(max(herd.shape[0] // int(share), 20)))
(path.parent / "small").mkdir()
small = herd.take_markers(np.arange(100)).take_individuals(np.arange(20))
for genotypes, file in ((small, path.parent / "small" / path.name), (herd, path)):
    start = clock()
    if name == "finalreport":
        write_final_report(genotypes, file)
    else:
        gm.convert(genotypes, out=file, to=name, **options)
    written = clock()
    gm.read_genotypes(file, format=name, **options)
print(json.dumps([written - start, clock() - written, herd.shape[0] * herd.shape[1]]))
"""

# pandas gets the first lines, and their time is scaled. It is given the lines' calls as cells, or as one text.
PANDAS = """
import io, sys, time
from pathlib import Path
import pandas as pd
path, most, clock = Path(sys.argv[1]), int(sys.argv[2]), getattr(time, sys.argv[3])
parts = sorted(path.glob("geno*")) if path.is_dir() else [path]
with parts[0].open("rb") as stream:
    lines = stream.readlines(most) + [stream.readline() for _ in range(500)]
text = b"".join(lines[5:])
start = clock()
pd.read_csv(io.BytesIO(text), sep="," if path.suffix == ".csv" else r"\\s+", header=None)
print((clock() - start) * sum(own.stat().st_size for own in parts) / len(text))
"""


def add_arguments(parser):
    herds.add_size(parser, 2000, 50000)
    parser.add_argument("--formats", nargs="*", default=list(CASES), choices=CASES)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    parser.add_argument("--unphased", action="store_true", help="start from the bed file, not the phased VCF")
    parser.add_argument("--no-peers", action="store_true")


def plink2(arguments, folder, *options):
    common = ("--chr-set", herds.CHROMOSOMES, "--threads", arguments.threads, "--memory", 2000)
    timing = harness.timed("plink2", *options, *common, cwd=folder)
    return timing.cpu_seconds if arguments.processor_time else timing.seconds


def show(label, seconds, calls, peer, theirs):
    against = f"; {peer} {theirs:.2f} s: {theirs / seconds:.1f} times as fast" if theirs else ""
    harness.row(label, f"{seconds:.2f} s", f"{calls / seconds / 1e6:,.0f} M calls/s{against}")


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing, not arguments.unphased).resolve()
    source = folder / ("genotypes.bed" if arguments.unphased else "genotypes.vcf.gz")
    clock = "process_time" if arguments.processor_time else "perf_counter"
    has_plink2 = not arguments.no_peers and harness.peer("plink2")
    with tempfile.TemporaryDirectory(dir=harness.WORK.resolve()) as shared:
        if has_plink2:
            given = ("--bfile", source.with_suffix("")) if arguments.unphased else ("--vcf", source)
            plink2(arguments, shared, *given, "--make-pgen")
        for case in arguments.formats:
            name, file, writes, reads = CASES[case]
            with tempfile.TemporaryDirectory(dir=shared) as scratch:
                path, share = Path(scratch, file), 20 if name == "finalreport" else 1  # it takes 25 bytes a call
                ours = harness.timed(sys.executable, "-c", OURS, source, name, path, share, arguments.threads, clock)
                writing, reading, calls = json.loads(ours.output)
                if writes:
                    theirs = has_plink2 and plink2(arguments, scratch, "--pfile", "../plink2", *writes.split())
                    show(f"{case}, written", writing, calls, f"plink2 {writes}", theirs)
                if reads or arguments.no_peers:
                    peer, theirs = "plink2", has_plink2 and plink2(arguments, scratch, *reads.split())
                else:
                    output = harness.timed(sys.executable, "-c", PANDAS, path, PANDAS_BYTES, clock).output
                    peer, theirs = "pandas", float(output.split()[-1])
                show(f"{case}, read", reading, calls, peer, theirs)
