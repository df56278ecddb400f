"""The largest workload of Prakapenka et al. (2020): three terms on 37,745 × 328,512.

Phased genotypes of that size are too large to write as text, so one process simulates and fits them. Times are the
fit's alone, and the peak memory includes the simulation's.
"""

import resource
import sys
import time

import genomerit as gm
from benchmarks import harness, herds
from benchmarks.workloads.large import report


def add_arguments(parser):
    herds.add_size(parser, 37_745, 328_512)
    parser.add_argument("--blocks", default="20snp")


def run(arguments):
    genotypes, records = herds.simulated(arguments.individuals, arguments.markers, arguments.missing)
    model = {"trait": "trait", "factor": "sex", "terms": "additive,dominance,haplotype", "blocks": arguments.blocks}
    wall, cpu = time.perf_counter(), time.process_time()
    fit = gm.fit(genotypes, records, **model, solver="iterative")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(fit.variances.to_string(index=False))
    report(harness.Timing(wall, peak, "", fit.summary, cpu))
