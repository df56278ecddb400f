"""From a finished run to the estimate that GBLUP would also return, in the trait's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genomerit.bayes import diagnostics
from genomerit.bayes.averages import Averages, Moments
from genomerit.bayes.chain import Chains
from genomerit.bayes.driver import Run, averages_of, trace_of
from genomerit.bayes.monitor import Column, Kind, threshold_column, variance_column
from genomerit.bayes.regression import Regression
from genomerit.compute.arrays import Array, Floats, ratio
from genomerit.model.estimate import EffectDraws, Estimate, Posterior, Variance
from genomerit.model.problem import GENETIC, RESIDUAL, Problem
from genomerit.terms.term import GenomicTerm, Term


def summarise(problem: Problem, chains: Chains, run: Run) -> Estimate:
    regression, averages, unit = chains.regression, averages_of(run.states), chains.regression.trait_unit
    shown = [k for k, column in enumerate(chains.monitor.columns) if column.kind != Kind.PROJECTION]
    columns = [chains.monitor.columns[k] for k in shown]
    trace = trace_of(run.states)[:, :, shown] * np.array([column.unit for column in columns])
    kept = {column.name: trace[:, run.burn_in :: chains.thin, k] for k, column in enumerate(columns)}

    if known := regression.known_variances:  # the chains held a zero as a negligible number
        kept |= {variance_column(name): 0 * kept[variance_column(name)] for name in known if not known[name]}

    sweeps = sum(own.sweeps for own in averages)
    effects, sds, inclusions, shares, prior_variances = {}, {}, {}, {}, {}
    for k, (effect, term) in enumerate(zip(problem.effects, regression.random, strict=True)):
        mean, square, inclusion = np.sum([own.effect_sums[k] for own in averages], axis=0) / sweeps
        if term.basis:
            effects[term.name] = effect.term.effects(term.basis.weights(mean * unit))
            prior_variances[term.name] = float(kept[variance_column(term.name)].mean())
            continue
        place = _Placing(term.regressors.features, effect.term)
        effects[term.name] = place(mean * unit)
        if isinstance(effect.term, GenomicTerm):
            explained = square * term.regressors.squares
            sds[term.name], inclusions[term.name] = (
                place(np.sqrt((square - mean**2).clip(0)) * unit),
                place(inclusion.clip(0, 1)),
            )
            shares[term.name] = place(ratio(explained, explained.sum()))
            # What a value would vary by with no records, as GBLUP's σ²K does: the effects' mean square, times WWᵀ.
            typical = ratio(explained.sum(), term.total_square) * term.divisor
            prior_variances[term.name] = known[term.name] if known else float(typical) * unit**2

    fixed, values = (Moments.pooled([getattr(own, name) for own in averages]) for name in ("fixed", "values"))
    errors = dict(zip(regression.sums, values.variance * unit**2, strict=True))
    for name, members in regression.sums.items():  # the chains hold only what the recorded tell about the others
        for term in (regression.terms[k] for k in members):
            errors[name] += prior_variances[term.name] * term.basis.unexplained if term.basis else 0
    posterior = Posterior(
        value_sds={name: np.sqrt(own) for name, own in errors.items()},
        effect_sds=sds,
        inclusions=inclusions,
        trace=_trace_table(trace, columns, run.burn_in, chains.thin),
        priors=_prior_table(regression),
        draws=_effect_draws(problem, regression, averages, prior_variances),
    )
    return Estimate(
        variances=_variances(problem, kept, bool(known)),
        fixed=regression.fitted + unit * fixed.mean[0],
        fixed_se=unit * np.sqrt(fixed.variance[1]),
        effects=effects,
        shares=shares,
        reliabilities=reliabilities(problem.genetic_terms, problem.sums, errors, prior_variances),
        diagnostics=_diagnostics(run, trace.shape[1], kept),
        posterior=posterior,
        thresholds=_thresholds(len(regression.scores.counts), kept) if regression.scores else None,
    )


def reliabilities(
    terms: Sequence[Term], sums: dict[str, tuple[str, ...]], errors: dict[str, Floats], variances: dict[str, float]
) -> dict[str, Floats]:
    """1 − the posterior variance of a value over its variance without records."""
    each = {term.name: variances[term.name] * term.diagonal() for term in terms}
    totals = {name: sum((each[own] for own in members), np.zeros(terms[0].size)) for name, members in sums.items()}
    return {name: ratio(totals[name] - errors[name], totals[name]).clip(0, 1) for name in sums}


def _thresholds(classes: int, kept: dict[str, Floats]) -> Floats:
    return np.array([0, *(kept[threshold_column(number)].mean() for number in range(2, classes))], np.float64)


class _Placing:
    """Puts numbers that are in the sampler's order into the term's, with zeros for the columns that it has not."""

    def __init__(self, positions: Array, term: object) -> None:
        self._positions = positions
        self._size = term.features.shape[1] if isinstance(term, GenomicTerm) else len(positions)
        self._unchanged = np.array_equal(positions, np.arange(self._size))

    def __call__(self, numbers: Array) -> Array:
        if self._unchanged:
            return numbers
        placed = np.zeros(self._size, numbers.dtype)
        placed[self._positions] = numbers
        return placed


def _effect_draws(
    problem: Problem, regression: Regression, averages: list[Averages], variances: dict[str, float]
) -> dict[str, EffectDraws]:
    draws, found = [draw for own in averages for draw in own.draws], {}
    for k, (position, term) in enumerate(zip(regression.genomic, problem.genomic_terms, strict=True)):
        place = _Placing(regression.terms[position].regressors.features, term)
        codes = [place(draw[k][1]) for draw in draws]
        found[term.name] = EffectDraws(
            np.array([draw[k][0] for draw in draws]) * regression.trait_unit, codes, variances[term.name]
        )
    return found


def _variances(problem: Problem, kept: dict[str, Floats], known: bool) -> dict[str, Variance]:
    total, table = sum(kept[variance_column(name)] for name in problem.variance_names), {}
    for name in (*problem.variance_names[:-1], GENETIC, RESIDUAL):
        draws = kept[variance_column(name)]
        se, share_se = (np.nan if known else float(own.std()) for own in (draws, draws / total))
        table[name] = Variance(float(draws.mean()), se, float(np.mean(draws / total)), share_se)
    return table


def _prior_table(regression: Regression) -> pd.DataFrame:
    square = regression.trait_unit**2
    priors = {term.name: (term.prior.variance, square) for term in regression.random}
    priors[RESIDUAL] = regression.residual_prior, square * regression.typical_weight
    rows = {name: [prior.quantile(p) * unit for p in (0.5, 0.025, 0.975)] for name, (prior, unit) in priors.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["prior_median", "prior_low", "prior_high"])


def _trace_table(trace: Floats, columns: list[Column], burn_in: int, thin: int) -> pd.DataFrame:
    iterations = np.arange(burn_in % thin, trace.shape[1], thin)
    lead = {
        "chain": np.repeat(np.arange(1, len(trace) + 1), len(iterations)),
        "iteration": np.tile(iterations + 1, len(trace)),
        "burn_in": np.tile(iterations < burn_in, len(trace)).astype(np.int64),
    }
    return pd.DataFrame(lead | {column.name: trace[:, iterations, k].ravel() for k, column in enumerate(columns)})


def _diagnostics(run: Run, iterations: int, kept: dict[str, Floats]) -> dict[str, Any]:
    chains = len(run.states)
    samples = chains * (iterations - run.burn_in)
    speed_up = (run.burn_in + samples) / (run.burn_in + samples / chains)
    return {
        "converged": run.converged,
        "reached_limit": run.reached_limit,
        "verdicts": run.verdicts,
        "iterations": iterations,
        "burn_in": run.burn_in,
        "chains": chains,
        "samples": samples,
        "log_likelihood": None,
        "expected_correlation": run.correlation,
        "calculated_speed_up": speed_up,  # Guo et al. (2018), equation 10, with a core for each chain
        "calculated_efficiency": speed_up / chains,  # equation 11
        **{name: diagnostics.summarise(draws) for name, draws in kept.items()},
    }
