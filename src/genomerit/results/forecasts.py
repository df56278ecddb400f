"""Forecasts of records: Xb + g (Prakapenka et al. 2020, equation 27), and for scores each class's probability."""

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats
from genomerit.data.records import Rows
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import MATERNAL, TOTAL
from genomerit.model.scores import Scores
from genomerit.results.individuals import FIXED_MARKERS, PARENT_GROUPS, Values, in_environments
from genomerit.terms.fixed import Predictors


def forecasts(
    model: FittedModel,
    name: str,
    rows: Rows,
    predictors: Predictors,
    observed: Floats,
    maternal: Floats | None,
    values: Values,
    reliabilities: Values,
) -> pd.DataFrame:
    """For every joined row. Empty where Xb is not estimable. `maternal` is the value of each row's dam."""
    trait, chosen = model.traits[name], rows.joined
    predictors, individuals = predictors.take(chosen), rows.individuals[chosen]
    design, estimable = trait.fixed_coding.design(predictors)
    fixed = np.where(estimable, design @ trait.fixed, np.nan)
    for part in filter(values.__contains__, (FIXED_MARKERS, PARENT_GROUPS)):
        fixed -= values[part][individuals]
    environments = predictors.factors[model.environment] if model.environment else None
    predicted = fixed + in_environments(values, TOTAL, individuals, environments)
    columns = {"id": rows.ids[chosen], "trait": name, "observed": observed[chosen], "fixed": fixed}
    columns["predicted"] = predicted
    if maternal is not None:
        columns |= {"predicted": predicted + maternal[chosen], MATERNAL: maternal[chosen]}
    if trait.scores:
        # All that the forecast does not know spreads the liability: the residual, other effects, and errors in g.
        genetic = sum(trait.variances[term] * model.diagonals[term] for term in model.terms)
        others = sum(own for term, own in trait.variances.items() if term not in model.terms)
        unknown = 1 - reliabilities.get(TOTAL, np.zeros(len(values[TOTAL])))[individuals]
        columns |= _class_columns(trait.scores, predicted, others + genetic * unknown)
    return pd.DataFrame(columns)


def _class_columns(scores: Scores, liabilities: Floats, variances: Floats) -> dict[str, Floats]:
    probabilities = scores.probabilities(liabilities, variances)
    by_class = {f"probability_{score:.10g}": own for score, own in zip(scores.classes, probabilities.T, strict=True)}
    return {"expected_score": probabilities @ scores.classes, **by_class}
