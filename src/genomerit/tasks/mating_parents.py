"""What a fit knows about the candidates of `mate`: their merit, genotypes and coancestries."""

import os
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, ratio
from genomerit.compute.resources import require_memory
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import MALE, Pedigree
from genomerit.errors import InputError, some
from genomerit.formats.model_file import TRAINING
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import TOTAL
from genomerit.tasks import inputs
from genomerit.tasks.evaluations import Evaluations
from genomerit.tasks.fit import Fit, load
from genomerit.tasks.imputation import completed
from genomerit.tasks.mating_candidates import CandidateList
from genomerit.tasks.options.mating import MateOptions
from genomerit.tasks.options.preparation import PredictOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.pedigree_input import pedigree_from
from genomerit.tasks.predict import aligned
from genomerit.terms.genomic import ScaledCoding
from genomerit.terms.snp import AdditiveCoding

_BYTES_A_PAIR = 48  # the coancestries, and the costs and reduced costs of pairs
_MOST_DISCORDANCE = 0.1


@dataclass(frozen=True, eq=False)
class Parents:
    model: FittedModel
    listed: CandidateList
    merit: Floats
    weights: dict[str, float]
    """Of the index, for a unit of each trait."""
    genotypes: Genotypes | None
    """Of the candidates that have any, on the model's markers and in the list's order."""
    file: Genotypes | None
    """Those of --genotypes as they were read, perhaps with markers that the model lacks."""
    pedigree: Pedigree | None
    """If coancestries come from it."""

    @classmethod
    def gather(cls, fit: object, options: MateOptions) -> Self:
        with progress.stage("read"):
            fit = load(fit) if isinstance(fit, str | os.PathLike) else fit
            if not isinstance(fit, Fit):
                raise InputError("The first argument of mate must be a fit, or the folder of one.")
            model, training = fit.model, fit.model.training()
        fitted = training.genotypes if training else None
        file = None
        if options.genotypes is not None:
            file = inputs.genotypes_from(options.genotypes, options, known_markers=model.markers["marker"])
        known = {*fit.tables.get("breeding_values", {"id": ()})["id"], *(file.ids if file else ())}
        listed = CandidateList.read(options.candidates, known)
        if strangers := [own for own in listed.ids if own not in known]:
            raise InputError(
                f"The fit has no value for {len(strangers):,} of {listed.source}: {some(strangers)}. Check the IDs "
                f"(its own look like {some(sorted(known)[:2])}), or give their genotypes with --genotypes."
            )
        size = len(listed.ids)
        require_memory(_BYTES_A_PAIR * size**2, f"Mating {size:,} candidates", "Leave out those of least merit.")
        brought = _brought(file, listed.ids, fitted, model, options) if file else None
        index = Evaluations.read(_evaluations(fit, fitted, brought, options)).index(options.index, options.index_units)
        for name in set(index.weights) - set(model.traits):
            if (value := name.rpartition(":")[2]) == TOTAL or value.startswith(("dominance", "epistasis", "gaussian")):
                raise InputError(f"--index names {name!r}, which parents do not pass on. Name the trait alone.")
        merit = np.asarray(index.merit.reindex(listed.ids), np.float64)
        progress.drop("candidates", "no value", listed.ids[np.isnan(merit)])
        listed, merit = listed.take(~np.isnan(merit)), merit[~np.isnan(merit)]
        if not len(merit):
            raise InputError(f"None of {listed.source} could be scored. `genomerit predict` says why.")
        genotypes = _gathered(listed.ids, [own for own in (brought, fitted) if own])
        pedigree = getattr(training, "pedigree", None)
        if options.pedigree is not None:
            pedigree = pedigree_from(options.pedigree, options)
        if pedigree is not None:
            _check_sexes(listed, pedigree)
        if options.pedigree is None and genotypes and genotypes.shape[0] == len(merit):
            pedigree = None
        elif pedigree is None:
            raise InputError(
                f"Coancestries need the candidates' genotypes, and the fit's {TRAINING} is absent or lacks "
                f"{some(np.setdiff1d(listed.ids, genotypes.ids if genotypes else []))}. Add --genotypes or --pedigree."
            )
        return cls(model, listed, merit, dict(index.weights), genotypes, file, pedigree)

    @property
    def ids(self) -> Array:
        return self.listed.ids

    def rows_in(self, genotypes: Genotypes) -> Indexes:
        """−1 for a candidate that is not there."""
        return _rows(genotypes, self.ids)

    def coancestry(self) -> Floats:
        """Half the pedigree's matrix, or VanRaden's at the fit's frequencies over the ploidy."""
        with progress.stage("relationships"):
            if self.pedigree is not None:
                if strangers := list(self.ids[self.pedigree.positions(self.ids) < 0]):
                    raise InputError(
                        f"{self.pedigree.source} lacks {len(strangers):,} of the candidates, who would pass for "
                        f"unrelated: {some(strangers)}. Add them, with 0 for a parent that is not known."
                    )
                positions = self.pedigree.positions(self.ids)
                return self.pedigree.relationships(positions, positions) / 2
            assert self.genotypes
            q, own = self.model.frequencies, self.model.codings.get(AdditiveCoding.name)
            usual = AdditiveCoding(q, (q > 0) & (q < 1), self.genotypes.ploidy)
            coding = own.coding if isinstance(own, ScaledCoding) else usual
            term = ScaledCoding(coding, self.genotypes.ploidy * coding.expected_square()).term(self.genotypes)
            matrix = term.dense()
            return np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix)


