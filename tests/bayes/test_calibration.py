"""Every prior and move leaves the joint distribution of parameters and data as it was (Geweke 2004).

Draw parameters from the prior and records from the model, then run the chain. If each move is right, the parameters
after it are still a draw from the prior, jointly with those records, so no statistic drifts. Replicates are
independent, so the test's error is known. GENOMERIT_REPLICATES sets how many there are.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
import samples
from scipy import sparse, stats

from genomerit.bayes import ridge_move
from genomerit.bayes.chain import Chains, ChainState
from genomerit.bayes.monitor import Monitor
from genomerit.bayes.priors import PriorSettings
from genomerit.bayes.regression import Regression
from genomerit.bayes.variance_priors import HeavyTailed
from genomerit.data.blocks import parse_rule
from genomerit.model.problem import Problem, RandomEffect
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term
from genomerit.terms.term import GroupTerm

REPLICATES = int(os.environ.get("GENOMERIT_REPLICATES", 800))
ITERATIONS = 10
FALSE_ALARM = 1e-3


def regression_of(method, terms=("additive",), repeats=1, individuals=24, **settings):
    rng = np.random.default_rng(0)
    herd = samples.genotypes(samples.alleles(individuals, 36, 0.02))
    who = np.repeat(np.arange(individuals - 2), repeats)
    effects = [
        RandomEffect(learn_term(name, herd, CodingSettings(parse_rule("6snp")), "diagonal")[1], who) for name in terms
    ]
    if repeats > 1:
        effects.append(RandomEffect(GroupTerm("pen", np.arange(5)), np.arange(len(who)) % 5))
    X = sparse.csr_array(np.column_stack([np.ones(len(who)), rng.normal(size=len(who))]))
    problem = Problem("y", rng.normal(size=len(who)), rng.uniform(0.5, 2, len(who)), X, X[:1], tuple(effects))
    return Regression.of(problem, method, PriorSettings(**settings), None)


def from_the_prior(regression, number, rng):
    def weights(classes):
        return (rng.dirichlet(classes.weights) if classes.sampled else np.array(classes.weights)).tolist()

    terms = [
        term.start(term.prior.variance.quantile(rng.random()), weights(term.prior.classes), rng)
        for term in regression.terms
    ]
    return ChainState(number, 0, np.zeros(2), regression.residual_prior.quantile(rng.random()), terms, [])


def expected(regression, state):
    each = [
        (term.regressors.values(own.effects) - term.regressors.shift(own.effects))[term.rows]
        for term, own in zip(regression.terms, state.terms, strict=True)
    ]
    return regression.fixed.parts(state.fixed) + sum(each)


def statistics(regression, state):
    """Bounded or logarithmic, since the priors have heavy tails. Some join a level of the model to the one above."""
    errors = regression.weights * (regression.y - expected(regression, state)) ** 2
    found = {"noise": np.log(state.noise), "errors": np.log(errors.mean() / state.noise)}
    for term, own in zip(regression.terms, state.terms, strict=True):
        mixture, active = term.mixture(own, own.weights), own.classes > 0
        standard = own.effects[active] ** 2 / (mixture.unit * mixture.relative[own.classes[active]] * own.local[active])
        each = {
            "variance": np.log(own.variance),
            "variance spread": abs(np.log(own.variance / term.prior.variance.quantile(0.5))),
            "effects": np.sum(standard - 1),
            "local": np.log(own.local).mean(),
            "local spread": np.log(own.local).std(),
            "classes": np.mean(active) - sum(own.weights[1:]),
            **{f"weight {c}": weight for c, weight in enumerate(own.weights)},
            "weight spread": own.weights[0] * (1 - own.weights[0]),
        }
        found |= {f"{term.name} {name}": value for name, value in each.items()}
    return found


def largest_drift(regression):
    """As a share of the limit that chance alone passes once in a thousand runs."""
    rng, changes = np.random.default_rng(1), []
    monitor = Monitor(regression, {}, rng)
    for number in range(REPLICATES):
        before = from_the_prior(regression, number, rng)
        noise = rng.normal(0, np.sqrt(before.noise / regression.weights))
        own = replace(regression, y=expected(regression, before) + noise)
        after = Chains(own, monitor, (1,), 1, 1).advance(before, ITERATIONS)
        first, last = statistics(own, before), statistics(own, after)
        changes.append({name: last[name] - first[name] for name in first})
    drifts = {name: np.array([change[name] for change in changes]) for name in changes[0]}
    z = {name: abs(own.mean()) / stats.sem(own) for name, own in drifts.items() if own.std() > 1e-9}
    assert {"noise", "errors", "additive effects"} <= set(z)
    name = max(z, key=z.get)
    return z[name] / stats.norm.isf(FALSE_ALARM / 2 / len(z)), name


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("bayes-a", {}),
        ("bayes-a", {"fixed_scale": True, "marker_df": 4.2}),
        ("bayes-b", {"null_share": 0.8}),
        ("bayes-b", {"null_share_prior": (3, 2)}),
        ("bayes-cpi", {}),
        ("bayes-cpi", {"fixed_scale": True}),
        ("bayes-cpi", {"prior_df": 4}),
        ("bayes-r", {}),
        ("bayes-ridge", {}),
        ("bayes-lasso", {}),
        ("bayes-cpi", {"terms": ("additive", "dominance", "haplotype"), "repeats": 2}),
    ],
    ids=str,
)
def test_no_statistic_drifts(method, settings):
    drift, name = largest_drift(regression_of(method, **settings))
    assert drift < 1, name


@pytest.mark.parametrize("method", ["bayes-cpi", "bayes-r"])
def test_no_statistic_drifts_with_major_genes(method):
    """A few effects, each many times its standard error: their Bayes factors overflow float32."""
    regression = regression_of(method, individuals=200, null_share_prior=(10, 1), class_prior=(20, 1, 1, 1))
    term = regression.terms[0]
    term = replace(term, prior=replace(term.prior, variance=HeavyTailed(5, 2)))
    drift, name = largest_drift(replace(regression, random=[term]))
    assert drift < 1, name


def test_the_test_sees_a_wrong_move(monkeypatch):
    propose = ridge_move.propose
    monkeypatch.setattr(
        ridge_move, "propose", lambda *given: (shift := propose(*given)) and shift._replace(log_ratio=0.0)
    )
    assert largest_drift(regression_of("bayes-cpi"))[0] > 1
