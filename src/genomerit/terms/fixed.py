"""The fixed-effect design: an intercept, each factor's levels against its first, and centred covariates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Mask, offsets_of
from genomerit.compute.linear.aliasing import aliasing
from genomerit.data.markers import natural_key

_ROUNDING = 1e-14  # a covariate that varies by less than this share of itself is constant


@dataclass(frozen=True, eq=False)
class Predictors:
    """The fixed-effect columns of some rows. '' and NaN are cells that were not recorded."""

    size: int
    factors: dict[str, Array]
    covariates: dict[str, Floats]

    def take(self, rows: Array) -> Self:
        return type(self)(
            len(np.arange(self.size)[rows]),
            {name: levels[rows] for name, levels in self.factors.items()},
            {name: values[rows] for name, values in self.covariates.items()},
        )


@dataclass(frozen=True, eq=False)
class FixedCoding:
    """The full design's columns, and which of them the records can tell apart."""

    levels: dict[str, list[str]]
    centres: dict[str, float]
    kept: Mask
    null_vector: Floats
    """A generic v with Xv = 0 on the records. A new row's fixed part is estimable only if it gives 0 too."""

    @classmethod
    def learn(cls, predictors: Predictors) -> Self:
        levels = {name: sorted(set(column), key=natural_key) for name, column in predictors.factors.items()}
        centres = {name: float(np.median(column)) for name, column in predictors.covariates.items()}
        ends = offsets_of(np.array([1, *(len(own) - 1 for own in levels.values()), *[1] * len(centres)]))
        coding = cls(levels, centres, np.zeros(ends[-1], np.bool_), np.zeros(ends[-1]))
        steady = {
            name: np.full(predictors.size, centres[name])
            for name, column in predictors.covariates.items()
            if np.ptp(column) < _ROUNDING * abs(centres[name])
        }
        design, _ = coding._full_design(replace(predictors, covariates=predictors.covariates | steady))
        kept, null = aliasing(sparse.csr_array(design.T @ design), list(map(slice, ends, ends[1:])))
        return replace(coding, kept=kept, null_vector=null)

    def labels(self) -> list[tuple[str, str]]:
        """The effect and level of each column of the full design."""
        levels = [(name, level) for name, own in self.levels.items() for level in own[1:]]
        return [("intercept", ""), *levels, *((name, "") for name in self.centres)]

    def design(self, predictors: Predictors) -> tuple[sparse.csr_array, Mask]:
        """X for these rows, of full column rank on the records, and whether each row's Xb is estimable."""
        design, known = self._full_design(predictors)
        if self.kept.all():
            return design, known
        # Xv has no units: an aliased column's share of it has a length of about 1. Covariates may have been rounded.
        tolerance = 1e-6 * (abs(design) @ abs(self.null_vector)) + (1e-5 if self.aliased_covariates() else 1e-9)
        return design[:, np.flatnonzero(self.kept)], known & (abs(design @ self.null_vector) <= tolerance)

    def aliased_covariates(self) -> list[str]:
        first = len(self.kept) - len(self.centres)
        return [name for name, kept in zip(self.centres, self.kept[first:], strict=True) if not kept]

    def remainder(self, predictors: Predictors) -> Floats:
        """Xv: what the kept columns miss of the others. It is zero where those are aliased exactly."""
        return np.asarray(self._full_design(predictors)[0] @ self.null_vector)

    def last(self, estimates: Floats, count: int) -> Floats:
        """The numbers of the full design's last columns, from those of the kept ones. An aliased column has 0."""
        full = np.zeros(len(self.kept))
        full[self.kept] = estimates
        return full[len(full) - count :]

    def reporting(self) -> sparse.csr_array:
        """Turns the estimates into those that are reported, whose intercept is at covariates of zero."""
        shift = np.zeros(len(self.kept))
        shift[len(shift) - len(self.centres) :] = list(self.centres.values())
        shift = shift[self.kept]
        size, moved = len(shift), np.flatnonzero(shift)
        entries = np.insert(np.ones(size), 1, -shift[moved]), np.insert(np.arange(size), 1, moved)
        return sparse.csr_array((*entries, np.append(0, np.arange(1, size + 1) + len(moved))), shape=(size, size))

    def _full_design(self, predictors: Predictors) -> tuple[sparse.csr_array, Mask]:
        """A row has at most one entry for the intercept, for each factor and for each covariate."""
        size, known = predictors.size, np.ones(predictors.size, np.bool_)
        columns: list[Array] = [np.zeros(size, np.intp)]
        values: list[Array] = [np.ones(size)]
        width = 1
        for name, levels in self.levels.items():
            codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(predictors.factors[name], dtype=object))
            columns.append(width + codes - 1)
            values.append(np.where(codes > 0, 1.0, 0.0))
            known, width = known & (codes >= 0), width + len(levels) - 1
        for name, centre in self.centres.items():
            centred = predictors.covariates[name] - centre
            columns.append(np.full(size, width))
            values.append(np.nan_to_num(centred))
            known, width = known & ~np.isnan(centred), width + 1
        present = np.transpose(values) != 0
        kind = np.intp if self.levels else np.int32  # stored checkpoints have a hash of these bytes
        places = np.transpose(columns)[present].astype(kind), offsets_of(present.sum(axis=1)).astype(kind)
        return sparse.csr_array((np.transpose(values)[present], *places), shape=(size, width)), known
