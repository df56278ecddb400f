"""Tables with a row an individual or a record: breeding values and forecasts. `fit` and `predict` share them."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.data.cohort import Cohort
from genomerit.model.estimate import Estimate
from genomerit.model.fitted import FittedModel, TraitModel
from genomerit.model.layout import RecordLayout
from genomerit.model.problem import BREEDING_VALUE, TOTAL, Problem, within

FIXED_MARKERS, PARENT_GROUPS = "fixed_markers", "parent_groups"

Values = Mapping[str, Floats]


def inherited_parts(model: FittedModel, trait: TraitModel, cohort: Cohort) -> dict[str, Floats]:
    """What is fitted as a fixed effect, but passed on like any other gene."""
    parts = {}
    if len(trait.marker_slopes):
        parts[FIXED_MARKERS] = model.fixed_markers.covariates(cohort) @ trait.marker_slopes
    if len(trait.group_effects):
        assert cohort.pedigree
        parts[PARENT_GROUPS] = cohort.pedigree.group_values(trait.group_effects)[cohort.positions]
    return parts


def genetic_values(outline: Problem, by_effect: Values, inherited: Values) -> dict[str, Floats]:
    """Each of the model's sums, and the inherited parts, which count in all but the single effects'."""
    zeros = np.zeros(len(next(iter(by_effect.values()))))
    values = {
        name: sum((by_effect[own] for own in members), zeros if name in by_effect else sum(inherited.values(), zeros))
        for name, members in outline.sums.items()
    }
    return values | dict(inherited)


def in_environments(values: Values, name: str, individuals: Indexes, environments: Array | None) -> Floats:
    """A sum for each record. In an environment that the model never saw, it is the main effect."""
    chosen = values[name][individuals]
    if environments is not None:
        for environment, rows in pd.Series(individuals).groupby(environments).indices.items():
            chosen[rows] = values.get(within(name, str(environment)), values[name])[individuals[rows]]
    return chosen


def _columns(values: Values, reliabilities: Values, names: Mapping[str, str]) -> dict[str, object]:
    """`names` maps a column to its sum."""
    columns: dict[str, object] = {}
    for column, name in names.items():
        columns[column] = values[name]
        if column not in (FIXED_MARKERS, PARENT_GROUPS):
            heading = "reliability" if column == BREEDING_VALUE else f"{column}_reliability"
            columns[heading] = reliabilities.get(name, np.nan)
    return columns


def record_counts(layout: RecordLayout, size: int) -> tuple[Indexes, dict[str, Indexes]]:
    """Each individual's number of records: in all, and in each environment."""
    by_environment = {}
    if places := layout.environments:
        counts = np.bincount(places.codes * size + layout.individuals, minlength=len(places.names) * size)
        by_environment = dict(zip(places.names, counts.reshape(-1, size), strict=True))
    return np.bincount(layout.individuals, minlength=size), by_environment


def breeding_values(ids: Array, trait: str, records: Indexes, values: Values, reliabilities: Values) -> pd.DataFrame:
    main = {name: name for name in values if not name.startswith((within(BREEDING_VALUE, ""), within(TOTAL, "")))}
    return pd.DataFrame({"id": ids, "trait": trait, "records": records, **_columns(values, reliabilities, main)})


def by_environment(
    ids: Array, trait: str, records: Mapping[str, Indexes], values: Values, reliabilities: Values
) -> pd.DataFrame | None:
    """`records` counts each individual's records in each environment."""
    frames = [
        pd.DataFrame(
            {"id": ids, "trait": trait, "environment": environment, "records": counts}
            | _columns(values, reliabilities, {name: within(name, environment) for name in (BREEDING_VALUE, TOTAL)})
        )
        for environment, counts in records.items()
    ]
    return pd.concat(frames, ignore_index=True) if frames else None


def pedigree_columns(cohort: Cohort) -> dict[str, Array]:
    if cohort.pedigree is None:
        return {}
    genotyped = (np.arange(len(cohort)) < cohort.genotyped).astype(np.intp)
    return {"genotyped": genotyped, "inbreeding": cohort.pedigree.inbreeding[cohort.positions]}


def posterior_sds(estimate: Estimate) -> dict[str, Floats]:
    return {f"{name}_sd": own for name, own in estimate.posterior.value_sds.items()} if estimate.posterior else {}


def error_covariances(ids: Array, traits: Sequence[str], errors: Floats, priors: Floats) -> pd.DataFrame:
    """Of each individual's breeding values in a joint model: what the reliability of an index takes."""
    frames = [
        pd.DataFrame(
            {
                "id": ids,
                "trait": traits[first],
                "other_trait": traits[second],
                "error_covariance": errors[:, first, second],
                "prior_covariance": priors[:, first, second],
            }
        )
        for first, second in combinations_with_replacement(range(len(traits)), 2)
    ]
    return pd.concat(frames, ignore_index=True)
