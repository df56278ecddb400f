"""The additive model as a scikit-learn regressor."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError, how_to_install
from genomerit.model.problem import RESIDUAL, Problem, RandomEffect
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.run import running
from genomerit.tasks.solving.estimation import Estimation
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term
from genomerit.terms.snp import AdditiveCoding

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise InputError(f"The estimator needs scikit-learn 1.6 or later. {how_to_install('sklearn')}") from None

_TRAIT, _TERM = "y", AdditiveCoding.name
_CALLS_A_PIECE = 1 << 18
_KEPT_TYPES = [np.float64, np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64]  # others become the first
_CHECKS = {"dtype": _KEPT_TYPES, "ensure_all_finite": "allow-nan"}


class GenomicRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts y as its mean plus the additive effects of X's columns. The parameters are options of `genomerit.fit`.

    X holds a row an individual and a column a marker: dosages, or any real numbers. NaN counts as the column's mean.
    Fitting sets `coef_`, `intercept_`, `means_`, `variances_`, `heritability_` and `converged_`.
    """

    def __init__(
        self,
        method: str = "gblup",
        *,
        variances: Mapping[str, float] | None = None,
        chains: int | None = None,
        burn_in: str | int | None = None,
        samples: int | None = None,
        max_iterations: int | None = None,
        prior_heritability: float | None = None,
        null_share: float | None = None,
        seed: int = 1,
        threads: int | None = None,
    ) -> None:
        self.method = method
        self.variances = variances
        self.chains = chains
        self.burn_in = burn_in
        self.samples = samples
        self.max_iterations = max_iterations
        self.prior_heritability = prior_heritability
        self.null_share = null_share
        self.seed = seed
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        options = FitOptions.parse(self.get_params() | {"trait": _TRAIT, "quiet": True, "reliabilities": False})
        estimation = Estimation.parse(options)
        columns, records = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, **_CHECKS)
        records, size = np.asarray(records, np.float64), len(records)
        dosages, origins, gain = _as_dosages(columns)
        herd = Genotypes.from_array(dosages)
        self.means_ = origins + np.nan_to_num(herd.means()) / gain
        if np.ptp(records) == 0 or not herd.varies().any():  # nothing to learn but the mean
            self.variances_, self.heritability_ = {_TERM: 0.0, RESIDUAL: float(records.var(ddof=1))}, 0.0
            self.coef_, self.intercept_, self.converged_ = np.zeros(columns.shape[1]), float(records.mean()), True
            return self

        with running("fit", options):
            effect = RandomEffect(learn_term(_TERM, herd, CodingSettings(), options.scale)[1], np.arange(size))
            design, reporting = sparse.csr_array(np.ones((size, 1))), sparse.csr_array(np.ones((1, 1)))
            problem = Problem(_TRAIT, records, np.ones(size), design, reporting, (effect,))
            estimate = estimation.run({_TRAIT: problem}, Cohort.of(herd))[_TRAIT]
        self.coef_ = estimate.effects[_TERM] * gain
        self.intercept_ = float(estimate.fixed[0] - self.means_ @ self.coef_)
        self.variances_ = {name: estimate.variances[name].variance for name in problem.variance_names}
        self.heritability_ = estimate.variances[_TERM].heritability
        self.converged_ = bool(estimate.diagnostics["converged"])
        if not self.converged_:
            message = f"{self.method} has not converged. Raise max_iterations or samples, or leave them unset."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        columns = validate_data(self, X, reset=False, **_CHECKS)
        pieces = (columns[rows] for rows in executor.spans(len(columns), _CALLS_A_PIECE // columns.shape[1] + 1))
        sums = [np.where(np.isnan(own), self.means_, own) @ self.coef_ for own in pieces]
        return np.asarray(np.concatenate(sums) + self.intercept_)


def _as_dosages(columns: Array) -> tuple[Array, Floats, float]:
    """(columns − origins) × gain, which lie from 0 to 2, with the origins and the gain. Neither changes the model.

    Calls, in any of the usual codings, come out whole, so they take the packed kernels. Counts are not even copied.
    """
    low, high = (np.nan_to_num(end.reduce(columns).astype(float)) for end in (np.fmin, np.fmax))
    widest = float(np.max(high - low))
    if widest in (1, 2) and low.min() >= 0 and high.max() <= 2:
        return columns, np.zeros_like(low), 1.0
    gain = 1.0 if widest in (0, 1, 2) else 2 / widest
    shifted = columns - low
    shifted *= gain
    return np.minimum(shifted, 2, out=shifted), low, gain
