"""Bayesian regression for one trait: the recipe that joins the regression, the chains and the summaries."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.bayes import eigenbasis, posterior
from genomerit.bayes.averages import Moments
from genomerit.bayes.chain import Chains
from genomerit.bayes.columns import Regressors
from genomerit.bayes.driver import Checkpoint, Plan, Run, averages_of, drive
from genomerit.bayes.monitor import Monitor
from genomerit.bayes.priors import PriorSettings
from genomerit.bayes.regression import Regression
from genomerit.bayes.scores import FIXED_SD
from genomerit.compute import executor
from genomerit.compute.arrays import Floats
from genomerit.errors import InputError
from genomerit.model.estimate import EffectDraws, Estimate
from genomerit.model.problem import RESIDUAL, Problem, genetic_sums
from genomerit.terms.term import GenomicTerm

_WATCHED_EFFECTS = 5
_FEW_DRAWS = 200
_BYTES_A_COLUMN, _BYTES_A_COLUMN_A_CHAIN = 150, 130


@dataclass(frozen=True)
class Sampler:
    method: str
    priors: PriorSettings
    plan: Plan
    seed: int


def estimate(
    problem: Problem,
    sampler: Sampler,
    known: Mapping[str, float] | None = None,
    checkpoint: Checkpoint | None = None,
    column_names: Sequence[str] | None = None,
    fold: int = 0,
    with_reliabilities: bool = True,
) -> Estimate:
    """`column_names` names the first genomic term's columns in the trace."""
    _check(problem, known)
    # Chains are the parallel work; and a threaded BLAS would make sums depend on the number of threads.
    with threadpool_limits(1, "blas"):
        with progress.stage("relationships"):
            chains = chains_of(problem, sampler, known, column_names, fold)
        priors = _describe_priors(problem.trait, chains.regression)
        with progress.stage("sampling"):
            run = drive(chains, sampler.plan, checkpoint, problem.trait)
        with progress.stage("predictions"):
            found = posterior.summarise(problem, chains, run)
    _tell(problem.trait, run)
    if (draws := sum(own.values.count for own in averages_of(run.states))) < _FEW_DRAWS:
        progress.warn(f"{problem.trait}: reliabilities and SDs rest on only {draws} draws. Raise --samples.")
    reliabilities = found.reliabilities if with_reliabilities else {}
    return replace(found, reliabilities=reliabilities, diagnostics=found.diagnostics | {"priors": priors})


def _check(problem: Problem, known: Mapping[str, float] | None) -> None:
    if problem.environments:
        raise InputError("--environment is not supported by the Bayesian methods. Use --method gblup.")
    for effect in problem.effects:
        if effect.label or effect.levels.min() < 0:
            raise InputError(f"The {effect.name} effect is not supported by the Bayesian methods. Use --method gblup.")
    if problem.ordinal and known and known[RESIDUAL] <= 0:
        raise InputError("The residual variance is the unit of a liability, so --variances must give it above 0.")


def chains_of(
    problem: Problem,
    sampler: Sampler,
    known: Mapping[str, float] | None = None,
    column_names: Sequence[str] | None = None,
    fold: int = 0,
) -> Chains:
    regression = Regression.of(problem, sampler.method, sampler.priors, known)
    key = (sampler.seed, zlib.crc32(problem.trait.encode()), fold)
    rng = np.random.default_rng(key)
    monitor = Monitor(regression, _watched(regression, column_names, rng), rng)
    return Chains(regression, monitor, key, sampler.plan.chains, sampler.plan.thin)


