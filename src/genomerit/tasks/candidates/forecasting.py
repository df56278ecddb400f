"""Forecasts of the candidates' records, from a saved model's fixed effects and their scores."""

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats
from genomerit.data.cohort import Cohort
from genomerit.data.records import Rows
from genomerit.errors import some
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import MATERNAL
from genomerit.results import individuals
from genomerit.results.forecasts import forecasts
from genomerit.tasks.modelling.columns import group_covariates, read_dams, read_predictors


def candidate_forecasts(
    model: FittedModel, name: str, cohort: Cohort, rows: Rows, values: individuals.Values, sure: individuals.Values
) -> pd.DataFrame:
    coding, markers = model.traits[name].fixed_coding, model.markers["marker"].iloc[model.fixed_markers.indexes]
    inherited = group_covariates(cohort, model.parent_groups)
    inherited |= dict(zip(markers, model.fixed_markers.covariates(cohort).T, strict=True))
    predictors = read_predictors(
        rows, coding.levels, [own for own in coding.centres if own not in inherited], inherited
    )
    observed = rows.measurements(name) if name in rows.table.names else np.full(len(rows.ids), np.nan)
    maternal = None
    if model.maternal:
        maternal = _of_dams(model, name, cohort, rows, read_dams(rows, cohort, model.maternal), values[MATERNAL])
    return forecasts(model, name, rows, predictors, observed, maternal, values, sure)


def _of_dams(model: FittedModel, name: str, cohort: Cohort, rows: Rows, dams: Array, own: Floats) -> Floats:
    """Each row's maternal value: the dam's as a scored candidate, or else as the fit left it."""
    values = np.append(own, np.nan)[cohort.find(dams)]
    if np.isnan(values).any() and (training := model.training()):
        values = np.where(
            np.isnan(values), np.append(training.maternal[name], np.nan)[training.cohort.find(dams)], values
        )
    if len(lacking := rows.ids[rows.joined & np.isnan(values)]):
        progress.warn(
            f"{name}: the dams of {len(lacking):,} rows are neither scored candidates nor in the model, so their "
            f"forecasts have no maternal part: {some(lacking, 3)}."
        )
    return np.asarray(np.nan_to_num(values))
