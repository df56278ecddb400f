"""One chromosome from parents to offspring.

A generation is an (individuals, words) array of 16 loci a word. A locus has two bits: the low one is the allele that
came from the sire, and the high one the allele from the dam. Transposed, that is the layout of `Packed`.
"""

import numpy as np

from genomerit.compute.arrays import Array, Indexes, offsets_of
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import LOW_BITS, PER_WORD, Packed

BASES_A_MORGAN = 100_000_000


@kernel
def _recombine(genomes: Array, parents: Array, strands: Array, starts: Array, crossovers: Array, out: Array) -> None:
    for gamete in range(len(parents)):
        source, target, side = genomes[parents[gamete]], out[gamete // 2], np.uint32(gamete % 2)
        strand, done = np.uint32(strands[gamete]), 0
        for k in range(starts[gamete], starts[gamete + 1] + 1):
            locus = crossovers[k] if k < starts[gamete + 1] else PER_WORD * len(source)
            stop = (locus + PER_WORD - 1) // PER_WORD
            read, written = source[done:stop], target[done:stop]
            for word in range(len(read)):
                written[word] |= ((read[word] >> strand) & LOW_BITS) << side
            if locus % PER_WORD:  # the rest of the last word belongs to the other strand
                differ = (source[stop - 1] ^ (source[stop - 1] >> 1)) & LOW_BITS
                target[stop - 1] ^= (differ >> 2 * (locus % PER_WORD) << 2 * (locus % PER_WORD)) << side
            strand, done = np.uint32(1 - strand), stop


@kernel
def _flip(genomes: Array, counts: Array, bits: Array) -> None:
    at = 0
    for individual in range(len(genomes)):
        for bit in bits[at : at + counts[individual]]:
            genomes[individual, bit >> 5] ^= 1 << (bit & 31)
        at += counts[individual]


def recombined(genomes: Array, parents: Indexes, strands: Array, counts: Array, crossovers: Indexes) -> Array:
    """The offspring of (sire, dam) rows. Each gamete starts on a strand and changes it at each of its crossovers.

    A crossover is the first locus after it. They are listed gamete by gamete, `counts` of them each, in order.
    """
    out = np.zeros((len(parents), genomes.shape[1]), np.uint32)
    _recombine(genomes, parents.ravel(), strands, offsets_of(counts), crossovers, out)
    return out


def offspring(genomes: Array, parents: Indexes, positions: Array, rng: np.random.Generator) -> Array:
    """Crossovers fall as a Poisson process (Haldane's map), at 1 cM a megabase."""
    span = int(positions[-1])
    counts = rng.poisson(span / BASES_A_MORGAN, parents.size)
    places = np.sort(np.repeat(np.arange(parents.size) * span, counts) + rng.integers(0, span, counts.sum())) % span
    crossovers = np.searchsorted(positions, places, "right")
    return recombined(genomes, parents, rng.integers(0, 2, parents.size), counts, crossovers)


def mutate(genomes: Array, loci: int, rate: float, rng: np.random.Generator) -> None:
    """Turn each allele into the other with probability `rate`, in place."""
    hits = -np.log1p(-2 * rate) / 2  # two hits cancel, and a Poisson count with this mean is odd with that probability
    counts = rng.poisson(2 * loci * hits, len(genomes))
    _flip(genomes, counts, rng.integers(0, 2 * loci, counts.sum(), np.int32))


def as_packed(genomes: Array, loci: int) -> Packed:
    return Packed(np.ascontiguousarray(genomes.T), loci)


def as_genomes(packed: Packed) -> Array:
    return np.ascontiguousarray(packed.words.T)


def calls_and_phase(packed: Packed) -> tuple[Packed, Packed]:
    """With the sire's allele first."""
    paternal, maternal = packed.words & LOW_BITS, (packed.words >> 1) & LOW_BITS
    return Packed(paternal + maternal, packed.columns), Packed(paternal & ~maternal, packed.columns)
