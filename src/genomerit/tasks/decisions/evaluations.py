"""The tables of one or more fits and predictions, brought together for an index."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.errors import InputError, did_you_mean, some
from genomerit.formats import folder
from genomerit.model.problem import BREEDING_VALUE, GENETIC, TOTAL, within
from genomerit.selection.index import Index, JointFit, Part
from genomerit.tasks.options.base import path
from genomerit.tasks.outcome import PathLike, Results, read_tables

ResultSource = Results | PathLike

_HERITABLE = ("additive", "haplotype", "pedigree")  # for results whose summary does not list them
_TABLES = ("breeding_values", "environments", "variances", "correlations", "error_covariances")


def results_from(source: object, commands: Sequence[str], tables: Sequence[str]) -> tuple[Results, str]:
    """Results of one of these commands, with at least the first of the tables, and what messages call them."""
    wanted = " or ".join(f"`{own}`" for own in commands)
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if (summary := folder.read_summary(path(name))) is None:
            raise InputError(f"{name} is not a folder of genomerit's results. Give one that {wanted} wrote.")
        listed = {table: text for table, text in summary.get("text_columns", {}).items() if table in tables}
        with progress.stage("read"):
            source = Results(read_tables(path(name), {"text_columns": listed}), summary)
    elif isinstance(source, Results):
        name = f"the {source.summary['command']} in memory"
    else:
        raise InputError(f"Give the results of {wanted}, or their folder, not a {type(source).__name__}.")
    if source.summary["command"] not in commands:
        raise InputError(f"{name} holds the results of `{source.summary['command']}`, not those of {wanted}.")
    if tables[0] not in source.tables:
        raise InputError(f"{name} has no {tables[0]}.csv.")
    return source, name


@dataclass(frozen=True, eq=False)
class _Evaluation:
    results: Results
    name: str

    @property
    def is_fit(self) -> bool:
        return bool(self.results.summary["command"] == "fit")

    def rows(self, table: str, trait: str) -> pd.DataFrame:
        frame = self.results.tables.get(table, pd.DataFrame({"trait": []}))
        return frame[frame["trait"] == trait]

    def variances(self, trait: str) -> dict[str, float]:
        rows = self.rows("variances", trait)
        return dict(zip(rows["term"], rows["variance"], strict=True)) if len(rows) else {}

    @property
    def heritable(self) -> Sequence[str]:
        return list(self.results.summary.get("heritable_terms", _HERITABLE))

    def environments(self, trait: str) -> list[str]:
        return list(self.rows("environments", trait).get("environment", pd.Series()).unique())

    def variance(self, trait: str, kind: str) -> float:
        """Of the true values behind a column, or behind the breeding values in an environment. NaN if not known."""
        variances = self.variances(trait)
        if kind == BREEDING_VALUE:
            terms = self.heritable
        elif kind in self.environments(trait):
            terms = [*self.heritable, *(within(own, "environment") for own in self.heritable)]
        else:
            return variances.get(GENETIC if kind == TOTAL else kind, np.nan)
        return sum(variances.get(term, 0.0) for term in terms) if variances else np.nan

    def values(self, trait: str, kind: str) -> pd.DataFrame:
        """`value` and `reliability` by ID, for a column of the breeding values or for an environment."""
        if kind in (environments := self.environments(trait)) and kind != BREEDING_VALUE:
            rows, column = self.rows("environments", trait), BREEDING_VALUE
            rows = rows[rows["environment"] == kind].set_index("id")
        else:
            rows, column = self.rows("breeding_values", trait).set_index("id"), kind
        if not rows.index.is_unique:
            raise InputError(f"{self.name} gives {some(rows.index[rows.index.duplicated()])} two values of {trait!r}.")
        reliability = "reliability" if column == BREEDING_VALUE else f"{column}_reliability"
        if column not in rows or reliability not in rows:
            choices = [BREEDING_VALUE, *(own for own in rows.columns if f"{own}_reliability" in rows), *environments]
            raise InputError(f"{self.name} has no value {column!r} of {trait!r}. {did_you_mean(column, choices)}")
        try:
            return pd.DataFrame({"value": rows[column], "reliability": rows[reliability]}, dtype=np.float64)
        except ValueError as error:
            raise InputError(f"breeding_values.csv of {self.name} has been changed: {error}.") from None

    def shares_model_with(self, other: Self, trait: str) -> bool:
        """As far as their tables and summaries can show."""
        models = [own.results.summary.get("model") for own in (self, other)]
        if all(models):
            return bool(models[0] == models[1])
        mine, theirs = self.variances(trait), other.variances(trait)
        if self.is_fit and other.is_fit:
            return self.values(trait, BREEDING_VALUE).equals(other.values(trait, BREEDING_VALUE))
        return all(np.isclose(mine[term], theirs[term], rtol=1e-8, atol=0) for term in mine.keys() & theirs.keys())


@dataclass(frozen=True, eq=False)
class Evaluations:
    by_trait: Mapping[str, list[_Evaluation]]
    """Fits come first: where a prediction scores an individual again, the fit's value stands."""

    @classmethod
    def read(cls, sources: ResultSource | Iterable[ResultSource]) -> Self:
        several: Any = sources if isinstance(sources, list | tuple) else [sources]
        if not several:
            raise InputError("Give the results of `fit` or `predict`.")
        read = [_Evaluation(*results_from(own, ("fit", "predict"), _TABLES)) for own in several]
        by_trait: dict[str, list[_Evaluation]] = {}
        for own in sorted(read, key=lambda own: not own.is_fit):
            for trait in own.results.breeding_values["trait"].unique():
                by_trait.setdefault(trait, []).append(own)
        return cls(by_trait)

    def weights(self, given: Mapping[str, float] | None) -> dict[str, float]:
        if given is None and len(self.by_trait) > 1:
            example = ",".join(f"{trait}=1" for trait in self.by_trait)
            raise InputError(f"There are {len(self.by_trait)} traits. Give their weights, as in --index {example}.")
        return dict(given or dict.fromkeys(self.by_trait, 1.0))

    def index(self, given: Mapping[str, float] | None, units: str | None) -> Index:
        """From the options `index` and `index_units`."""
        weights = self.weights(given)
        index = Index({name: self._part(name) for name in weights}, weights, self._joint_fits(weights))
        if not len(index.merit):
            raise InputError(f"No individual has a value for each of {some(weights)}. Do the fits share their IDs?")
        progress.drop("individuals", "no value of a trait", index.values.index.difference(index.merit.index))
        return index.in_sds() if units == "sd" else index

    def _part(self, name: str) -> Part:
        """`name` is a trait, or a trait and another of its values, as in 'weight:total' or 'yield:hill'."""
        traits = [own for own in self.by_trait if f"{name}:".startswith(f"{own}:")]
        if not traits:
            raise InputError(f"--index names {name!r}, which is not a trait. {did_you_mean(name, self.by_trait)}")
        trait = max(traits, key=len)
        kind, sources = name[len(trait) + 1 :] or BREEDING_VALUE, self.by_trait[trait]
        for own in sources:
            if not own.shares_model_with(sources[0], trait):
                raise InputError(
                    f"{sources[0].name} and {own.name} come from different fits of {trait!r}, so their values cannot "
                    "be compared. Leave one out, or score its individuals with `predict` from the other's fit."
                )
            if not own.results.summary["traits"].get(trait, {}).get("converged", True):
                progress.warn(f"The fit of {trait!r} in {own.name} did not converge.")
        stacked = pd.concat([own.values(trait, kind) for own in sources])
        stacked = stacked.iloc[np.argsort(stacked["value"].isna().to_numpy(), kind="stable")]
        rows = stacked[~stacked.index.duplicated()]
        variance = float(np.fmax.reduce([own.variance(trait, kind) for own in sources]))
        return Part(rows["value"], rows["reliability"], variance)

    def _joint_fits(self, weights: Mapping[str, float]) -> tuple[JointFit, ...]:
        left, fits = [name for name, weight in weights.items() if weight and name in self.by_trait], []
        while left:
            sources = self.by_trait[left[0]]
            errors = _stacked(sources, "error_covariances", ["id", "trait", "other_trait"])
            fitted = {left[0], *errors["trait"].unique()}
            traits, left = tuple(own for own in left if own in fitted), [own for own in left if own not in fitted]
            if len(traits) > 1:
                fits.append(JointFit(traits, _genetic_covariances(sources, traits), errors))
        return tuple(fits)


def _stacked(sources: list[_Evaluation], table: str, keys: list[str]) -> pd.DataFrame:
    frames = [own.results.tables[table].dropna(subset=keys) for own in sources if table in own.results.tables]
    return pd.concat(frames, ignore_index=True).drop_duplicates(keys) if frames else pd.DataFrame(columns=keys)


def _genetic_covariances(sources: list[_Evaluation], traits: tuple[str, ...]) -> dict[tuple[str, str], float]:
    by_term = {
        (row["term"], *sorted([row["trait"], row["other_trait"]])): row["covariance"]
        for row in _stacked(sources, "correlations", ["term", "trait", "other_trait"]).to_dict("records")
    }
    return {
        (first, second): sum(by_term.get((term, first, second), 0.0) for term in sources[0].heritable)
        for first in traits
        for second in traits
        if first < second
    }
