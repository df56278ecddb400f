"""The shape of an effect's prior, as a normal whose variance is multiplied by a local factor with mean 1."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.compiling.elementary import HALF, exponential, f32, log1p
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.variates import Supply

_LEAST_FACTOR = f32(1e-12)


class Tails(Protocol):
    def draw(self, effects: Array, classes: Array, variance: float, supply: Supply) -> Array:
        """The local factors given the effects, as float32. Those of class 0 come from the prior."""

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Student:
    """Each variance is scaled inverse χ², as in BayesA and BayesB (Meuwissen, Hayes and Goddard 2001)."""

    degrees: float

    def draw(self, effects: Array, classes: Array, variance: float, supply: Supply) -> Array:
        local = supply.gammas(self.degrees / 2)
        _student(effects, classes, variance, float(self.degrees), supply.normals(), local)
        return local

    def describe(self) -> str:
        return f"Student t with {self.degrees:g} degrees of freedom"


@kernel
def _student(effects: Array, classes: Array, variance: float, degrees: float, normals: Array, gammas: Array) -> None:
    """The factors replace the gammas. An effect adds one degree of freedom, which is a squared normal."""
    precision, prior = f32(1 / variance), f32(degrees - 2)
    for j in range(len(effects)):
        extra = normals[j] * normals[j] if classes[j] else f32(0)
        gammas[j] = (prior + effects[j] * effects[j] * precision) / (gammas[j] + gammas[j] + extra)


@dataclass(frozen=True)
class Laplace:
    """Each variance is exponential, as in the Bayesian lasso (Park and Casella 2008)."""

    def draw(self, effects: Array, classes: Array, variance: float, supply: Supply) -> Array:
        local = supply.normals()
        _laplace(effects, classes, variance, supply.bits(1), local)
        return local

    def describe(self) -> str:
        return "Laplace"


@kernel
def _laplace(effects: Array, classes: Array, variance: float, bits: Array, normals: Array) -> None:
    """The factors replace the normals. A factor's inverse is inverse Gaussian.

    These are the two roots of Michael, Schucany and Haas (1976), written for the factor itself so that an effect near
    zero cancels nothing. The larger has the probability root / (root + size).
    """
    scale = f32((2 * variance) ** -0.5)
    for j in range(len(effects)):
        size, noise, wait = abs(effects[j]) * scale, (HALF * normals[j]) * (HALF * normals[j]), exponential(bits[j])
        root = size + noise + np.sqrt(noise * (noise + size + size)) + _LEAST_FACTOR
        given = root if wait > log1p(size / root) else size * size / root
        normals[j] = max(given if classes[j] else wait, _LEAST_FACTOR)
