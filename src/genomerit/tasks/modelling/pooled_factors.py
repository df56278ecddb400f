"""Which fixed factors of an ordinal trait have the spread of their levels learnt from the records.

A few scores say little about a level. Under a wide prior each such level takes its own records' side, which stretches
the liability: with two records a level the genetic variance doubles. The bias falls with the number of records a level.
"""

import numpy as np

from genomerit.model.problem import PooledFactor
from genomerit.terms.fixed import FixedCoding, Predictors

_FEWEST_LEVELS, _ENOUGH_RECORDS = 20, 50


def pooled_factors(predictors: Predictors, coding: FixedCoding) -> tuple[PooledFactor, ...]:
    found, first = [], 1
    for name, levels in coding.levels.items():
        if len(levels) >= _FEWEST_LEVELS and predictors.size < _ENOUGH_RECORDS * len(levels):
            columns = np.zeros(len(coding.kept), np.bool_)
            columns[first : first + len(levels) - 1] = True
            codes = np.unique(predictors.factors[name], return_inverse=True)[1]
            found.append(PooledFactor(name, codes, columns[coding.kept]))
        first += len(levels) - 1
    return tuple(found)
