"""A saved model comes from anywhere, and kernels do not check their indexes, so its parts must be shown to fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.compute.packed import Packed, heterozygote_bits, word_count
from genomerit.compute.repeats import surely_distinct
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import COLUMNS
from genomerit.errors import InputError
from genomerit.formats.saved.model_file import EFFECTS, TRAINING, read_model
from genomerit.model.fitted import PEDIGREE, FittedModel, Training
from genomerit.model.least_squares import LeastSquares
from genomerit.terms.coding import Coding
from genomerit.terms.genomic import CODINGS, GENOMIC_TERMS, KernelCoding
from genomerit.terms.haplotype import HaplotypeCoding
from genomerit.terms.snp import AdditiveCoding, MarkerCoding


def read_checked_model(folder: Path) -> FittedModel:
    with _blaming(folder / EFFECTS):
        model = read_model(folder)
        _check_model(model)

    def training() -> Training | None:
        with _blaming(folder / TRAINING):
            if own := model.training():
                _check_training(own, model)
        return own

    return replace(model, training=cache(training))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({str(error)[:80]}). Copy it again, or repeat the run that wrote it."
        ) from None


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} do not fit the rest")


def _array(value: Array, kind: type, shape: tuple[int, ...], part: str) -> Array:
    _require(isinstance(value, np.ndarray) and value.dtype == kind and value.shape == shape, part)
    return value


def _numbers(value: Array, size: int, part: str) -> Array:
    _require(np.isfinite(_array(value, np.float64, (size,), part)).all(), part)
    return value


def _indexes(value: Array, limit: int, part: str) -> Array:
    _require(value.ndim == 1 and value.dtype.kind == "i" and ((value >= 0) & (value < limit)).all(), part)
    return value


def _check_model(model: FittedModel) -> None:
    markers, count = model.markers, len(model.markers)
    _require(set(COLUMNS) <= set(markers) and (count or not model.codings), "markers")
    for name in COLUMNS if count else ():
        kind = pd.api.types.infer_dtype(np.asarray(markers[name]), skipna=False)
        _require(kind == ("integer" if name == "position" else "string"), "markers")
    _require(surely_distinct(np.asarray(markers["marker"]).tolist()) or markers["marker"].is_unique, "markers")
    _array(model.frequencies, np.float64, (count,), "frequencies")
    _require(0 <= model.typical_calls <= count and model.terms and model.traits, "counts")
    fixed = len(_indexes(model.fixed_markers.indexes, count, "fixed markers"))
    _numbers(model.fixed_markers.means, fixed, "fixed markers")
    for name, heritable in model.terms.items():
        usual = CODINGS[name].heritable if name in CODINGS else name == PEDIGREE
        _require(heritable is usual or (name in model.matrices and heritable is True), "terms")
    _require(model.codings.keys() == model.terms.keys() & GENOMIC_TERMS, "terms")
    _require(all(0 <= own < np.inf for own in model.diagonals.values()), "scales")
    if model.tuning:
        _require(AdditiveCoding.name in model.codings and np.isfinite(astuple(model.tuning)).all(), "terms")
    widths: dict[str, int | None] = dict.fromkeys(model.codings)
    for name, own in model.codings.items():
        for base in own.bases.values() if isinstance(own, KernelCoding) else [own]:
            width = _checked_width(base.coding, count)
            widths[name] = width if base is own else None
            _require(0 < own.divisor < np.inf and 0 < base.divisor < np.inf, "scales")
    for name in model.traits:
        _check_trait(model, name, widths)
    if model.covariances is not None:
        _require(model.covariances.keys() == {name for own in model.traits.values() for name in own.variances}, "terms")
        for matrix in model.covariances.values():
            _require(np.isfinite(_array(matrix, np.float64, (len(model.traits),) * 2, "variances")).all(), "variances")


def _check_trait(model: FittedModel, name: str, widths: dict[str, int | None]) -> None:
    trait, outline = model.traits[name], model.outline(name)
    coded = {own.name: widths[own.term.name] for own in outline.effects if own.term.name in widths}
    for effect, width in coded.items():
        _numbers(trait.effects[effect], width or len(trait.effects[effect]), "effects")
    if trait.draws is not None:
        _require(trait.draws.keys() == model.terms.keys() == coded.keys(), "draws")
        draws = len(next(iter(trait.draws.values())).scales)
        for term, own in trait.draws.items():
            shape = len(_numbers(own.scales, draws, "draws")), len(trait.effects[term])
            _array(np.asarray(own.codes), np.int8, shape, "draws")
            _require(draws and 0 <= own.variance < np.inf, "draws")
    _require(trait.effects.keys() == coded.keys() and set(outline.variance_names) <= trait.variances.keys(), "terms")
    signed = {own.covariance_name for own in outline.effects}
    _require(
        all(abs(own) < np.inf and (own >= 0 or key in signed) for key, own in trait.variances.items()), "variances"
    )
    _numbers(trait.marker_slopes, len(model.fixed_markers.indexes), "fixed markers")
    _numbers(trait.group_effects, len(model.parent_groups), "parent groups")
    if scores := trait.scores:
        _require(model.diagonals.keys() == model.terms.keys(), "scales")
        cuts = _numbers(scores.thresholds, len(scores.classes) - 1, "thresholds")
        _require(np.all(np.diff(cuts) >= 0) and np.isfinite(scores.classes).all(), "thresholds")
    coding = trait.fixed_coding
    places = () if model.environment is None else tuple(coding.levels[model.environment])
    _require(places == trait.environments, "environments")
    for levels in coding.levels.values():
        _require(all(isinstance(own, str) for own in levels) and 0 < len(set(levels)) == len(levels), "levels")
    kept = _array(coding.kept, np.bool_, (len(coding.labels()),), "fixed effects")
    _numbers(trait.fixed, int(kept.sum()), "fixed effects")
    _numbers(coding.null_vector, len(kept), "fixed effects")
    _numbers(np.array([*coding.centres.values()], float), len(coding.centres), "covariates")


def _checked_width(coding: Coding, markers: int) -> int | None:
    """How many effects the coding has."""
    if isinstance(coding, MarkerCoding):
        used = _array(coding.used, np.bool_, (markers,), "codings")
        frequencies = _array(coding.frequencies, np.float64, (markers,), "codings")[used]
        _require(((frequencies >= 0) & (frequencies <= 1)).all() and coding.ploidy > 0, "codings")
        return markers
    if isinstance(coding, HaplotypeCoding):
        dictionary, blocks = coding.dictionary, coding.blocks
        members = _indexes(blocks.members, markers, "blocks")
        offsets = _indexes(_array(blocks.offsets, np.intp, (len(blocks) + 1,), "blocks"), len(members) + 1, "blocks")
        _require(len(blocks) and offsets[0] == 0 and offsets[-1] == len(members) and blocks.sizes.min() > 0, "blocks")
        counts = _array(dictionary.counts, np.intp, (len(blocks),), "haplotypes")
        _indexes(counts, len(dictionary.keys) + 1, "haplotypes")
        _array(dictionary.keys, np.uint32, (dictionary.key_offsets[-1],), "haplotypes")
        _numbers(coding.frequencies, int(counts.sum()), "haplotypes")
        return int(np.sum(np.maximum(counts, 1) + 1))
    return None


def _check_genotypes(genotypes: Genotypes) -> None:
    individuals, markers = genotypes.shape
    _require(all(isinstance(own, str) for own in genotypes.ids) and genotypes.ploidy > 0, "individuals")
    planes: list[Packed] = list(filter(None, [genotypes.calls, genotypes.phase]))
    for plane in planes:
        words = _array(plane.words, np.uint32, (word_count(markers), individuals), "genotypes")
        _require(words.flags.c_contiguous, "genotypes")
    if genotypes.phase:
        calls, phase = genotypes.calls.words, genotypes.phase.words
        for piece in genotypes.calls.pieces():
            heterozygotes = heterozygote_bits(calls[piece])
            _require(not np.any(phase[piece] & ~(heterozygotes * np.uint32(3))), "phases")
    if genotypes.amounts:
        _require(genotypes.amounts.stored.shape == (markers, individuals) and genotypes.amounts.steps, "dosages")


def _check_training(training: Training, model: FittedModel) -> None:
    cohort = training.cohort
    _require((cohort.genotypes is None) == model.markers.empty, "genotypes")
    if cohort.genotypes:
        _check_genotypes(cohort.genotypes)
    _require(cohort.genotyped in (0, len(cohort)) or not model.codings or model.tuning, "individuals")
    _require(pd.Index(cohort.ids).is_unique, "individuals")
    if model.uses_pedigree:
        _require(cohort.pedigree and cohort.pedigree.groups == model.parent_groups, "parent groups")
        _indexes(cohort.positions, len(cohort.pedigree or ()), "individuals")
    _require(training.layouts.keys() == model.traits.keys(), "traits")
    for name, layout in training.layouts.items():
        _check_layout(training, model, name)
        if model.through_relatives:
            _numbers(training.records[name], len(layout.weights), "records")
        if model.maternal:
            _numbers(training.maternal[name], len(cohort), "dams")
        for own in model.outline(name).effects:
            if isinstance(model.codings.get(own.term.name), KernelCoding):
                _numbers(model.traits[name].effects[own.name], len(cohort), "effects")
    for name in model.matrices:
        _numbers(training.sketches[name], len(training.involved), "matrices")


def _check_layout(training: Training, model: FittedModel, name: str) -> None:
    layout, individuals = training.layouts[name], len(training.cohort)
    pooled = sum(len(own.weights) for own in training.layouts.values())
    trait, records = model.traits[name], len(_indexes(layout.individuals, individuals, "records"))
    _require(records and _numbers(layout.weights, records, "weights").min() > 0, "weights")
    layout.design.check_format()
    _require(layout.design.shape == (records, len(trait.fixed)), "fixed effects")
    _numbers(layout.design.data, layout.design.nnz, "fixed effects")
    try:
        LeastSquares(layout.design, np.ones(records))
    except RuntimeError:
        _require(False, "fixed effects")
    _require(trait.variances.keys() == {*model.outline(name).variance_names, *layout.groups}, "random effects")
    _require((layout.dams is None) == (model.maternal is None), "dams")
    _require((layout.rows is None) == (model.covariances is None), "rows")
    _require((layout.environments.names if layout.environments else ()) == trait.environments, "environments")
    places = layout.environments.codes if layout.environments else None
    optional = [(layout.dams, individuals), (layout.rows, 2**62), (places, len(trait.environments))]
    codes = [(own, pooled) for own in layout.groups.values()] + [(own, n) for own, n in optional if own is not None]
    for levels, limit in codes:
        _require(len(_indexes(levels, limit, "random effects")) == records, "random effects")
