"""The tables of `parentage`."""

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.packed import Packed
from genomerit.data.pedigree_rows import PedigreeRows
from genomerit.selection.parentage.family import DAM, ROLES, Family
from genomerit.selection.parentage.panel import total_conflicts
from genomerit.selection.parentage.verdicts import CONFIRMED, EXCLUDED, UNTESTED, Findings


def _named(family: Family, individuals: Array) -> Array:
    return np.asarray(np.append(family.ids, "")[individuals])


def _order(family: Family) -> Indexes:
    """Those without a row who are parents, then the pedigree's rows, then the other genotyped."""
    places = np.where(family.places >= 0, family.places, np.where(family.offspring.any(axis=1), -1, np.inf))
    return np.argsort(places, kind="stable")


def parentage(family: Family, findings: Findings, calls: Packed, autosomal: Mask) -> pd.DataFrame:
    """Conflicts are counted at every autosomal marker. The `panel_` columns hold those that the verdict rests on."""
    links = findings.links
    links = links.iloc[np.lexsort((links["role"], np.argsort(_order(family))[links["child"]]))].reset_index(drop=True)
    child, role, parent, proposed = links[["child", "role", "parent", "proposed"]].to_numpy().T
    mate = family.recorded[child, 1 - role]
    cases = [np.column_stack(own) for own in ((child, parent), (child, parent, mate), (child, proposed))]
    typed = [((own >= 0) & (own < family.genotyped)).all(axis=1) for own in cases]
    totals = total_conflicts(calls, autosomal, *(own[chosen] for own, chosen in zip(cases, typed, strict=True)))
    pair, trio, found = (
        pd.DataFrame(own, np.flatnonzero(chosen), dtype="Int64").reindex(links.index)
        for own, chosen in zip(totals, typed, strict=True)
    )
    return pd.DataFrame(
        {
            "id": family.ids[child],
            "role": ROLES[role],
            "recorded": _named(family, parent),
            "conflicts": pair[0],
            "verdict": links["verdict"].astype(str),
            "proposed": _named(family, proposed),
            "reason": links["reason"].astype(str),
            "markers": pair[1],
            "trio_conflicts": trio[0],
            "panel_conflicts": links["conflicts"].astype("Int64"),
            "panel_markers": links["shared"].astype("Int64"),
            "panel_limit": links["limit"].astype("Int64"),
            "proposed_conflicts": found[0],
            "probability": links["probability"],
            "candidates": links["candidates"].fillna("").astype(str),
            "note": links["note"].astype(str),
        }
    )


def tally(table: pd.DataFrame) -> pd.DataFrame:
    """How many sires and dams have each verdict."""
    recorded, verdicts, roles = (np.asarray(table[name]) for name in ("recorded", "verdict", "role"))
    kinds = {"recorded": recorded != ""}
    kinds |= {name: kinds["recorded"] & (verdicts == name) for name in (CONFIRMED, EXCLUDED, UNTESTED)}
    kinds["proposed"] = np.asarray(table["proposed"]) != ""
    dams = (roles == ROLES[DAM]).astype(np.intp)
    return pd.DataFrame({"role": ROLES} | {name: np.bincount(dams[own], minlength=2) for name, own in kinds.items()})


def proposed_pedigree(family: Family, parents: Indexes, rows: PedigreeRows | None) -> pd.DataFrame:
    """Everyone once. An unknown parent whose group was a negative code keeps it."""
    order = _order(family)
    table = pd.DataFrame({"id": family.ids, **dict(zip(ROLES, _named(family, parents.T), strict=True))})
    if (family.sexes != "").any():
        table["sex"] = family.sexes
    if not np.isnan(family.births).all():
        table["birth"] = _dates(family.births)
    if rows and (np.any(rows.sire_groups != "") or np.any(rows.dam_groups != "")):
        groups = [np.append(own, "")[family.places] for own in (rows.sire_groups, rows.dam_groups)]
        if all(own.startswith("-") for own in {*groups[0], *groups[1]} - {""}):
            for role, own in zip(ROLES, groups, strict=True):
                table[role] = np.where(table[role] == "", own, table[role])
        else:
            table["group"] = groups[0]
    return table.iloc[order].reset_index(drop=True)


def _dates(births: Floats) -> Array:
    """The pedigree holds a date as its year, and a part of one with twelve months of 31 days."""

    def spelt(birth: float) -> str:
        month, day = divmod(int(birth % 1 * 12 * 31), 31)
        return f"{int(birth)}-{month + 1:02}-{day + 1:02}" if birth % 1 else str(int(birth))

    codes, distinct = pd.factorize(births)
    return np.asarray(np.array([*map(spelt, distinct), ""], object)[codes])


def swaps(family: Family, findings: Findings) -> pd.DataFrame:
    first, second, relatives = findings.swaps.to_numpy(np.intp).T
    return pd.DataFrame({"id": family.ids[first], "other_id": family.ids[second], "relatives": relatives})


def sample_flags(family: Family, findings: Findings) -> pd.DataFrame:
    """For each genotyped individual, its verdicts as a child or a parent, and whom it may be swapped with."""
    links, size = findings.links[findings.links["shared"].notna()], family.genotyped
    columns: dict[str, Array] = {
        f"{own}_relatives": np.bincount(
            links.loc[links["verdict"] == own, ["child", "parent"]].to_numpy().ravel(), minlength=size
        )
        for own in (CONFIRMED, EXCLUDED)
    }
    partners, pairs = np.full(size, -1), findings.swaps[["first", "second"]].to_numpy(np.intp)
    partners[pairs] = pairs[:, ::-1]
    return pd.DataFrame({"swapped_with": _named(family, partners), **columns})
