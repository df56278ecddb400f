"""The tables of one or more fits and predictions, brought together for an index."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.errors import InputError, did_you_mean, some
from genomerit.formats import folder
from genomerit.model.problem import BREEDING_VALUE, GENETIC, TOTAL, within
from genomerit.selection.index import ERRORS, Index, JointFit, Part
from genomerit.tasks.options.base import path
from genomerit.tasks.outcome import PathLike, Results, read_tables

ResultSource = Results | PathLike

_HERITABLE = ("additive", "haplotype", "pedigree")  # for results whose summary does not list them
_TABLES = ("breeding_values", "environments", "variances", "correlations", "error_covariances")
_PLAIN = ("id", "trait", BREEDING_VALUE, "reliability")
"""All that an index of whole traits takes of the breeding values, which may have tens of millions of rows."""


def results_from(
    source: object, commands: Sequence[str], tables: Sequence[str], columns: Collection[str] | None = None
) -> tuple[Results, str]:
    """Results of one of these commands, and what messages call them.

    They have at least the first of the tables, of which only these `columns` need be read.
    """
    wanted = " or ".join(f"`{own}`" for own in commands)
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if (summary := folder.read_summary(path(name))) is None:
            raise InputError(f"{name} is not a folder of genomerit's results. Give one that {wanted} wrote.")
        listed = {table: text for table, text in summary.get("text_columns", {}).items() if table in tables}
        with progress.stage("read"):
            source = Results(read_tables(path(name), {"text_columns": listed}, {tables[0]: columns}), summary)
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
    _places: dict[str, dict[str, Array]] = field(default_factory=dict)
    _ids: list["pd.Index[str]"] = field(default_factory=list)

    @property
    def is_fit(self) -> bool:
        return bool(self.results.summary["command"] == "fit")

    def places(self, table: str) -> dict[str, Array]:
        """Each trait's rows."""
        if table not in self._places:
            frame = self.results.tables.get(table, pd.DataFrame({"trait": []}))
            places = frame.groupby("trait", sort=False).indices
            self._places[table] = {str(trait): np.asarray(own) for trait, own in places.items()}
        return self._places[table]

    def rows(self, table: str, trait: str) -> pd.DataFrame:
        return self.results.tables.get(table, pd.DataFrame()).iloc[self.places(table).get(trait, [])]

    def _by_id(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Traits nearly always list the same IDs, and one index for them all is hashed and aligned only once."""
        if not (self._ids and np.array_equal(np.asarray(self._ids[0]), np.asarray(rows["id"]))):
            self._ids[:] = [pd.Index(rows["id"])]
        return rows.set_axis(self._ids[0])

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
            rows = self._by_id(rows[rows["environment"] == kind])
        else:
            rows, column = self._by_id(self.rows("breeding_values", trait)), kind
        if not rows.index.is_unique:
            raise InputError(f"{self.name} gives {some(rows.index[rows.index.duplicated()])} two values of {trait!r}.")
        reliability = "reliability" if column == BREEDING_VALUE else f"{column}_reliability"
        if column not in rows or reliability not in rows:
            choices = [BREEDING_VALUE, *(own for own in rows.columns if f"{own}_reliability" in rows), *environments]
            is_weight = re.fullmatch(r"[-+\d.]+", column)
            hint = f"A weight follows '=', as in {trait}={column}." if is_weight else did_you_mean(column, choices)
            raise InputError(f"{self.name} has no value {column!r} of {trait!r}. {hint}")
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
    def read(cls, sources: ResultSource | Iterable[ResultSource], names: Iterable[str] = ()) -> Self:
        """`names` are those that the index will weigh."""
        several: Any = sources if isinstance(sources, list | tuple) else [sources]
        if not several:
            raise InputError("Give the results of `fit` or `predict`.")
        columns = None if any(":" in name for name in names) else _PLAIN
        read = [_Evaluation(*results_from(own, ("fit", "predict"), _TABLES, columns)) for own in several]
        by_trait: dict[str, list[_Evaluation]] = {}
        for own in sorted(read, key=lambda own: not own.is_fit):
            for trait in own.places("breeding_values"):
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
        progress.drop("individuals", "no value of a trait", index.values.index[np.isnan(index.sums)])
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
        rows, *others = (own.values(trait, kind) for own in sources)
        if others:
            rows = pd.concat([rows, *others])
            rows = rows.iloc[np.argsort(rows["value"].isna().to_numpy(), kind="stable")]
            rows = rows[~rows.index.duplicated()]
        variance = float(np.fmax.reduce([own.variance(trait, kind) for own in sources]))
        return Part(rows["value"], rows["reliability"], variance)

    def _joint_fits(self, weights: Mapping[str, float]) -> tuple[JointFit, ...]:
        left, fits = [name for name, weight in weights.items() if weight and name in self.by_trait], []
        while left:
            sources = self.by_trait[left[0]]
            pairs = _stacked(sources, "correlations", ["term", "trait", "other_trait"])
            fitted = {left[0], *pairs.loc[pairs["trait"] != pairs["other_trait"], ["trait", "other_trait"]].stack()}
            traits, left = tuple(own for own in left if own in fitted), [own for own in left if own not in fitted]
            if len(traits) > 1:
                errors = _stacked(sources, "error_covariances", ["id", "trait", "other_trait"]).reindex(columns=ERRORS)
                fits.append(JointFit(traits, _genetic_covariances(pairs, sources[0].heritable, traits), errors))
        return tuple(fits)


def _stacked(sources: list[_Evaluation], table: str, keys: list[str]) -> pd.DataFrame:
    """Each key's row from the first that has one."""
    frames = [own.results.tables[table] for own in sources if table in own.results.tables]
    if len(frames) > 1:
        return pd.concat(frames, ignore_index=True).drop_duplicates(keys)
    return frames[0] if frames else pd.DataFrame(columns=keys)


def _genetic_covariances(
    pairs: pd.DataFrame, terms: Sequence[str], traits: Sequence[str]
) -> dict[tuple[str, str], float]:
    by_term = {
        (row["term"], *sorted([row["trait"], row["other_trait"]])): row["covariance"]
        for row in pairs.to_dict("records")
    }
    return {
        (first, second): sum(by_term.get((term, first, second), 0.0) for term in terms)
        for first in traits
        for second in traits
        if first < second
    }
