"""How the search for duplicates grows with the individuals, and merging with the files. In processor seconds."""

import time

import numpy as np
import pandas as pd

import genomerit
from benchmarks import harness
from genomerit.compute.packed import MISSING, Packed, pack_words
from genomerit.data.duplicates import find_duplicates

MARKERS, MARKERS_A_FILE = 2048, 500


def add_arguments(parser):
    parser.add_argument("--individuals", type=int, nargs="*", default=[100_000, 400_000])
    parser.add_argument("--files", type=int, nargs="*", default=[500, 2000])


def lines(size, copies, errors, missing):
    """Unrelated lines, each sampled so many times."""
    rng, words = np.random.default_rng(0), []
    origins = rng.permutation(size) // copies
    for frequencies in rng.uniform(0.05, 0.95, (MARKERS // 16, 16, 1)):
        codes = (rng.random((2, 16, origins.max() + 1), np.float32) < frequencies).sum(axis=0, dtype=np.uint8)
        codes, chances = codes.take(origins, axis=1), rng.random((16, size), np.float32)
        codes = np.where(chances > 1 - missing, np.uint8(MISSING), (codes + (chances < errors)) % 3)
        words.append(pack_words(codes))
    return Packed(np.concatenate(words), MARKERS)


def region(number):
    own = number * MARKERS_A_FILE + np.arange(1, MARKERS_A_FILE + 1)
    markers = pd.DataFrame({"marker": [f"rs{k}" for k in own], "chromosome": "1", "position": own})
    calls = np.random.default_rng(number).integers(3, size=(50, MARKERS_A_FILE))
    return genomerit.Genotypes.from_array(calls, markers=markers.assign(allele="G", other_allele="A"))


def show(label, job, *given, **options):
    start = time.process_time()
    job(*given, **options)
    harness.row(label, f"{time.process_time() - start:.2f} s")


def run(arguments):
    cases = {
        "unrelated": (1, 0, 0),
        "2% gaps": (1, 0, 0.02),
        "10% gaps": (1, 0, 0.1),
        "clones of 400": (400, 0.005, 0),
        "sister lines of 100": (100, 0.04, 0),
    }
    usable = np.ones(MARKERS, np.bool_)
    find_duplicates(lines(20_000, 1, 0, 0), usable, np.arange(20_000))  # loads the kernels
    for label, case in cases.items():
        for size in arguments.individuals:
            show(f"duplicates, {size:,}: {label}", find_duplicates, lines(size, *case), usable, np.arange(size))
    genomerit.convert([region(0), region(1)], quiet=True)
    for count in arguments.files:
        show(f"merging {count:,} regions", genomerit.convert, [region(k) for k in range(count)], quiet=True)
