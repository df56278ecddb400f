"""The `variances` option: name=value pairs, a mapping, or an earlier fit."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats
from genomerit.errors import InputError, some
from genomerit.formats.saved.model_checks import read_checked_model
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.tasks.options.base import names, path
from genomerit.tasks.options.fitting import FitOptions

_COVARIANCE = "-covariance"


@dataclass(frozen=True)
class KnownVariances:
    by_trait: dict[str, dict[str, float]]
    joint: dict[str, Floats] | None = None
    """(traits, traits) for each name, in the order of the options."""

    @classmethod
    def parse(cls, options: FitOptions) -> Self | None:
        given, traits = options.variances, options.trait
        if given is None:
            return None
        if isinstance(given, str) and "=" not in given and not path(given).exists():
            raise InputError(f"--variances {given} is neither pairs such as additive=0.3,residual=0.7 nor a folder.")
        if isinstance(given, os.PathLike) or (isinstance(given, str) and ("=" not in given or path(given).is_dir())):
            given = read_checked_model(path(given))
        given = getattr(given, "model", given)
        if isinstance(given, FittedModel):
            return cls(_of_model(given, options), _joint_of_model(given, traits) if options.joint else None)
        if isinstance(given, str):
            pairs = [pair.rpartition("=") for pair in names(given)]
            given = {name.strip(): value for name, _, value in pairs}
            if twice := [name.strip() for name, _, value in pairs if name and value != given[name.strip()]]:
                raise InputError(f"--variances gives {some(twice)} twice. Give each once.")
        if not isinstance(given, Mapping):
            raise InputError("--variances must be pairs such as additive=0.3,residual=0.7, or an earlier fit.")
        if options.joint:
            return cls({}, {name: _matrix(name, value, traits) for name, value in given.items()})
        return cls({trait: {name: _number(name, value) for name, value in given.items()} for trait in traits})

    def of(self, problems: Sequence[Problem]) -> dict[str, Floats]:
        """For one trait's problem, or those of a joint model."""
        known = self.matrices(problems[0].trait)
        wanted = dict.fromkeys(name for problem in problems for name in problem.variance_names)
        if set(known) != set(wanted):
            subject = some([own.trait for own in problems])
            raise InputError(f"--variances gives {some(known, 20)}, but the model of {subject} has {some(wanted, 20)}.")
        return known

    def matrices(self, trait: str) -> dict[str, Floats]:
        """Of the model that holds this trait."""
        return dict(self.joint or {name: np.array([[value]]) for name, value in self.by_trait[trait].items()})


def _numbers(value: Any) -> Floats:
    try:
        return np.array(re.split(r"[\s/;]+", value.strip()) if isinstance(value, str) else value, np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)


def _allowed(name: str, variances: Floats) -> bool:
    if name.endswith(_COVARIANCE):
        return bool(np.isfinite(variances).all())
    least = np.finfo(float).tiny if name.partition(":")[0] == RESIDUAL else 0
    return bool(np.all((least <= variances) & (variances < np.inf)))


def _number(name: str, value: Any) -> float:
    if (number := _numbers(value)).size != 1 or not _allowed(name, number):
        raise InputError(
            f"--variances gives {value!r} for {name!r}. Write additive=0.3,residual=0.7, with none below zero and "
            "the residual above it."
        )
    return float(number.item())


def _matrix(name: str, value: Any, traits: tuple[str, ...]) -> Floats:
    """From a square, or from its lower triangle row by row."""
    if isinstance(value, pd.DataFrame) and set(traits) <= set(value.index) & set(value.columns):
        value = value.loc[list(traits), list(traits)]
    numbers, size, symmetric = _numbers(value), len(traits), not name.endswith(_COVARIANCE)
    lower, matrix = np.tril_indices(size), np.full((size, size), np.nan)
    if numbers.size == size**2:
        matrix = numbers.reshape(size, size)
    elif symmetric and numbers.shape == lower[0].shape:
        matrix[lower] = matrix.T[lower] = numbers
    if not (np.isfinite(matrix).all() and _allowed(name, matrix.diagonal())):
        count = f"its lower triangle's {len(lower[0])} numbers" if symmetric else f"its {size**2} numbers"
        raise InputError(
            f"--variances gives {value!r} for {name!r}, but --joint needs a {size} × {size} covariance matrix. Give "
            f"{count} row by row, as in additive=20/18/40 for two traits."
        )
    if symmetric and not np.allclose(matrix, matrix.T, 1e-6, 0):
        raise InputError(f"The matrix that --variances gives for {name!r} is not symmetric.")
    return matrix


def _of_model(model: FittedModel, options: FitOptions) -> dict[str, dict[str, float]]:
    if model.scale != options.scale:
        raise InputError(f"The fit given to --variances used --scale {model.scale}. Use the same scale.")
    if absent := [trait for trait in options.trait if trait not in model.traits]:
        raise InputError(f"The fit given to --variances has no trait {some(absent)}, only {some(model.traits)}.")
    if any((model.traits[trait].scores is not None) != options.ordinal for trait in options.trait):
        raise InputError("A liability's variances are not a measurement's. Give --ordinal to both fits, or to neither.")
    return {trait: model.traits[trait].variances for trait in options.trait}


def _joint_of_model(model: FittedModel, traits: tuple[str, ...]) -> dict[str, Floats]:
    if model.covariances is None:
        raise InputError("The fit given to --variances has no covariances between traits. Give one made with --joint.")
    chosen = [list(model.traits).index(trait) for trait in traits]
    used = {name for trait in traits for name in model.traits[trait].variances}
    return {name: own[np.ix_(chosen, chosen)] for name, own in model.covariances.items() if name in used}
