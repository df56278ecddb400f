"""What a fit knows about the candidates of `mate`: their merit, genotypes and coancestries."""

import os
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, by_rows
from genomerit.compute.resources import require_memory
from genomerit.data.duplicates import namesakes
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import MALE, Pedigree
from genomerit.errors import InputError, some
from genomerit.formats.saved.model_file import TRAINING
from genomerit.model.fitted import FittedModel, Training
from genomerit.model.problem import BREEDING_VALUE, TOTAL
from genomerit.selection.index import Index
from genomerit.tasks.candidates.imputation import completed
from genomerit.tasks.decisions.evaluations import Evaluations
from genomerit.tasks.decisions.mating_candidates import CandidateList
from genomerit.tasks.fit import Fit, load
from genomerit.tasks.options.mating import MateOptions
from genomerit.tasks.options.predicting import PredictOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.predict import aligned
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.pedigrees import pedigree_from
from genomerit.terms.genomic import ScaledCoding
from genomerit.terms.snp import AdditiveCoding

_BYTES_A_PAIR = 12  # its coancestry, and its room for matings


@dataclass(frozen=True, eq=False)
class Parents:
    model: FittedModel
    listed: CandidateList
    merit: Floats
    weights: dict[str, float]
    """Of the index, for a unit of each trait."""
    genotypes: Genotypes | None
    """Of the candidates that have any, on the model's markers and in the list's order."""
    observed: list[Genotypes]
    """The calls that were really made at the model's markers: those of --genotypes before imputation, and the fit's."""
    file: Genotypes | None
    """Those of --genotypes as they were read, perhaps with markers that the model lacks."""
    pedigree: Pedigree | None
    """If coancestries come from it."""

    @classmethod
    def gather(cls, fit: object, options: MateOptions) -> Self:
        sources = _Sources.read(fit, options)
        listed = sources.candidates()
        given = sources.brought(listed.ids)
        brought = given and sources.completed(given)
        index = sources.index(listed, brought)
        merit = np.asarray(index.merit.reindex(listed.ids), np.float64)
        progress.drop("candidates", "no value", listed.ids[np.isnan(merit)])
        listed, merit = listed.take(~np.isnan(merit)), merit[~np.isnan(merit)]
        genotypes = _gathered(listed.ids, [own for own in (brought, sources.fitted) if own])
        genotypes = genotypes.with_hard_calls() if genotypes and options.hard_calls else genotypes
        ungenotyped = listed.ids[genotypes.find(listed.ids) < 0] if genotypes else listed.ids
        pedigree = sources.pedigree()
        if pedigree is not None:
            _check_sexes(listed, pedigree)
        elif len(ungenotyped):
            cause = "" if sources.training else f", since its folder lacks {TRAINING}"
            raise InputError(
                f"Coancestries need markers or a pedigree, and the fit has neither for {some(ungenotyped)}{cause}. "
                f"Add {'--genotypes or ' if len(sources.fit.model.markers) else ''}--pedigree."
            )
        pedigree = pedigree if options.pedigree is not None or len(ungenotyped) else None
        observed = [own for own in (given, sources.fitted) if own and genotypes]
        return cls(sources.fit.model, listed, merit, dict(index.weights), genotypes, observed, sources.file, pedigree)

    @property
    def ids(self) -> Array:
        return self.listed.ids

    def rows_in(self, genotypes: Genotypes) -> Indexes:
        """−1 for a candidate that is not there."""
        return genotypes.find(self.ids)

    def coancestry(self) -> Floats:
        """Half the pedigree's matrix, or VanRaden's at the fit's frequencies over the ploidy."""
        with progress.stage("relationships"):
            if self.pedigree is not None:
                positions = self.pedigree.positions(self.ids)
                if strangers := list(self.ids[positions < 0]):
                    raise InputError(
                        f"{self.pedigree.source} lacks {len(strangers):,} of the candidates, who would pass for "
                        f"unrelated: {some(strangers)}. Add them, with 0 for a parent that is not known."
                    )
                matrix = self.pedigree.relationships(positions, positions)
                matrix /= 2
                return by_rows(matrix)
            assert self.genotypes
            q, own = self.model.frequencies, self.model.codings.get(AdditiveCoding.name)
            usual = AdditiveCoding(q, (q > 0) & (q < 1), self.genotypes.ploidy)
            coding = own.coding if isinstance(own, ScaledCoding) else usual
            term = ScaledCoding(coding, self.genotypes.ploidy * coding.expected_square()).term(self.genotypes)
            return by_rows(term.dense())


