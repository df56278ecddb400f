"""A checked pedigree and its numerator relationships, A = TDTᵀ. Nothing here stores a square of the pedigree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.compute import descent, executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.errors import InputError, some

UNKNOWN = -1
MALE, FEMALE = "M", "F"

_COLUMNS_A_PASS = 32
_LEAST_MENDELIAN_VARIANCE = 1e-8  # after 25 generations of selfing it would be lost in rounding, and A singular
_BLANKS = {"sexes": "", "births": np.nan, "sire_groups": UNKNOWN, "dam_groups": UNKNOWN}


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Parents come before their offspring. The arrays that may be left out are then filled with blanks."""

    ids: Array
    sires: Indexes
    """Positions in `ids`, or −1 for an unknown parent."""
    dams: Indexes
    source: str = "the pedigree"
    sexes: Array = field(default_factory=lambda: np.empty(0))
    """'M', 'F', or '' where none is given."""
    births: Floats = field(default_factory=lambda: np.empty(0))
    """In years, or NaN. A whole number is a year alone; a date lies within its year."""
    groups: tuple[str, ...] = ()
    """The names of the unknown-parent groups."""
    sire_groups: Indexes = field(default_factory=lambda: np.empty(0, np.intp))
    """An unknown sire's position in `groups`. −1 for a known sire, and for one from the base population."""
    dam_groups: Indexes = field(default_factory=lambda: np.empty(0, np.intp))

    def __post_init__(self) -> None:
        for name in ("sires", "dams"):
            object.__setattr__(self, name, np.array(getattr(self, name), np.intp))
        for name, blank in _BLANKS.items():
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self), blank))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index(self) -> "pd.Index[Any]":
        return pd.Index(self.ids, dtype=object)

    def positions(self, ids: Array) -> Indexes:
        """−1 for an ID that is not in the pedigree."""
        return np.asarray(self._index.get_indexer(pd.Index(ids, dtype=object)), np.intp)

    def including(self, ids: Array) -> Self:
        """With the strangers among these IDs added at the end, as founders from the base population."""
        strangers = pd.unique(np.asarray(ids, object)[self.positions(ids) < 0])
        if not len(strangers):
            return self
        blanks = {**_BLANKS, "sires": UNKNOWN, "dams": UNKNOWN}
        longer: dict[str, Any] = {
            name: np.append(getattr(self, name), np.full(len(strangers), blank)) for name, blank in blanks.items()
        }
        return replace(self, ids=np.append(self.ids, strangers), **longer)

    def extended(self, later: "Pedigree") -> Self:
        """With the animals of a later pedigree added at the end. It may repeat this one's, but not change them."""
        old = self.positions(later.ids)
        new = old < 0
        places = np.append(np.where(new, len(self) + np.cumsum(new) - 1, old), UNKNOWN)
        sires, dams = places[later.sires], places[later.dams]
        for role, given, known in (("sire", sires, self.sires), ("dam", dams, self.dams)):
            if len(changed := later.ids[~new & (given >= 0) & (given != known[old])]):
                raise InputError(
                    f"{later.source} gives {some(changed, 3)} another {role} than the model's pedigree does. "
                    "Fit the model again with the corrected pedigree."
                )
        groups = np.append(pd.Index(self.groups, dtype=object).get_indexer(pd.Index(later.groups)), UNKNOWN)
        used = np.unique(np.concatenate([later.sire_groups[new], later.dam_groups[new]]))
        if strange := [later.groups[k] for k in used if k >= 0 and groups[k] < 0]:
            raise InputError(f"{later.source} has parent groups that the model lacks: {some(strange)}. Fit it again.")
        added = {name: getattr(later, name) for name in ("ids", "sexes", "births")} | {"sires": sires, "dams": dams}
        added |= {"sire_groups": groups[later.sire_groups], "dam_groups": groups[later.dam_groups]}
        longer: dict[str, Any] = {name: np.append(getattr(self, name), own[new]) for name, own in added.items()}
        return replace(self, **longer)

    def ancestry(self, positions: Indexes) -> Indexes:
        """These animals and all their ancestors, in pedigree order."""
        return np.sort(descent.ancestry(positions, self.sires, self.dams)[0])

    def take(self, kept: Indexes) -> Self:
        """The pedigree of some animals, which must come parents first and include all their ancestors."""
        places = np.full(len(self) + 1, UNKNOWN)
        places[kept] = np.arange(len(kept))
        parts: dict[str, Any] = {name: getattr(self, name)[kept] for name in ("ids", *_BLANKS)}
        taken = replace(self, sires=places[self.sires[kept]], dams=places[self.dams[kept]], **parts)
        if "inbreeding" in vars(self):
            vars(taken)["inbreeding"] = self.inbreeding[kept]
        return taken

    @cached_property
    def generations(self) -> Indexes:
        """The length of the longest line of known ancestors."""
        generations = np.zeros(len(self), np.intp)
        descent.count_generations(self.sires, self.dams, generations)
        return generations

    @cached_property
    def inbreeding(self) -> Floats:
        return descent.inbreeding(self.sires, self.dams, self.generations)

    @cached_property
    def mendelian_variances(self) -> Floats:
        """D: the variance of an animal's value about the mean of its known parents', in additive variances."""
        inbreeding = np.append(self.inbreeding, -1.0)
        variances: Floats = 0.5 - 0.25 * (inbreeding[self.sires] + inbreeding[self.dams])
        return variances.clip(_LEAST_MENDELIAN_VARIANCE)

    def passed_down(self, own: Floats) -> Floats:
        """T @ own: each animal gets its own part and the mean of its parents' totals."""
        totals = np.array(own, np.float64, order="C")
        descent.pass_down(self.sires, self.dams, totals.reshape(len(self), -1))
        return totals

    def apply(self, vectors: Floats) -> Floats:
        """A @ vectors, for one vector or an (animals, k) array, in two passes (Colleau 2002)."""
        product = np.array(vectors, np.float64, order="C")
        self._apply_in_place(product.reshape(len(self), -1))
        return product

    def apply_columns(self, columns: Indexes, vectors: Floats) -> Floats:
        """A[:, columns] @ vectors, for distinct columns."""
        product = np.zeros((len(self), vectors.shape[1]))
        product[columns] = vectors
        self._apply_in_place(product)
        return product

    def _apply_in_place(self, vectors: Floats) -> None:
        descent.pass_up(self.sires, self.dams, vectors)
        vectors *= self.mendelian_variances[:, None]
        descent.pass_down(self.sires, self.dams, vectors)

    def relationships(self, rows: Indexes, columns: Indexes) -> Floats:
        """A[rows][:, columns]. It costs the shorter list times the number of their ancestors."""
        if len(rows) < len(columns):
            return np.ascontiguousarray(self.relationships(columns, rows).T)
        block = np.empty((len(rows), len(columns)))
        if not block.size:
            return block
        kept = self.ancestry(np.concatenate([rows, columns]))
        own, rows, columns = self.take(kept), np.searchsorted(kept, rows), np.searchsorted(kept, columns)
        _ = own.mendelian_variances  # once, before the threads ask

        def work(piece: slice) -> None:
            vectors = np.zeros((len(own), piece.stop - piece.start))
            vectors[columns[piece], np.arange(vectors.shape[1])] = 1
            own._apply_in_place(vectors)
            block[:, piece] = vectors[rows]

        executor.run(work, executor.spans(len(columns), _COLUMNS_A_PASS))
        return block

    @cached_property
    def inverse(self) -> sparse.csr_array:
        """A⁻¹ = T⁻ᵀD⁻¹T⁻¹ (Henderson 1976; Quaas 1976)."""
        deviations = sparse.eye_array(len(self), format="csr") - _halves(self.sires, self.dams, len(self))
        weighted = sparse.diags_array(1 / self.mendelian_variances, format="csr") @ deviations
        return sparse.csr_array(sparse.csr_array(deviations.T) @ weighted)

    @property
    def log_determinant(self) -> float:
        """log |A|."""
        return float(np.log(self.mendelian_variances).sum())

    def group_fractions(self, positions: Indexes | None = None) -> Floats:
        """Q, (animals, groups): the share of each animal's genes that comes from each unknown-parent group."""
        chosen = np.arange(len(self)) if positions is None else positions
        direct = sparse.csc_array(_halves(self.sire_groups, self.dam_groups, len(self.groups)))
        fractions = np.empty((len(chosen), len(self.groups)))
        for piece in executor.spans(len(self.groups), _COLUMNS_A_PASS):
            fractions[:, piece] = self.passed_down(direct[:, piece].toarray())[chosen]
        return fractions

    def group_values(self, effects: Floats) -> Floats:
        """Q @ effects, without Q."""
        return self.passed_down(_halves(self.sire_groups, self.dam_groups, len(self.groups)) @ effects)

    def saved(self) -> dict[str, Array]:
        """Plain arrays, none of which needs pickling."""
        texts = ("ids", "source", "groups")
        return {own.name: np.array(getattr(self, own.name), str if own.name in texts else None) for own in fields(self)}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """Raises ValueError if the arrays are not a pedigree, since the kernels do not check their bounds."""
        ids, groups = np.asarray(saved["ids"]).astype(object), tuple(map(str, saved["groups"]))
        arrays = {name: np.asarray(saved[name]) for name in ("sires", "dams", *_BLANKS)}
        if any(own.shape != (len(ids),) for own in (ids, *arrays.values())):
            raise ValueError("the pedigree's arrays differ in length")
        for name in ("sires", "dams", "sire_groups", "dam_groups"):
            limit = len(groups) if name.endswith("groups") else np.arange(len(ids))
            if arrays[name].dtype.kind != "i" or np.any((arrays[name] < UNKNOWN) | (arrays[name] >= limit)):
                raise ValueError(f"the pedigree's {name} are out of range")
        return cls(ids, source=str(saved["source"]), groups=groups, **arrays)


def _halves(sires: Indexes, dams: Indexes, width: int) -> sparse.csr_array:
    """A half in each row's two columns, where they are known. Selfing adds them up."""
    columns = np.column_stack([sires, dams]).ravel().astype(np.int32)
    known = np.flatnonzero(columns >= 0).astype(np.int32)
    return sparse.csr_array((np.full(len(known), 0.5), (known // 2, columns[known])), shape=(len(sires), width))
