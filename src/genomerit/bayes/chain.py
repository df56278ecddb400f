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
        fixed, noise = np.zeros(regression.fixed.size), variance(regression.residual_prior, 1 - place)
        scores = regression.scores
        thresholds = scores.starting_thresholds([term.variance for term in terms]) if scores else np.empty(0)
        return ChainState(number, 0, fixed, noise, terms, [], None, thresholds)

    def advance(self, state: ChainState, stop: int) -> ChainState:
        regression, rng = self.regression, self._generator(state.number, state.iteration)
        samplers = [TermSampler(term, own.copy(), rng) for term, own in zip(regression.terms, state.terms, strict=True)]
        parameters, averages = (state.fixed, state.noise, state.thresholds), state.averages and state.averages.copy()
        response = (Scored if regression.scores else Measured)(regression, samplers, parameters, rng)
        sums = [np.zeros((3, term.size), np.float32) for term in regression.terms] if averages else []
        sweeps, trace, fixed = 0, [], []
        # In kept iterations. Neighbouring draws of values tell little more than one, and candidates cost a pass.
        plain = math.ceil(PLAIN_EVERY / self.thin) if any(own.prior.classes.sampled for own in regression.terms) else 1
        interval = 2 if len(regression.candidates) < len(regression.recorded) / 2 else 4

        for iteration in range(state.iteration, stop):
            kept, skipped = divmod(iteration - averages.start, self.thin) if averages else (0, 1)
            averaging = not skipped and kept % plain == 0
            response.iterate(sums if averaging else None)
            trace.append(self.monitor.row(samplers, response.noise, response.thresholds))
            sweeps += averaging
            if averages and not skipped:
                shifts = [own.term.regressors.shift(own.state.effects) for own in samplers[: len(regression.random)]]
                fixed.append(self._coefficients(response.fixed, samplers))
                fixed[-1][0] -= sum(shifts)
                if kept < interval or kept % math.ceil(interval / self.thin) == 0:
                    self._add_draw(averages, samplers, shifts)

        if averages and fixed:
            averages.add_fixed(np.array(fixed), regression)
        if averages and sweeps:
            averages.add_sweeps(sweeps, sums, regression)
        terms, pieces = [sampler.state for sampler in samplers], [*state.trace, np.array(trace)]
        return ChainState(
            state.number, stop, response.fixed, response.noise, terms, pieces, averages, response.thresholds
        )

    def _coefficients(self, fixed: Floats, samplers: list[TermSampler]) -> Floats:
        """Of the problem's own design, which has columns for the pooled factors too."""
        regression = self.regression
        if regression.whole_design is None:
            return fixed.copy()
        levels = sum(own.values[own.term.rows] for own in samplers[len(regression.random) :])
        return regression.whole_design.solve(regression.fixed.parts(fixed) + levels)

    def _add_draw(self, averages: Averages, samplers: list[TermSampler], shifts: list[float]) -> None:
        regression = self.regression
        values = np.empty((len(regression.genetic), regression.individuals))
        for k in range(len(values)):
            regression.fill_values(k, samplers[k].state.effects, samplers[k].values + shifts[k], values[k])
        averages.add_draw(values, [samplers[k].state.effects for k in regression.genomic], regression, self.count)


def _starting_weights(term: SampledTerm, place: float) -> list[float]:
    classes = term.prior.classes
    if not classes.sampled:
        return list(classes.weights)
    share = 0.9 * min(0.5, 30 / term.size) ** (1 - place)
    rarity = [classes.relative[0] / own for own in classes.relative]  # each class starts with the same variance
    return [1 - share, *(share * own / sum(rarity) for own in rarity)]