@dataclass(frozen=True, eq=False)
class _Sources:
    fit: Fit
    training: Training | None
    file: Genotypes | None
    given: Pedigree | None
    """Those of --genotypes and --pedigree."""
    options: MateOptions

    @classmethod
    def read(cls, fit: object, options: MateOptions) -> Self:
        with progress.stage("read"):
            fit = load(fit) if isinstance(fit, str | os.PathLike) else fit
            if not isinstance(fit, Fit):
                raise InputError("The first argument of mate must be a fit, or the folder of one.")
            training, file = fit.model.training(), None
        if options.genotypes is not None:
            file = inputs.genotypes_from(options.genotypes, options, known_markers=fit.model.markers["marker"])
        fitted = training.pedigree if training else None
        given = None if options.pedigree is None else pedigree_from(options.pedigree, options, fitted)
        return cls(fit, training, file, given, options)

    @property
    def fitted(self) -> Genotypes | None:
        return self.training.genotypes if self.training else None

    @cached_property
    def evaluated(self) -> set[str]:
        return set(self.fit.tables.get("breeding_values", {"id": ()})["id"])

    @cached_property
    def by_descent(self) -> set[str]:
        """Those whom the model can score from --pedigree alone."""
        model = self.fit.model
        able = model.uses_pedigree and (model.tuning is not None or not model.codings)
        return set(self.given.ids) - self.evaluated if self.given and able else set()

    def candidates(self) -> CandidateList:
        scorable = self.file.ids if self.file and len(self.fit.model.markers) else ()
        known = self.evaluated | self.by_descent | set(scorable)
        listed = CandidateList.read(self.options.candidates, known)
        strangers = [own for own in listed.ids if own not in known]
        size = len(listed.ids) - len(strangers)
        if strangers and not (self.options.skip_unknown and size):
            like = f" Those with values look like {some(sorted(known)[:2])}." if known else ""
            raise InputError(
                f"There is no value for {len(strangers):,} of the IDs in {listed.source}: {some(strangers)}.{like} "
                f"Give their {'--genotypes' if self.fit.model.codings else '--pedigree'}, or add --skip-unknown."
            )
        require_memory(_BYTES_A_PAIR * size**2, f"Mating {size:,} candidates", "Leave out those of least merit.")
        return listed

    def pedigree(self) -> Pedigree | None:
        """One that is given stands alone, unless all that it does is to add individuals to the fit's."""
        given, own = self.given, self.training.pedigree if self.training else None
        if given is None or own is None:
            return own if given is None else given
        restated = (own.positions(given.ids) >= 0) & (np.maximum(given.sires, given.dams) >= 0)
        return given if restated.any() else own.extended(given)

    def brought(self, ids: Array) -> Genotypes | None:
        """The candidates of --genotypes, on the model's markers."""
        model = self.fit.model
        if not self.file or not len(model.markers):
            return None
        if not ((rows := self.file.find(ids)) >= 0).any():
            progress.warn(f"{self.file.source} holds none of the candidates, so it is not used.")
            return None
        given = aligned(self.file, model).take_individuals(rows[rows >= 0])
        if self.fitted and len(others := namesakes(self.fitted, given)):
            raise InputError(
                f"{given.source} and the fit have different genotypes for {some(others)}. "
                "If these are other individuals, give them IDs of their own; if samples were swapped, fit again."
            )
        return given

    def completed(self, given: Genotypes) -> Genotypes | None:
        """Those that can be scored, imputed as `predict` does it."""
        mine = vars(self.options)
        shared = {own.name: mine[own.name] for own in fields(PredictOptions) if own.name in mine}
        candidates = completed(given, self.fit.model, PredictOptions(**shared))
        scored = np.flatnonzero(candidates.scored)
        return candidates.genotypes.take_individuals(scored) if len(scored) else None

    def _scores(self, genotypes: Genotypes | None, ids: Array) -> Results:
        options, pedigree = self.options, self.given if self.fit.model.uses_pedigree else None
        passed = {"pedigree": pedigree, "matrix": options.matrix, "threads": options.threads}
        scores = self.fit.predict(genotypes, **passed, reliabilities=False, quiet=True)
        for message in scores.summary["warnings"]:
            progress.warn(message)
        progress.count("candidates_scored", len(ids))
        return _with_values(scores, scores.breeding_values[scores.breeding_values["id"].isin(ids)])

    def index(self, listed: CandidateList, brought: Genotypes | None) -> Index:
        """The fit's values stand, except for those whose genotypes are new to it."""
        settled, results = self.evaluated & set(self.fitted.ids if self.fitted else ()), []
        new = np.array([own for own in (brought.ids if brought else ()) if own not in settled], object)
        if brought and len(new):
            results.append(self._scores(brought.take_individuals(brought.find(new)), new))
        if ungenotyped := self.by_descent & set(listed.ids) - set(new):
            results.append(self._scores(None, np.array(sorted(ungenotyped), object)))
        if self.evaluated:
            values = self.fit.breeding_values
            results.append(_with_values(self.fit, values[~values["id"].isin(new)]))
        if not any(own.breeding_values.dropna(subset=BREEDING_VALUE)["id"].isin(listed.ids).any() for own in results):
            raise InputError(f"None of {listed.source} could be scored. `genomerit predict` says why.")
        index, model = Evaluations.read(results).index(self.options.index, self.options.index_units), self.fit.model
        for name in set(index.weights) - set(model.traits):
            if (value := name.rpartition(":")[2]) == TOTAL or not model.terms.get(value, True):
                raise InputError(f"--index names {name!r}, which parents do not pass on. Name the trait alone.")
        return index


def _with_values(results: Results, values: pd.DataFrame) -> Results:
    return Results(results.tables | {"breeding_values": values}, results.summary)


def _gathered(ids: Array, sources: list[Genotypes]) -> Genotypes | None:
    """Each individual's from the first source that has it."""
    parts, wanted = [], ids
    for source in sources:
        if (found := (rows := source.find(wanted)) >= 0).any():
            parts.append(source.take_individuals(rows[found]))
            wanted = wanted[~found]
    if not parts:
        return None
    whole = replace(
        Genotypes.stack(parts), ids=np.concatenate([own.ids for own in parts]), source="the set of candidates"
    )
    rows = whole.find(ids)
    return whole.take_individuals(rows[rows >= 0])


def _check_sexes(listed: CandidateList, pedigree: Pedigree) -> None:
    sexes = np.append(pedigree.sexes, "")[pedigree.positions(listed.ids)]
    if listed.male is None and (sexes != "").any():
        progress.warn(f"{pedigree.source} gives sexes, but {listed.source} does not, so any two may be paired.")
    elif listed.male is not None and (wrong := (sexes != "") & ((sexes == MALE) != listed.male)).any():
        progress.warn(f"{pedigree.source} and {listed.source} differ on the sex of {some(listed.ids[wrong])}.")