def _rows(genotypes: Genotypes, ids: Array) -> Indexes:
    return np.asarray(pd.Index(genotypes.ids).get_indexer(pd.Index(ids)))


def _brought(
    file: Genotypes, ids: Array, fitted: Genotypes | None, model: FittedModel, options: MateOptions
) -> Genotypes | None:
    """The candidates of --genotypes that can be scored, aligned and imputed as `predict` does it."""
    rows = _rows(file, ids)
    if not (rows >= 0).any():
        progress.warn(f"{file.source} holds none of the candidates, so it is not used.")
        return None
    given = aligned(file, model).take_individuals(rows[rows >= 0])
    if fitted:
        _check_same_individuals(given, fitted)
    shared = {own.name: vars(options)[own.name] for own in fields(PredictOptions) if own.name in vars(options)}
    candidates = completed(given, model, PredictOptions(**shared))
    return candidates.genotypes.take_individuals(np.flatnonzero(candidates.scored)) if candidates.scored.any() else None


def _check_same_individuals(given: Genotypes, fitted: Genotypes) -> None:
    """One ID for two individuals would give one's merit to the other's genotypes."""
    rows = _rows(fitted, given.ids)
    if not (rows >= 0).any():
        return
    one, other = given.take_individuals(np.flatnonzero(rows >= 0)), fitted.take_individuals(rows[rows >= 0])
    differing, compared = np.zeros((2, one.shape[0]))
    for piece in one.pieces():
        gaps = abs(one.dosages(piece) - other.dosages(piece))
        differing, compared = differing + (gaps > 0.5).sum(axis=1), compared + (gaps >= 0).sum(axis=1)
    if (wrong := ratio(differing, compared) > _MOST_DISCORDANCE).any():
        raise InputError(
            f"{given.source} and the fit have different genotypes for {some(one.ids[wrong])}. "
            "If these are other individuals, give them IDs of their own; if samples were swapped, fit again."
        )


def _evaluations(fit: Fit, fitted: Genotypes | None, brought: Genotypes | None, options: MateOptions) -> list[Results]:
    """The fit's values stand for those whose genotypes it had. The model scores the others that are brought."""
    values = fit.tables.get("breeding_values")
    settled = fitted.ids if fitted and values is not None else np.empty(0, object)
    if not brought or not len(new := np.flatnonzero(~pd.Index(brought.ids).isin(settled))):
        return [fit]
    scores = fit.predict(brought.take_individuals(new), reliabilities=False, quiet=True, threads=options.threads)
    progress.count("candidates_scored", len(new))
    if values is None or (replaced := values["id"].isin(brought.ids[new])).all():
        return [Results(fit.tables | {"breeding_values": scores.breeding_values}, fit.summary)]
    return [Results(fit.tables | {"breeding_values": values[~replaced]}, fit.summary), scores]


def _gathered(ids: Array, sources: list[Genotypes]) -> Genotypes | None:
    """Each individual's from the first source that has it."""
    parts, wanted = [], ids
    for source in sources:
        if (found := (rows := _rows(source, wanted)) >= 0).any():
            parts.append(source.take_individuals(rows[found]))
            wanted = wanted[~found]
    if not parts:
        return None
    whole = replace(Genotypes.stack(parts), ids=np.concatenate([own.ids for own in parts]), source="the candidates")
    rows = _rows(whole, ids)
    return whole.take_individuals(rows[rows >= 0])


def _check_sexes(listed: CandidateList, pedigree: Pedigree) -> None:
    sexes = np.append(pedigree.sexes, "")[pedigree.positions(listed.ids)]
    if listed.male is None and (sexes != "").any():
        progress.warn(f"{pedigree.source} gives sexes, but {listed.source} does not, so any two may be paired.")
    elif listed.male is not None and (wrong := (sexes != "") & ((sexes == MALE) != listed.male)).any():
        progress.warn(f"{pedigree.source} and {listed.source} differ on the sex of {some(listed.ids[wrong])}.")
