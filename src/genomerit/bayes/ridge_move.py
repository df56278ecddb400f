"""The ridge move, which lets the class weights, and so π, mix.

Given the classes, the weights are known to 1 / √columns, so plain Gibbs moves them as a very slow random walk. This
move proposes other weights with the term's variance unchanged, and sweeps under the proposal in a random direction.
With Zⱼ column j's likelihood integrated over its own effect, given the rest at its turn, accepting the whole sweep
with probability Π Zⱼ(new) / Zⱼ(old) times the prior ratio is exact Metropolis-Hastings.

Two things make the proposals travel. Their length follows the noise expected in that product, which varies a
thousandfold along the ridge. And they keep their heading until one is refused (Gustafson 1998), so they do not
retrace their steps.
"""

from typing import NamedTuple

import numpy as np

from genomerit.bayes.conditionals import Mixture
from genomerit.bayes.term_state import SampledTerm, TermState
from genomerit.compute.arrays import Floats
from genomerit.compute.compiling.jit import helper, kernel

_BOLDNESS = 1.1  # in SDs of the log of the product
_PRIOR_INFORMATION = 0.4
_LEAST_WEIGHT = 1e-12


class Shift(NamedTuple):
    weights: list[float]
    way: int
    """0 tilts all the classes with an effect against the null one; c tilts class c against all the others."""
    log_ratio: float
    """Of the priors and the proposal densities."""


def propose(term: SampledTerm, state: TermState, old: Mixture, noise: float, rng: np.random.Generator) -> Shift | None:
    count = len(state.weights)
    way = 0 if count == 2 or rng.random() < 0.5 else 1 + int(rng.random() * (count - 1))
    z, new = state.headings[way] * abs(rng.standard_normal()), np.empty(count)
    signal = state.variance / term.divisor * term.total_square / term.size / noise
    log_ratio = _tilt(old.weights, term.relative, term.prior_counts, way, z, signal, term.size, new)
    weights = new.tolist()
    if min(*weights, *state.weights) < _LEAST_WEIGHT:
        state.headings[way] *= -1
        return None
    return Shift(weights, way, log_ratio)


@kernel
def _tilt(
    old: Floats, relative: Floats, counts: Floats, way: int, z: float, signal: float, size: int, new: Floats
) -> float:
    """Fills `new` with the weights z reaches away, and returns the shift's `log_ratio`."""
    reach, total, prior = _reach(old, relative, way, signal, size), 0.0, 0.0
    for c in range(len(old)):
        new[c] = old[c] * np.exp(z * reach) if _is_tilted(c, way) else old[c]
        total += new[c]
    for c in range(len(old)):
        new[c] /= total
        prior += counts[c] * np.log(new[c] / old[c])  # in log-odds the Dirichlet density gains a power of each weight
    back = reach / _reach(new, relative, way, signal, size)
    return float(prior + np.log(back) + z * z * (1 - back * back) / 2)


@helper
def _is_tilted(c: int, way: int) -> bool:
    return c == way if way else c > 0


@helper
def _reach(weights: Floats, relative: Floats, way: int, signal: float, size: int) -> float:
    """A step in log-odds over which the log of the product varies by about `_BOLDNESS`.

    A class of k columns, each with prior variance λ times that of its estimate, gives information near
    k λ³ / (16 + 16λ² + 3λ³): a fit to real and simulated herds. Any positive value would be correct.
    `signal` is the mean of λ over all the columns.
    """
    mean = share = explained = information = 0.0
    for c in range(len(weights)):
        mean += weights[c] * relative[c]
        if _is_tilted(c, way):
            share, explained = share + weights[c], explained + weights[c] * relative[c]
    for c in range(len(weights)):
        own, slope = signal * relative[c] / mean, (1.0 if _is_tilted(c, way) else explained / mean) - share
        information += size * weights[c] * own**3 / (16 + 16 * own * own + 3 * own**3) * slope**2
    return float(_BOLDNESS / np.sqrt(information + _PRIOR_INFORMATION))
