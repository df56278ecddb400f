"""Small models of any structure, and their V, P and results written out entry by entry."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from genomerit import progress
from genomerit.model.problem import Environments, Problem, RandomEffect, within
from genomerit.reml import estimator
from genomerit.reml.standardise import standardised
from genomerit.terms.kernel import GivenTerm


@dataclass
class Twin:
    problems: list

    def __post_init__(self):
        self.y = np.concatenate([own.y for own in self.problems])
        self.X = linalg.block_diag(*(own.design.toarray() for own in self.problems))
        self.effects = [(i, effect) for i, own in enumerate(self.problems) for effect in own.effects]

    def spread(self, trait, matrix):
        return np.vstack(
            [matrix if i == trait else np.zeros((len(own.y), matrix.shape[1])) for i, own in enumerate(self.problems)]
        )

    def Z(self, trait, effect):
        return self.spread(trait, 1.0 * (effect.levels[:, None] == np.arange(effect.term.size)))

    @staticmethod
    def between(C, i, a, j, b):
        """cov(uₐ, u_b)."""
        if a.name == b.name:
            scale = C[a.variance_name][i, j]
        elif b.correlated_with == a.name:
            scale = C[b.covariance_name][i, j]
        elif a.correlated_with == b.name:
            scale = C[a.covariance_name][j, i]
        else:
            return np.zeros((a.term.size, b.term.size))
        return scale * a.term.block(*[np.arange(a.term.size)] * 2)

    def V(self, C):
        def residual(i, one, j, other):
            codes = one.environments.codes if one.environments else np.zeros(len(one.y), int)
            scales = np.array([C[name][i, j] for name in one.residual_names])[codes, None]
            return scales * (one.rows[:, None] == other.rows) / np.sqrt(np.outer(one.weights, other.weights))

        R = np.block(
            [[residual(*one, *other) for other in enumerate(self.problems)] for one in enumerate(self.problems)]
        )
        return R + sum(self.Z(*a) @ self.between(C, *a, *b) @ self.Z(*b).T for a, b in product(self.effects, repeat=2))

    def check(self, estimates, tolerance=1e-6, estimated=True):
        """Everything that is reported. Returns the slope of the likelihood in each matrix."""
        first = estimates[0]
        C = (
            first.joint.covariances
            if first.joint
            else {k: np.array([[v.variance]]) for k, v in first.variances.items()}
        )
        V = self.V(C)
        inverse = np.linalg.inv(V)
        fixed_covariance = np.linalg.inv(self.X.T @ inverse @ self.X)
        P = inverse - inverse @ self.X @ fixed_covariance @ self.X.T @ inverse
        determinants = np.linalg.slogdet(V)[1] - np.linalg.slogdet(fixed_covariance)[1]
        likelihood = -((len(V) - self.X.shape[1]) * np.log(2 * np.pi) + determinants + self.y @ P @ self.y) / 2
        assert first.diagnostics["converged"]
        assert first.diagnostics["log_likelihood"] == pytest.approx(likelihood, abs=100 * tolerance)
        fixed = fixed_covariance @ self.X.T @ inverse @ self.y
        assert_allclose(np.concatenate([own.fixed for own in estimates]), fixed, rtol=tolerance, atol=tolerance)
        errors = np.concatenate([own.fixed_se for own in estimates])
        assert_allclose(errors, np.sqrt(fixed_covariance.diagonal()), rtol=10 * tolerance)
        with_y = {
            (i, a.name): sum(self.between(C, i, a, *b) @ self.Z(*b).T for b in self.effects) for i, a in self.effects
        }
        for i, effect in self.effects:
            values = effect.term.values(estimates[i].effects[effect.name])
            assert_allclose(values, with_y[i, effect.name] @ P @ self.y, atol=tolerance * self.problems[i].y.std())

        def covariances(i, j, name):
            left, right = (
                [own for own in self.effects if own[0] == k and own[1].name in self.problems[k].sums[name]]
                for k in (i, j)
            )
            one, other = (sum(with_y[k, own.name] for k, own in side) for side in (left, right))
            return np.diag(one @ P @ other.T), sum(self.between(C, *a, *b) for a, b in product(left, right)).diagonal()

        for i, own in enumerate(self.problems):
            for name in own.sums:
                explained, prior = covariances(i, i, name)
                assert_allclose(estimates[i].reliabilities[name], explained / prior.clip(1e-300), atol=10 * tolerance)
        for i, j in product(range(len(estimates)), repeat=2) if first.joint else ():
            explained, prior = covariances(i, j, "breeding_value")
            assert_allclose(first.joint.priors[:, i, j], prior, atol=1e-9)
            assert_allclose(
                first.joint.errors[:, i, j], prior - explained, atol=10 * tolerance * abs(prior).max() + 1e-9
            )
        if estimated:
            self.check_optimum(C, P, first, tolerance)

    def check_optimum(self, C, P, estimate, tolerance):
        """Over positive semi-definite matrices C, the slope S has no positive eigenvalue, and SC = 0."""
        system, parts = standardised(self.problems), []
        for name, i, j in system.parameters:
            unit = {key: np.zeros_like(own) for key, own in C.items()}
            unit[name][i, j] = 1
            if not name.endswith("-covariance"):
                unit[name][j, i] = 1
            parts.append(self.V(unit))
        images = np.column_stack([part @ P @ self.y for part in parts])
        score = (self.y @ P @ images - [np.vdot(P, part) for part in parts]) / 2 * system.variance_units
        theta = np.array([C[name][i, j] for name, i, j in system.parameters]) / system.variance_units
        covariance = np.array(estimate.diagnostics["variance_covariance"])
        free = covariance.diagonal() > 0
        for structure in system.structures:
            for block in structure.blocks:
                at = structure.parameters[np.ix_(block, block)]
                slope = (score * free)[at] * (1 + np.eye(len(at))) / 2
                assert np.linalg.eigvalsh(theta[at])[0] > -1e-12
                assert np.linalg.eigvalsh(slope)[-1] < 3000 * tolerance
                assert abs(slope @ theta[at]).max() < 3000 * tolerance
        expected = np.linalg.inv((images.T @ P @ images)[np.ix_(free, free)] / 2)
        assert_allclose(covariance.diagonal()[free], expected.diagonal(), rtol=1000 * tolerance)


def kernel(rng, size, name="additive", heritable=True):
    W = rng.normal(size=(size // 4, size))[np.arange(size) // 4] + rng.normal(size=(size, size))
    return GivenTerm(name, W @ W.T / (2 * size), heritable)


def problem(rng, trait, rows, effects, weights=None, covariates=1, environments=None):
    """`effects`, `weights` and `environments` are for every row of the table."""
    X = np.column_stack([np.ones(len(rows)), rng.normal(size=(len(rows), covariates))])
    return Problem(
        trait,
        np.zeros(len(rows)),
        np.ones(len(rows)) if weights is None else weights[rows],
        sparse.csr_array(X),
        sparse.csr_array(np.eye(X.shape[1])),
        tuple(replace(own, levels=own.levels[rows]) for own in effects),
        environments,
        rows,
    )


def drawn(rng, problems, **C):
    twin = Twin(problems)
    V = twin.V({name.replace("_", "-"): np.atleast_2d(own) for name, own in C.items()})
    y = np.linalg.cholesky(V) @ rng.normal(size=len(V)) + twin.X.sum(axis=1)
    ys = np.split(y, np.cumsum([len(own.y) for own in problems])[:-1])
    return [replace(own, y=y) for own, y in zip(problems, ys, strict=True)]


def some_of(rng, size, share):
    return rng.permutation(np.flatnonzero(rng.random(size) < share))


def trials(rng, plots, lines=32):
    term, names = kernel(rng, lines + 4), ("dry", "wet", "cold")
    line, codes = rng.integers(lines, size=plots), rng.choice(3, plots, p=[0.6, 0.25, 0.15])
    deviations = [
        RandomEffect(term, np.where(codes == k, line, -1), within("additive", name), "deviation")
        for k, name in enumerate(names)
    ]
    effects, weights = [RandomEffect(term, line), *deviations], np.exp(rng.normal(size=plots) / 2)
    problems = [problem(rng, "y", np.arange(plots), effects, weights, environments=Environments(names, codes))]
    residuals = {within("residual", name): own for name, own in zip(names, (1, 0.1, 20), strict=True)}
    return drawn(rng, problems, additive=2, deviation=1, **residuals)


def fitted(problems, known=None, solver=None):
    with progress.journal(quiet=True) as journal:
        return estimator.estimate_jointly(problems, known, None, True, solver), journal.warnings
