"""A chain is `advance(state, stop) -> state`, a pure function.

Its random numbers are keyed by the run, the chain and the iteration at which the call begins, and all its sums
are taken in a fixed order. So results do not depend on threads, and a run resumes from any state that it kept.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from genomerit.bayes.averages import Averages
from genomerit.bayes.monitor import Monitor
from genomerit.bayes.regression import Regression
from genomerit.bayes.responses import Measured, Scored
from genomerit.bayes.term_sampler import TermSampler
from genomerit.bayes.term_state import SampledTerm, TermState
from genomerit.bayes.variance_priors import VariancePrior
from genomerit.compute.arrays import Floats

PLAIN_EVERY = 4
"""Where the class weights are sampled, one sweep in this many is plain and feeds the averages of the effects."""


@dataclass(frozen=True, eq=False)
class ChainState:
    number: int
    iteration: int
    fixed: Floats
    noise: float
    """The residual variance."""
    terms: list[TermState]
    trace: list[Floats]
    """The monitor's rows, in pieces."""
    averages: Averages | None = None
    """None during burn-in."""
    thresholds: Floats = field(default_factory=lambda: np.empty(0))
    """Of an ordinal trait. Its liabilities are drawn afresh in each iteration, so they are not kept."""


@dataclass(frozen=True, eq=False)
class Chains:
    """What the chains of one run share."""

    regression: Regression
    monitor: Monitor
    key: tuple[int, ...]
    count: int
    thin: int

    def _generator(self, number: int, iteration: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.SFC64(np.random.SeedSequence(self.key[0], spawn_key=(*self.key[1:], number, iteration + 1)))
        )

    def start(self, number: int) -> ChainState:
        """Far apart: heritabilities from low to high, and from few markers with an effect to most."""
        rng, regression = self._generator(number, -1), self.regression
        place = (number + 0.5) / self.count

        def variance(prior: VariancePrior, probability: float) -> float:
            return prior.quantile(0.1 + 0.65 * probability)

        terms = [
            term.start(
                variance(term.prior.variance, (place + k / len(regression.terms)) % 1),
                _starting_weights(term, (place + number % 2 / 2) % 1),
                rng,
            )
            for k, term in enumerate(regression.terms)
        ]
        fixed, noise = np.zeros(len(regression.fitted)), variance(regression.residual_prior, 1 - place)
        scores = regression.scores
        thresholds = scores.starting_thresholds([term.variance for term in terms]) if scores else np.empty(0)
        return ChainState(number, 0, fixed, noise, terms, [], None, thresholds)

    def advance(self, state: ChainState, stop: int) -> ChainState:
        regression, rng = self.regression, self._generator(state.number, state.iteration)
        samplers = [TermSampler(term, own.copy(), rng) for term, own in zip(regression.terms, state.terms, strict=True)]
        parameters, averages = (state.fixed, state.noise, state.thresholds), state.averages and state.averages.copy()
        response = (Scored if regression.scores else Measured)(regression, samplers, parameters, rng)
        sums = [np.zeros((3, term.size), np.float32) for term in regression.terms] if averages else []
        shifting, sweeps, trace = any(term.prior.classes.sampled for term in regression.terms), 0, []

        for iteration in range(state.iteration, stop):
            kept, skipped = divmod(iteration - averages.start, self.thin) if averages else (0, 1)
            averaging = not skipped and (not shifting or kept % math.ceil(PLAIN_EVERY / self.thin) == 0)
            response.iterate(sums if averaging else None)
            trace.append(self.monitor.row(samplers, response.noise, response.thresholds))
            sweeps += averaging
            if averages and not skipped:
                self._record(averages, kept, samplers, response.fixed)

        if averages and sweeps:
            averages.add_sweeps(sweeps, sums, regression)
        terms, pieces = [sampler.state for sampler in samplers], [*state.trace, np.array(trace)]
        fixed, noise, thresholds = response.fixed, response.noise, response.thresholds
        return ChainState(state.number, stop, fixed, noise, terms, pieces, averages, thresholds)

    def _record(self, averages: Averages, kept: int, samplers: list[TermSampler], fixed: Floats) -> None:
        regression = self.regression
        shifts = [own.term.regressors.shift(own.state.effects) for own in samplers]
        uncentred = np.concatenate([[fixed[0] - sum(shifts)], fixed[1:]])
        averages.fixed = averages.fixed.plus(np.array([uncentred, regression.reporting @ uncentred]))
        # Neighbouring draws tell little more than one, and candidates cost a pass of their own.
        interval = 2 if len(regression.candidates) < len(regression.recorded) / 2 else 4
        if kept < interval or kept % math.ceil(interval / self.thin) == 0:
            genetic = samplers[: len(regression.genetic)]
            values = [regression.values(k, own.state.effects, own.values + shifts[k]) for k, own in enumerate(genetic)]
            zero = np.zeros(regression.individuals)
            averages.values = averages.values.plus(
                np.array([sum((values[k] for k in own), zero) for own in regression.sums.values()])
            )
            averages.offer_draw([samplers[k].state.effects for k in regression.genomic], self.count)


def _starting_weights(term: SampledTerm, place: float) -> list[float]:
    classes = term.prior.classes
    if not classes.sampled:
        return list(classes.weights)
    share = 0.9 * min(0.5, 30 / term.size) ** (1 - place)
    rarity = [classes.relative[0] / own for own in classes.relative]  # each class starts with the same variance
    return [1 - share, *(share * own / sum(rarity) for own in rarity)]
