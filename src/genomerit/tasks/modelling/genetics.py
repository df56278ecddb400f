"""From genotypes, a pedigree and the user's matrices to a model's individuals and genetic terms."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from genomerit import progress
from genomerit.data.cohort import Cohort, with_founders
from genomerit.data.gaps import survey
from genomerit.data.pedigree import Pedigree
from genomerit.data.records import Rows, near_misses, record_ids
from genomerit.data.table import Table
from genomerit.model.fitted import PEDIGREE
from genomerit.model.problem import BREEDING_VALUE, GENETIC, MATERNAL, PERMANENT, RESIDUAL, TOTAL
from genomerit.tasks.modelling.columns import dam_column, named_dams
from genomerit.tasks.modelling.combinations import check_model, takes_relatives
from genomerit.tasks.modelling.specification import Specification
from genomerit.tasks.modelling.term_settings import coding_settings
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.matrices import UserMatrix, read_matrices
from genomerit.tasks.reading.pedigrees import pedigree_from
from genomerit.tasks.reading.preparation import prepare
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import CODINGS, GENOMIC_TERMS, ScaledCoding, TermCoding, learn_terms
from genomerit.terms.haplotype import HaplotypeCoding
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.snp import AdditiveCoding
from genomerit.terms.term import GeneticTerm, GenomicTerm

_COLUMNS = (BREEDING_VALUE, TOTAL, "id", "trait", "records", "reliability", "imputed", "genotyped", "inbreeding")
_RESERVED = (*GENOMIC_TERMS, PEDIGREE, GENETIC, MATERNAL, PERMANENT, RESIDUAL, *_COLUMNS)


def is_none(genotypes: object) -> bool:
    return genotypes is None or (isinstance(genotypes, str) and genotypes == "none")


@dataclass(frozen=True, eq=False)
class Sources:
    """What a model's terms can come from."""

    genotypes: Any
    """Still to be read, or None."""
    matrices: dict[str, UserMatrix]

    @classmethod
    def of(cls, genotypes: object, options: FitOptions) -> Self:
        matrices = {own.name: own for own in read_matrices(options.matrix, _RESERVED)}
        return cls(None if is_none(genotypes) else genotypes, matrices)

    def completed(self, options: FitOptions, named: Collection[str]) -> FitOptions:
        """With the terms that go without saying: a pedigree for lack of genotypes, and matrices not `named`."""
        terms, by_default = options.terms, set(named) == set(FitOptions.terms)
        if self.genotypes is None and by_default and (options.pedigree is not None or self.matrices):
            terms = (PEDIGREE,) if options.pedigree is not None else ()
        return replace(options, terms=(*terms, *(name for name in self.matrices if name not in named)))

    def settings(self, options: FitOptions) -> CodingSettings:
        """Checks the model too."""
        settings = coding_settings(options, [PEDIGREE, *self.matrices])
        heritable = {PEDIGREE: True} | {name: own.heritable for name, own in (CODINGS | self.matrices).items()}
        check_model(options, self.genotypes is not None, any(map(heritable.get, options.terms)))
        return settings


@dataclass(eq=False)
class Genetics:
    """The individuals that some models share. Each term is built once for all of them."""

    cohort: Cohort
    with_relatives: bool
    typical_calls: int
    matrices: dict[str, UserMatrix]
    _learnt: dict[str, tuple[ScaledCoding, GenomicTerm]] = field(default_factory=dict)
    _others: dict[object, GeneticTerm] = field(default_factory=dict)
    _blocks: object = None

    @classmethod
    def read(cls, sources: Sources, table: Table, models: Collection[FitOptions]) -> Self:
        options, herd, typical_calls = next(iter(models)), None, 0
        relatives, recorded = (
            takes_relatives(models, sources.genotypes is not None),
            record_ids(table, options.id_column),
        )
        pedigree = None if options.pedigree is None else pedigree_from(options.pedigree, options)
        if sources.genotypes is not None:
            herd = inputs.genotypes_from(sources.genotypes, options, recorded)
            herd = prepare(herd, options, needs_phase=any(HaplotypeCoding.name in own.terms for own in models))
            typical_calls = survey(herd)
            pedigree = pedigree and with_founders(pedigree, herd.ids, "genotyped individuals", herd.source)
        if pedigree and relatives:
            cohort = Cohort.with_relatives(herd, _with_recorded(pedigree, table, options))
        elif herd:
            cohort = Cohort.of(herd, pedigree)
        else:
            first = next(iter(sources.matrices.values()))
            cohort = Cohort(first.ids, first.source)
        return cls(cohort, relatives, typical_calls, sources.matrices)

    def specification(self, table: Table, options: FitOptions) -> Specification:
        return Specification.read(
            Rows.join(table, self.cohort, options.id_column, options.missing), self.cohort, options
        )

    def terms(
        self, options: FitOptions, settings: CodingSettings, keep: bool = False
    ) -> tuple[dict[str, TermCoding], list[GeneticTerm]]:
        """A model's codings, and its terms in the order of its options. `keep` is for when more models follow."""
        if HaplotypeCoding.name in options.terms and options.blocks != self._blocks:
            self._learnt.pop(HaplotypeCoding.name, None)
            self._blocks = options.blocks
        codings: dict[str, TermCoding] = {}
        found: dict[str, GeneticTerm] = {}
        if names := [name for name in options.terms if name in GENOMIC_TERMS]:
            assert self.cohort.genotypes
            learnt = self._learnt if keep else None
            codings, terms = learn_terms(names, self.cohort.genotypes, settings, options.scale, learnt)
            found = dict(zip(names, terms, strict=True))
        if self.with_relatives and isinstance(additive := found.get(AdditiveCoding.name), GenomicTerm):
            found[additive.name] = self._single_step(additive, options)
        return codings, [found.get(name) or self._other(name) for name in options.terms]

    def _single_step(self, additive: GenomicTerm, options: FitOptions) -> GeneticTerm:
        """Beside a pedigree term, whose share the records decide, G is neither blended nor tuned."""
        key = (0.0, "none") if PEDIGREE in options.terms else (options.blend, options.tuning)
        if key == (0.0, "none") and additive.size == len(self.cohort):
            return additive
        if key not in self._others:
            assert self.cohort.pedigree
            with progress.stage("relationships"):
                self._others[key] = SingleStepTerm.learn(additive, self.cohort.pedigree, self.cohort.positions, *key)
        return self._others[key]

    def _other(self, name: str) -> GeneticTerm:
        if name not in self._others:
            cohort = self.cohort
            if name in self.matrices:
                self._others[name] = self.matrices[name].term(cohort.ids)
            else:
                assert cohort.pedigree
                self._others[name] = PedigreeTerm(name, cohort.pedigree, cohort.positions)
        return self._others[name]


def _with_recorded(pedigree: Pedigree, table: Table, options: FitOptions) -> Pedigree:
    """And the dams that the records name."""
    ids = record_ids(table, options.id_column)
    places = pedigree.positions(ids)
    if np.all(places < 0):
        return pedigree  # joining the records will say what is wrong
    if hint := near_misses(ids[places < 0], np.delete(pedigree.ids, places[places >= 0])):
        progress.warn(f"{hint}IDs must match exactly, so these count as different individuals.")
    pedigree = with_founders(pedigree, ids, "individuals", table.source)
    if column := dam_column(options):
        pedigree = with_founders(pedigree, named_dams(table, column, options.missing, ids), "dams", table.source)
    return pedigree
