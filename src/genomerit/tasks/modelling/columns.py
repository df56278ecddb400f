"""The phenotype table's columns that a model names: checked, and read as predictors and dams."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.resources import require_memory
from genomerit.data.cohort import Cohort
from genomerit.data.pedigree_columns import identifiers
from genomerit.data.records import Rows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.model.fitted import PEDIGREE
from genomerit.model.problem import GENETIC, MATERNAL, PERMANENT, RESIDUAL
from genomerit.tasks.options.fitting import ModelOptions
from genomerit.terms.fixed import Predictors
from genomerit.terms.genomic import CODINGS

_BYTES_A_SHARE = 40  # of a row, with its copies in the records and the design


def check_columns(table: Table, options: ModelOptions, terms: Collection[str] = ()) -> None:
    """Before the genotypes are read, which may take minutes."""
    for name in (*options.trait, *options.covariate, *filter(None, [options.weight, dam_column(options)])):
        table.text(name)
    for name in (*factors_of(options), *options.random):
        table.levels(name)
    roles = {"trait": options.trait, "factor": options.factor, "covariate": options.covariate}
    roles["environment"] = factors_of(options)[len(options.factor) :]
    roles |= {"fixed-marker": options.fixed_marker, "random": options.random}
    seen: dict[str, str] = {}
    for role, columns in roles.items():
        for name in columns:
            if seen.setdefault(name, role) != role:
                raise InputError(f"{name!r} is given to both --{seen[name]} and --{role}. Choose one.")
    taken = {*CODINGS, *terms, PERMANENT, GENETIC, RESIDUAL, *([MATERNAL] if options.maternal else [])}
    for name in set(options.random) & taken:
        raise InputError(f"A random effect cannot be called {name!r}, which names a term. Rename the column.")


def factors_of(options: ModelOptions) -> tuple[str, ...]:
    """The environments' own means are fixed effects."""
    return tuple(dict.fromkeys(filter(None, [*options.factor, options.environment])))


def dam_column(options: ModelOptions) -> str | None:
    return None if options.maternal == PEDIGREE else options.maternal


def named_dams(table: Table, column: str, missing: Collection[str], ids: Array) -> Array:
    """Read as a pedigree's parents are, or a code for an unknown dam would be one dam of many. `ids` are the rows'."""
    written = table.levels(column, missing)
    dams = np.where(pd.Index(written).isin(ids), written, identifiers(table, column, ids)[0])
    return np.where(written == "", "", dams)


def read_dams(rows: Rows, cohort: Cohort, maternal: str) -> Array:
    """The ID of each row's dam, or ''."""
    if maternal != PEDIGREE:
        return named_dams(rows.table, maternal, rows.missing, rows.ids)
    assert cohort.pedigree is not None
    dams = cohort.pedigree.dams[cohort.positions[rows.individuals]]
    return np.where(rows.joined & (dams >= 0), cohort.pedigree.ids[dams], "")


def group_covariates(cohort: Cohort, groups: Sequence[str]) -> dict[str, Floats]:
    """Each individual's share of genes from each unknown-parent group."""
    if not groups:
        return {}
    assert cohort.pedigree is not None
    require_memory(8 * len(cohort) * len(groups), f"Fitting {len(groups):,} parent groups", "Merge some.")
    fractions = cohort.pedigree.group_fractions(cohort.positions)
    return {f"parent group {name}": own for name, own in zip(groups, fractions.T, strict=True)}


def read_predictors(
    rows: Rows, factors: Collection[str], covariates: Collection[str], inherited: Mapping[str, Floats]
) -> Predictors:
    """`inherited` holds the covariates that go by individual: those of parent groups and fixed markers."""
    if inherited:
        work = f"Fitting {len(inherited):,} parent groups or fixed markers to {len(rows.ids):,} rows"
        require_memory(_BYTES_A_SHARE * len(rows.ids) * len(inherited), work, "Merge groups, or fix fewer markers.")
    numbers = {name: rows.measurements(name) for name in covariates}
    numbers |= {name: values[rows.individuals] for name, values in inherited.items()}
    return Predictors(len(rows.ids), {name: rows.levels(name) for name in factors}, numbers)
