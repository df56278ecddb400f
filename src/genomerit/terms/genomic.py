"""The genomic terms by name. A new one is a `Coding` in a file of its own, listed here, or a `Kernel`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from genomerit import progress
from genomerit.compute.features.base import Features
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.terms.coding import Coding, CodingSettings
from genomerit.terms.haplotype import HaplotypeCoding
from genomerit.terms.kernel import KERNELS, Kernel, KernelTerm
from genomerit.terms.snp import AdditiveCoding, DominanceCoding
from genomerit.terms.term import GenomicTerm

CODINGS: dict[str, type[Coding]] = {
    coding.name: coding for coding in (AdditiveCoding, DominanceCoding, HaplotypeCoding)
}
GENOMIC_TERMS = (*CODINGS, *KERNELS)


@dataclass(frozen=True, eq=False)
class ScaledCoding:
    """All that defines a genomic term, apart from the individuals."""

    coding: Coding
    divisor: float

    def term(self, genotypes: Genotypes) -> GenomicTerm:
        return GenomicTerm(self.coding.name, self.coding.features(genotypes), self.divisor, self.coding.heritable)

    def saved(self) -> dict[str, Any]:
        return {"divisor": self.divisor, **self.coding.saved()}

    @classmethod
    def from_saved(cls, name: str, saved: Mapping[str, Any]) -> Self:
        return cls(CODINGS[name].from_saved(saved), saved["divisor"])


@dataclass(frozen=True, eq=False)
class KernelCoding:
    """All that defines a kernel, apart from the individuals."""

    kernel: Kernel
    bases: dict[str, ScaledCoding]
    divisor: float

    def saved(self) -> dict[str, Any]:
        return {"divisor": self.divisor, "bases": {name: base.saved() for name, base in self.bases.items()}}

    @classmethod
    def from_saved(cls, name: str, saved: Mapping[str, Any]) -> Self:
        bases = {base: ScaledCoding.from_saved(base, saved["bases"][base]) for base in KERNELS[name].bases}
        return cls(KERNELS[name], bases, saved["divisor"])


TermCoding = ScaledCoding | KernelCoding
MarkerTerm = GenomicTerm | KernelTerm
"""Any term that comes from the genotypes."""


def coding_from_saved(name: str, saved: Mapping[str, Any]) -> TermCoding:
    return KernelCoding.from_saved(name, saved) if name in KERNELS else ScaledCoding.from_saved(name, saved)


def learn_term(
    name: str, genotypes: Genotypes, settings: CodingSettings, scale: str
) -> tuple[ScaledCoding, GenomicTerm]:
    """Frequencies and the divisor come from all the genotyped individuals, recorded or not."""
    with progress.stage("relationships"):
        coding, features = CODINGS[name].learn(genotypes, settings)
    divisor = divisor_of(name, features, coding.expected_square(), scale, genotypes.source)
    return ScaledCoding(coding, divisor), GenomicTerm(name, features, divisor, coding.heritable)


def divisor_of(name: str, features: Features, expected_square: float, scale: str, source: str) -> float:
    with progress.stage("relationships"):
        mean_square = float(features.row_squares().mean())
    if mean_square < 1e-9:
        raise InputError(f"No marker of the {name} term varies in {source}. Check the file and any filters.")
    return expected_square if scale == "vanraden" else mean_square


def learn_terms(
    names: Iterable[str],
    genotypes: Genotypes,
    settings: CodingSettings,
    scale: str,
    learnt: dict[str, tuple[ScaledCoding, GenomicTerm]] | None = None,
) -> tuple[dict[str, TermCoding], list[MarkerTerm]]:
    """A model's codings and terms, in the order of `names`.

    `learnt` is read and filled with the terms that have features, so that several models can share their matrices.
    """
    known = {} if learnt is None else learnt

    def base(name: str, user: str) -> tuple[ScaledCoding, GenomicTerm]:
        try:
            return known.get(name) or known.setdefault(name, learn_term(name, genotypes, settings, scale))
        except InputError as error:
            if user == name:
                raise
            raise InputError(
                f"The {user} term is built from the {name} term, so it cannot be fitted. {error}"
            ) from None

    codings: dict[str, TermCoding] = {}
    for name in names:
        if kernel := KERNELS.get(name):
            bases = {own: base(own, name) for own in kernel.bases}
            divisor = kernel.divisor([term for _, term in bases.values()], scale, settings.bandwidth)
            if not divisor > 1e-12:
                raise InputError(f"The {name} term has no variation in {genotypes.source}. Take it out of --terms.")
            codings[name] = KernelCoding(kernel, {own: coding for own, (coding, _) in bases.items()}, divisor)
        else:
            codings[name] = base(name, name)[0]
    return codings, _assembled(codings, {name: term for name, (_, term) in known.items()}, keep=learnt is not None)


def terms_on(codings: Mapping[str, TermCoding], genotypes: Genotypes) -> list[MarkerTerm]:
    """The terms among any individuals on the model's markers. No entry depends on who else is there."""
    bases = {name: base for own in codings.values() for name, base in _bases(own).items()}
    return _assembled(codings, {name: base.term(genotypes) for name, base in bases.items()}, keep=False)


def _bases(coding: TermCoding) -> dict[str, ScaledCoding]:
    return coding.bases if isinstance(coding, KernelCoding) else {coding.coding.name: coding}


def _assembled(codings: Mapping[str, TermCoding], bases: Mapping[str, GenomicTerm], keep: bool) -> list[MarkerTerm]:
    uses = Counter(name for own in codings.values() for name in _bases(own))

    def kernel_term(coding: KernelCoding) -> KernelTerm:
        unshared = tuple(bases[name] for name in coding.bases if uses[name] == 1 and not keep)
        return KernelTerm(coding.kernel, tuple(bases[name] for name in coding.bases), coding.divisor, unshared)

    return [kernel_term(own) if isinstance(own, KernelCoding) else bases[name] for name, own in codings.items()]
