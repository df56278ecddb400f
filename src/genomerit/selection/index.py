"""An index I = Σ w ĝ of several traits' values, and its reliability as a predictor of H = Σ w g."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats, ratio
from genomerit.errors import InputError

ERRORS = ["id", "trait", "other_trait", "error_covariance", "prior_covariance"]


@dataclass(frozen=True, eq=False)
class Part:
    """One value that an index weighs, such as a trait's breeding value."""

    values: "pd.Series[float]"
    """By ID, like the reliabilities."""
    reliabilities: "pd.Series[float]"
    variance: float
    """Of the true values. NaN if it is not known."""


@dataclass(frozen=True, eq=False)
class JointFit:
    """What a multi-trait model knows about several parts together."""

    traits: tuple[str, ...]
    covariances: Mapping[tuple[str, str], float]
    """Genetic, with each pair of different traits once."""
    errors: pd.DataFrame
    """The columns `ERRORS`, with each pair of traits once."""

    def reliabilities(self, weights: Mapping[str, float]) -> "pd.Series[float]":
        """1 − w′Ew / w′Cw, with E and C an individual's covariances of errors and of true values."""
        rows = self.errors[self.errors["trait"].isin(self.traits) & self.errors["other_trait"].isin(self.traits)]
        factors = rows["trait"].map(weights) * rows["other_trait"].map(weights)
        factors = factors.where(rows["trait"] == rows["other_trait"], 2 * factors)
        terms = rows[["error_covariance", "prior_covariance"]].mul(factors, axis=0).groupby(rows["id"], sort=False)
        sums = terms.sum(min_count=len(self.traits) * (len(self.traits) + 1) // 2)
        error, prior = sums.to_numpy(np.float64).T
        return pd.Series(ratio(prior - error, prior).clip(0, 1), sums.index).where(~np.isnan(error))


@dataclass(frozen=True, eq=False)
class Index:
    parts: Mapping[str, Part]
    weights: Mapping[str, float]
    """For a unit of each trait."""
    joint_fits: tuple[JointFit, ...] = ()

    def in_sds(self) -> Self:
        """Taking the weights to be for a genetic standard deviation."""
        for name, part in self.parts.items():
            if self.weights[name] and not part.variance > 0:
                state = "is 0" if part.variance == 0 else "is not among the results. Add the folder of its fit"
                raise InputError(f"--index-units sd needs the genetic variance of {name!r}, which {state}.")
        scaled = {name: own and own / np.sqrt(self.parts[name].variance) for name, own in self.weights.items()}
        return replace(self, weights=scaled)

    @cached_property
    def values(self) -> pd.DataFrame:
        """A row an ID and a column a part, with NaN where an individual lacks one."""
        return pd.concat({name: part.values for name, part in self.parts.items()}, axis=1, sort=False)

    @cached_property
    def part_reliabilities(self) -> pd.DataFrame:
        """Laid out like the values."""
        return pd.DataFrame({name: part.reliabilities for name, part in self.parts.items()}, self.values.index)

    @cached_property
    def sums(self) -> Floats:
        """For each row of the values. A part at a time, since a matrix product may round equal rows differently."""
        return np.asarray(sum(self.weights[name] * self.values[name].to_numpy() for name in self._counted))

    @cached_property
    def merit(self) -> "pd.Series[float]":
        """By ID, for those who have every value that counts."""
        return pd.Series(self.sums, self.values.index).dropna()

    @property
    def _counted(self) -> list[str]:
        return [name for name, weight in self.weights.items() if weight]

    @cached_property
    def _joint_reliabilities(self) -> list[Floats]:
        """NaN for imputed candidates, who have no error covariances."""
        return [np.asarray(own.reliabilities(self.weights).reindex(self.merit.index), float) for own in self.joint_fits]

    @cached_property
    def _blocks(self) -> list[tuple[float, Floats]]:
        """For each set of parts that was fitted together, the variance and the reliabilities of its share of H."""
        w = self.weights
        variances = {name: w[name] ** 2 * self.parts[name].variance for name in self._counted}
        blocks = []
        for fit, joint in zip(self.joint_fits, self._joint_reliabilities, strict=True):
            apart = {name: variances.pop(name) for name in fit.traits}
            crossed = 2 * sum(w[first] * w[second] * own for (first, second), own in fit.covariances.items())
            rough = _pooled([(own, self._reliabilities_of(name)) for name, own in apart.items()])
            blocks.append((max(sum(apart.values()) + crossed, 0.0), np.where(np.isnan(joint), rough, joint)))
        return blocks + [(own, self._reliabilities_of(name)) for name, own in variances.items()]

    def _reliabilities_of(self, name: str) -> Floats:
        return np.asarray(self.part_reliabilities[name].to_numpy()[~np.isnan(self.sums)])

    @property
    def exact(self) -> bool:
        """Whether no reliability rests on taking some parts to be uncorrelated."""
        known = ~np.isnan(self._blocks[0][1])
        return len(self._blocks) == 1 and not any(np.isnan(own[known]).any() for own in self._joint_reliabilities)

    @property
    def variance(self) -> float:
        """Of H."""
        return sum(variance for variance, _ in self._blocks)

    @cached_property
    def reliabilities(self) -> "pd.Series[float]":
        return pd.Series(self._blocks[0][1] if len(self._blocks) == 1 else _pooled(self._blocks), self.merit.index)


def _pooled(blocks: list[tuple[float, Floats]]) -> Floats:
    """Σ V r² / Σ V: the reliability of a sum of parts whose true values and errors are uncorrelated."""
    explained = sum((variance * own for variance, own in blocks if variance), np.zeros(len(blocks[0][1])))
    return ratio(explained, sum(variance for variance, _ in blocks))
