"""What counts of conflicts say. Each is negative binomial: samples differ in quality, and relatives in what they share.

A true parent conflicts only through errors. A stranger conflicts at a pair's `expected` markers, a half sib or a
grandparent at half as many, and a full sib at a quarter as many.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc, betainc, gammaln, xlogy

from genomerit.compute.arrays import Array, Floats, Mask, ratio

USUAL_ERROR_RATE = 0.005
FALSE_EXCLUSIONS = 1e-5
"""The chance that a true parent passes the limit."""

_PARENT_SHAPE, _STRANGER_SHAPE = 8, 20
_QUALITIES = {
    1: 0.6,
    1 / 5: 0.2,
    1 / 25: 0.2,
}  # of the error rate, which is an allowance that good chips stay far under
_LEAST_MEAN = 0.01
_TRIO_EXCESS = 2  # errors that turn a homozygote into a heterozygote show only in trios, and are the commoner
_LEAST_CASES = 10
_CLEARLY_FALSE = 0.35  # of what is expected of a false parent
_SIB_HETS, _HETS_SPREAD = 0.6, 0.03
_BY_CHANCE = 1e-7
_SHARED_CHROMOSOME = 0.3  # the chance that a half sib or a grandparent has nearly all of one's copy of it


def _log_chance(counts: Any, means: Any, shape: int) -> Floats:
    k, odds = np.asarray(counts, np.float64), np.maximum(np.asarray(means, np.float64), _LEAST_MEAN) / shape
    ways = gammaln(k + shape) - gammaln(shape) - gammaln(k + 1)
    return np.asarray(ways + xlogy(k, odds) - (k + shape) * np.log1p(odds))


def _quantile(chance: float, means: Any, shape: int) -> Array:
    """The least count that is not passed with at least this chance, by bisection."""
    distinct, places = np.unique(np.maximum(np.asarray(means, np.float64), _LEAST_MEAN), return_inverse=True)
    low, high = np.full(len(distinct), -1), (10 * distinct + 20).astype(np.int64)
    while (open_ := high - low > 1).any():
        middle = np.where(open_, (low + high) // 2, high)
        reached = betainc(shape, middle + 1, shape / (shape + distinct)) >= chance
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.asarray(high[places])


def limits(means: Any) -> Array:
    """The most conflicts that errors explain."""
    return _quantile(1 - FALSE_EXCLUSIONS, means, _PARENT_SHAPE)


def telling_counts(expected: Any, chance: float) -> Array:
    """The most conflicts that no more than this share of strangers stay within. −1 if too many have none."""
    return _quantile(chance, expected, _STRANGER_SHAPE) - 1


def _log_chance_if_true(counts: Any, means: Any) -> Floats:
    parts = [np.log(weight) + _log_chance(counts, means * own, _PARENT_SHAPE) for own, weight in _QUALITIES.items()]
    return np.asarray(np.logaddexp.reduce(parts))


def _log_ratio(counts: Any, means: Any, excess: Any, shape: int) -> Floats:
    """log P(count | false) − log P(count | true). It is 0 where a false parent would have no excess."""
    false = [np.log(weight) + _log_chance(counts, means * own + excess, shape) for own, weight in _QUALITIES.items()]
    return np.asarray(np.logaddexp.reduce(false) - _log_chance_if_true(counts, means))


def _typical_rate(counts: Any, table: pd.DataFrame) -> float:
    """Errors for a unit of exposure in cases that look true. NaN unless most of a fair number do."""
    counts, exposure = np.asarray(counts), table["exposure"].to_numpy()
    true = counts < _CLEARLY_FALSE * table["expected"].to_numpy()
    if true.sum() < max(_LEAST_CASES, len(table) / 2):
        return np.nan
    middle = float(np.median(ratio(counts[true], exposure[true])))
    true &= counts <= limits(max(middle, USUAL_ERROR_RATE) * exposure)
    return float(ratio(counts[true].sum(), exposure[true].sum()))


def _het_shares(pairs: pd.DataFrame) -> tuple[Floats, Floats]:
    """How often the child is heterozygous where the parent is, and the standard error of that.

    For a parent it is one half, whatever the other parent gave. Full sibs are more alike.
    """
    hets = pairs["parent_hets"].to_numpy()
    return ratio(pairs["both_hets"].to_numpy(), hets), np.sqrt(_HETS_SPREAD**2 + 0.25 / np.maximum(hets, 0.01))


@dataclass(frozen=True)
class Evidence:
    error_rate: float
    """The share of calls that are wrong, if each wrong genotype is as likely as the other."""
    trio_error_rate: float
    estimated: float
    """What the recorded pairs show. NaN if they are too few."""
    chromosomes: int
    """The fewer there are, the more relatives of one kind differ in what they share."""

    @classmethod
    def learnt(cls, pairs: pd.DataFrame, trios: pd.DataFrame, given: float | None, chromosomes: int) -> Self:
        estimated = _typical_rate(pairs["conflicts"], pairs)
        rate = float(np.fmax(estimated, USUAL_ERROR_RATE)) if given is None else given
        in_trios = _typical_rate(trios["unexplained"], trios) if given is None else np.nan
        return cls(rate, float(np.fmax(in_trios, _TRIO_EXCESS * rate)), estimated, chromosomes)

    def _shape(self, scale: float) -> int:
        """1 / CV² of the share of the genome in which relatives have no haplotype in common."""
        return int(np.clip(scale * self.chromosomes, 3, _STRANGER_SHAPE))

    @property
    def mimicry(self) -> float:
        """The chance that such a relative has the whole haplotype. It then fits pairs and trios as a parent does."""
        return _SHARED_CHROMOSOME**self.chromosomes

    def judged_pairs(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """With the `limit`, and the logarithms of how much likelier the counts are for other kin than for a parent."""
        counts, expected = pairs["conflicts"].to_numpy(), pairs["expected"].to_numpy()
        means, (share, spread) = self.error_rate * pairs["exposure"].to_numpy(), _het_shares(pairs)
        # Student's t with 3 degrees of freedom, since few chromosomes or inbreeding widen the spread.
        parent, sib = (-2 * np.log1p(((share - own) / spread) ** 2 / 3) for own in (0.5, _SIB_HETS))
        stretch = ratio(pairs["peak_shared"].to_numpy(), pairs["shared"].to_numpy())
        peak = pairs["peak"].to_numpy()
        return pairs.assign(
            limit=limits(means),
            stranger=_log_ratio(counts, means, expected, self._shape(3)),
            half_sib=_log_ratio(counts, means, expected / 2, self._shape(1)),
            full_sib=_log_ratio(counts, means, expected / 4, self._shape(0.7)) + sib - parent,
            # Errors fall all along the genome, but a relative's conflicts lie where it shares neither haplotype.
            clustered=(peak > expected * stretch / 4) & (bdtrc(np.maximum(peak, 1) - 1, counts, stretch) < _BY_CHANCE),
            one_way=abs(share - 0.5) > 0.25 + 3 * spread,
            like_parent=(share > 0.5 - 2 * spread) & (share < 0.54),
        )

    def judged_trios(self, trios: pd.DataFrame) -> pd.DataFrame:
        """With the log odds of `support` beyond the pairs', and whether the trio `fails` as a false one would."""
        counts, expected = trios["unexplained"].to_numpy(), trios["expected"].to_numpy()
        means = self.trio_error_rate * trios["exposure"].to_numpy()
        return trios.assign(
            support=-_log_ratio(counts, means, expected, self._shape(1)),
            fails=(counts > limits(means)) & (counts > _CLEARLY_FALSE * expected),
        )


def poorly_typed(pairs: pd.DataFrame) -> Mask:
    """Judged pairs that pass the limit but are like a parent and child in every other way."""
    few = (pairs["conflicts"] > pairs["limit"]) & (pairs["conflicts"] < 0.3 * pairs["expected"])
    return np.asarray(few & pairs["like_parent"] & ~pairs["clustered"])


def log_odds(pairs: pd.DataFrame, strangers: Any, half_sibs: Any, full_sibs: Any, offspring: Any) -> Floats:
    """That each is the parent, given how many of each other kind might stand in its place."""
    kinds = {"stranger": strangers, "half_sib": half_sibs, "full_sib": full_sibs}
    against = np.logaddexp.reduce([np.log(weight) + pairs[kind].to_numpy() for kind, weight in kinds.items()])
    return -np.asarray(np.logaddexp(against, np.log(np.maximum(offspring, 1e-300))))