def memory_needed(problem: Problem, plan: Plan) -> int:
    """Bytes for the sweep's copy of the features, its small Gram matrices, the chains' states and the kept draws."""
    columns = sum(term.features.shape[1] for term in problem.genomic_terms)
    features = sum(
        2 * part.nbytes if part.format == "H" else part.nbytes
        for term in problem.genomic_terms
        for part in term.features.contents()
    )
    recorded = len(np.unique(problem.effects[0].levels))
    without_features = [term for term in problem.genetic_terms if not isinstance(term, GenomicTerm)]
    return (
        features
        + sum(eigenbasis.memory_needed(recorded, term.size) for term in without_features)
        + columns * (_BYTES_A_COLUMN + plan.chains * _BYTES_A_COLUMN_A_CHAIN)
        + min(1024 * columns, 256_000_000)
    )


def candidate_reliabilities(terms: list[GenomicTerm], draws: Mapping[str, EffectDraws]) -> dict[str, Floats]:
    """From how far the saved draws of the effects disagree about each candidate."""
    rows, sums = np.arange(terms[0].size), genetic_sums(terms)
    regressors = {term.name: Regressors.of(term.features, rows, np.ones(len(rows))) for term in terms}

    def values(draw: int) -> Floats:
        each = {name: own.values(draws[name].effects(draw)[own.features]) for name, own in regressors.items()}
        return np.array([sum((each[name] for name in members), np.zeros(len(rows))) for members in sums.values()])

    moments, count = Moments.empty((len(sums), len(rows))), len(draws[terms[0].name].scales)
    with progress.bar("Computing reliabilities", count) as advance:
        for own in executor.stream(values, range(count)):
            moments.add(own[None])
            advance(1)
    variances = {name: own.variance for name, own in draws.items()}
    return posterior.reliabilities(terms, sums, dict(zip(sums, moments.variance, strict=True)), variances)


def _watched(regression: Regression, names: Sequence[str] | None, rng: np.random.Generator) -> dict[str, int]:
    regressors = regression.terms[regression.leading].regressors
    varying = np.flatnonzero(regressors.squares)
    chosen = np.sort(rng.choice(varying, min(_WATCHED_EFFECTS, len(varying)), replace=False)).tolist()
    if not regression.genomic:
        return {f"eigenvector_{len(regressors.squares) - k}": k for k in chosen}
    return {str(names[k] if names is not None else regressors.features[k]): k for k in chosen}


def _describe_priors(trait: str, regression: Regression) -> dict[str, dict[str, str]]:
    square = regression.trait_unit**2
    priors = {term.name: term.prior.describe(square) for term in regression.terms}
    priors[RESIDUAL] = {"variance": regression.residual_prior.describe(square * regression.typical_weight)}
    lines = [f"  {name}: " + "; ".join(f"{part} {text}" for part, text in own.items()) for name, own in priors.items()]
    fixed = f"normal, with {FIXED_SD:g} times the liability's SD" if regression.scores else "flat"
    if regression.pooled:
        fixed += f", but {' and '.join(own.name for own in regression.pooled)} are so small that their SD is learnt"
    progress.say("\n".join([f"Priors for {trait} (fixed effects are {fixed}):", *lines]))
    return priors


def _tell(trait: str, run: Run) -> None:
    length = f"{len(run.states)} chains of {run.states[0].iteration:,} iterations, {run.burn_in:,} of them burn-in"
    progress.say(f"{trait}: {length}. Expected correlation with an endless run: {run.correlation:.4f}.")
    unsettled = [name.replace("_", " ") for name in ("breeding_values", "variances") if not run.verdicts[name]]
    if unsettled:
        remedy = "Raise --max-iterations." if run.reached_limit else "Raise --samples, or leave it out."
        progress.warn(f"{trait}: the {' and '.join(unsettled)} have not converged. {remedy}")
    elif run.reached_limit:
        progress.warn(f"{trait}: the limit came before the burn-in or stopping rule was met. Raise --max-iterations.")
    elif not run.verdicts["null_share"]:
        progress.say(
            f"{trait}: the breeding values have converged. The share of markers without an effect and the inclusion "
            "probabilities are less precise. Add --wait-for-null-share if you need them."
        )
