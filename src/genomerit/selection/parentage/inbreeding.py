"""Each individual's genomic inbreeding, against the allele frequencies of all those genotyped."""

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Mask
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.packed import MISSING
from genomerit.data.genotypes import HETEROZYGOUS, Genotypes


def genomic_inbreeding(genotypes: Genotypes, markers: Mask) -> pd.DataFrame:
    """1 − heterozygotes / Σ 2pq, and VanRaden's Σ (x − 2p)² / Σ 2pq − 1, each over the markers that were called."""
    p, called = np.nan_to_num(genotypes.frequencies()), np.arange(4) < MISSING
    gaps, heterozygotes = (genotypes.calls.row_counts(code, markers) for code in (MISSING, HETEROZYGOUS))
    expected, squares = (
        CodedMatrix(genotypes.calls, own * called).multiply(markers.astype(np.float64))
        for own in ((2 * p * (1 - p))[:, None], (np.arange(4) - 2 * p[:, None]) ** 2)
    )
    made, expected = markers.sum() - gaps, np.where(expected > 0, expected, np.nan)
    return pd.DataFrame(
        {
            "id": genotypes.ids,
            "missing": gaps / markers.sum(),
            "heterozygosity": heterozygotes / np.where(made, made, np.nan),
            "inbreeding": 1 - heterozygotes / expected,
            "vanraden_inbreeding": squares / expected - 1,
        }
    )
