"""Each effect's conditional distribution under a mixture prior, computed for all the columns at once.

With i a column's information xᵀWx / σₑ² and s its score, a class of prior variance v gives the effect the
conditional variance spread = v / (1 + vi), the mean s × spread, and the Bayes factor exp(s² spread / 2) / √(1 + vi)
against an effect of zero.
"""

from typing import NamedTuple

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.compiling.elementary import HALF, ONE, expm1, exponential, f32, log, log1p
from genomerit.compute.compiling.jit import helper, kernel, summing_kernel

_STRONG = f32(30)  # a log Bayes factor


class Mixture(NamedTuple):
    """Column j is zero with probability weights[0], or normal with variance unit × relative[c] × local[j]."""

    weights: Array
    relative: Array
    """With 0 for the null class."""
    unit: float
    local: Array


@kernel
def fill_choices(
    mixture: Mixture, squares: Array, precision: float, bits: Array, spreads: Array, biases: Array
) -> None:
    """The sweep's inputs. The class with the least exponential variate over its probability is an exact draw."""
    weights, local = mixture.weights, mixture.local
    for c in range(len(spreads)):
        variance, spread = f32(mixture.unit * mixture.relative[c + 1]), spreads[c]
        for j in range(len(local)):
            own = variance * local[j]
            spread[j] = own / (ONE + own * squares[j] * f32(precision))
        if len(biases):
            bias, odds, own_bits = biases[c], f32(np.log(weights[c + 1] / weights[0])), bits[(c + 1) * len(local) :]
            for j in range(len(local)):
                race = exponential(bits[j]) / exponential(own_bits[j])
                bias[j] = odds + log(race * np.sqrt(spread[j] / (variance * local[j])))


@kernel
def log_evidence(
    mixture: Mixture, squares: Array, precision: float, scores: Array, shares: Array, scratch: Array
) -> float:
    """Σ log Zⱼ, where Zⱼ is the prior mean of column j's Bayes factor. shares[c] gets each class's share of Zⱼ."""
    strong = _weak_evidence(mixture, squares, precision, scores, shares, scratch)
    return _sum(scratch) + (_strong_evidence(mixture, squares, precision, scores, shares, scratch) if strong else 0.0)


@kernel
def _weak_evidence(mixture: Mixture, squares: Array, precision: float, scores: Array, shares: Array, out: Array) -> int:
    """In float32. Returns how many columns are too strong for that; they get exactly _STRONG.

    Zⱼ − 1 is summed, not Zⱼ: most lie so close to 1 that float32 would lose what a million of them add up to.
    """
    local, strong = mixture.local, 0
    out[:] = 0
    for c in range(len(shares)):
        variance, weight, share = f32(mixture.unit * mixture.relative[c + 1]), f32(mixture.weights[c + 1]), shares[c]
        for j in range(len(local)):
            own = variance * local[j]
            gain = own * squares[j] * f32(precision)
            exponent = HALF * (scores[j] * scores[j] * own / (ONE + gain) - log1p(gain))
            less_one = expm1(exponent) if exponent < _STRONG else f32(np.inf)
            out[j] += weight * less_one
            share[j] = weight * (less_one + ONE)
    for c in range(len(shares)):
        share = shares[c]
        for j in range(len(local)):
            share[j] /= ONE + out[j]
    for j in range(len(local)):
        strong += out[j] == np.inf
        out[j] = _STRONG if out[j] == np.inf else log1p(out[j])
    return strong


@kernel
def _strong_evidence(
    mixture: Mixture, squares: Array, precision: float, scores: Array, shares: Array, weak: Array
) -> float:
    """In float64 and in logarithms: a major gene's exponent can pass 10⁹. Returns what the weak pass left out."""
    left_out = 0.0
    for j in range(len(weak)):
        if weak[j] == _STRONG:
            top, summed = np.log(mixture.weights[0]), 1.0
            for c in range(len(shares)):
                term = _log_term(mixture, c, j, squares[j] * precision, scores[j])
                top, summed = max(top, term), summed * np.exp(min(top - term, 0)) + np.exp(min(term - top, 0))
            for c in range(len(shares)):
                shares[c, j] = np.exp(_log_term(mixture, c, j, squares[j] * precision, scores[j]) - top) / summed
            left_out += top + np.log(summed) - _STRONG
    return left_out


@helper
def _log_term(mixture: Mixture, c: int, j: int, information: float, score: float) -> float:
    variance = mixture.unit * mixture.relative[c + 1] * mixture.local[j]
    gain = variance * information
    return float(np.log(mixture.weights[c + 1]) + (variance * score * score / (1 + gain) - np.log1p(gain)) / 2)


@kernel
def add_moments(scores: Array, spreads: Array, shares: Array, sums: Array) -> None:
    """Add each effect's conditional mean, mean square and probability of not being zero to the rows of `sums`."""
    means, squares, inclusions = sums[0], sums[1], sums[2]
    for c in range(len(spreads)):
        spread, share = spreads[c], shares[c]
        for j in range(len(scores)):
            mean = scores[j] * spread[j]
            means[j] += share[j] * mean
            squares[j] += share[j] * (mean * mean + spread[j])
            inclusions[j] += share[j]


@summing_kernel
def _sum(values: Array) -> float:
    """In float64."""
    summed = 0.0
    for j in range(len(values)):
        summed += values[j]
    return summed


@summing_kernel
def tally(effects: Array, classes: Array, local: Array, relative: Array, counts: Array) -> float:
    """The sum of squares of the effects over their relative variances. `counts` gets each class's number of columns."""
    counts[0], summed = len(effects), 0.0
    for c in range(1, len(relative)):
        count, squares = 0, 0.0
        for j in range(len(effects)):
            member = classes[j] == c
            count += member
            squares += float(effects[j] * effects[j] / local[j]) if member else 0.0
        counts[c], counts[0], summed = count, counts[0] - count, summed + squares / relative[c]
    return summed
