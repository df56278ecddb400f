"""`relationship`: build the scaled relationship matrices, or one part of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.features import tiles
from genomerit.compute.features.tiles import Tiling
from genomerit.compute.resources import require_memory
from genomerit.errors import InputError, did_you_mean
from genomerit.formats.relationships import matrices, matrix_parts
from genomerit.formats.relationships.matrices import Identity
from genomerit.formats.relationships.matrix_files import Matrix
from genomerit.tasks.modelling.term_settings import coding_settings
from genomerit.tasks.options.terms import RelationshipOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.preparation import prepare
from genomerit.tasks.run import running
from genomerit.terms.genomic import MarkerTerm, learn_terms
from genomerit.terms.kernel import KernelTerm, genomic_bases


class Relationships(Results):
    """A matrix for each term, in the order of `ids`: `result["additive"]`, or `numpy.asarray` if there is one."""

    def __init__(self, ids: Array, built: dict[Identity, Floats], summary: dict[str, Any]) -> None:
        super().__init__({}, summary)
        self.ids, self._built = ids, built
        self._by_name = {identity.name: matrix for identity, matrix in built.items()}
        for matrix in built.values():
            matrix.flags.writeable = False  # so that what is saved is what its fingerprint says

    def __repr__(self) -> str:
        return f"<Relationships of {len(self.ids):,} individuals: {', '.join(self._by_name)}>"

    def __getitem__(self, term: str) -> Floats:
        if term not in self._by_name:
            raise InputError(f"The {term!r} matrix was not built. {did_you_mean(term, self._by_name)}")
        return self._by_name[term]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if len(self._built) > 1:
            raise InputError(f"There are {len(self._built)} matrices. Choose one, as in result['additive'].")
        return np.array(next(iter(self._built.values())), dtype, copy=copy)

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        matrices.write_ids(self.ids, staging)
        summary["matrices"] = {}
        for identity, matrix in self._built.items():
            summary["matrices"] |= matrices.write_npy(identity, matrix, staging / f"{identity.name}.npy")
            if export := matrices.EXPORTS.get(summary["options"]["to"]):
                export(Matrix(self.ids, matrix, identity.markers), identity.name, staging)


class RelationshipPart(Results):
    """Some tiles of each matrix, to be saved for `merge`."""

    def __init__(self, ids: Array, tiling: Tiling, entries: dict[Identity, Floats], summary: dict[str, Any]) -> None:
        super().__init__({}, summary)
        self._contents = ids, tiling, entries

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        summary["part"] = matrix_parts.write(staging, *self._contents)


@RelationshipOptions.documents
def relationship(
    genotypes: inputs.GenotypeSource, terms: str | list[str] | None = None, **options: Any
) -> Relationships | RelationshipPart:
    """Build relationship matrices, to export or for `fit` to reuse."""
    parsed = RelationshipOptions.parse({**options, "terms": terms})
    if parsed.part:
        if parsed.cluster is not None:
            raise InputError("--part is for array jobs and --cluster for Dask. Choose one.")
        if parsed.to:
            raise InputError("A part cannot be exported. Give --to to `genomerit merge`.")
        parsed = replace(parsed, out=parsed.out and matrix_parts.folder_of(parsed.out, *parsed.part))
    with running(matrix_parts.COMMAND if parsed.part else matrices.COMMAND, parsed, genotypes=genotypes) as summary:
        settings = coding_settings(parsed)
        herd = prepare(inputs.genotypes_from(genotypes, parsed), parsed, needs_phase=settings.blocks is not None)
        progress.drop("markers", "no variation", herd.markers["marker"][~herd.varies()])
        built = learn_terms(parsed.terms, herd, settings, parsed.scale)[1]
        if parsed.part:
            return RelationshipPart(herd.ids, *_part(built, *parsed.part), summary).saved_to(parsed.out)
        size = 8 * _matrix_count(built) * herd.shape[0] ** 2
        require_memory(size, f"Relating {herd.shape[0]:,} individuals", "Use fewer individuals or terms.")
        return Relationships(herd.ids, {Identity.of(own): own.dense() for own in built}, summary).saved_to(parsed.out)


def _matrix_count(terms: list[MarkerTerm]) -> int:
    return len({*terms, *genomic_bases(terms)})


def _part(terms: list[MarkerTerm], number: int, count: int) -> tuple[Tiling, dict[Identity, Floats]]:
    size = terms[0].size
    if count > size:
        raise InputError(f"{count:,} parts are more than the {size:,} individuals. Use fewer.")
    tiling = Tiling.among(size, count)
    own = matrix_parts.tiles_of(tiling, number, count)
    ends = np.cumsum([0, *map(tiling.entries, own)])
    needed = 8 * (len(terms) * ends[-1] + _matrix_count(terms) * (size / tiling.order) ** 2)
    require_memory(needed, f"One of {count:,} parts for {size:,} individuals", "Use more parts.")
    entries = np.empty((len(terms), ends[-1]))
    with progress.stage("relationships"), progress.bar(f"Building part {number}", len(own)) as advance:
        for tile, start, stop in zip(own, ends[:-1], ends[1:], strict=True):
            if start < stop:
                for target, matrix in zip(entries, _matrices_among(terms, tiling.rows(tile)), strict=True):
                    target[start:stop] = tiling.cut(tile, matrix)
            advance(1)
    return tiling, dict(zip(map(Identity.of, terms), entries, strict=True))


def _matrices_among(terms: list[MarkerTerm], rows: Indexes) -> list[Floats]:
    """K[rows][:, rows] for each term, from those individuals' genotypes alone."""
    among = {}
    for base in genomic_bases(terms):
        share = tiles.Share.of(base.features, rows)
        among[base] = replace(base, features=share.features, matrix=share.gram(base.divisor))
    return [
        replace(term, bases=tuple(among[base] for base in term.bases), unshared=()).dense()
        if isinstance(term, KernelTerm)
        else among[term].dense()
        for term in terms
    ]
