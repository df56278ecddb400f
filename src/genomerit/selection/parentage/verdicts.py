"""The verdict on each recorded parent, and the pedigree that follows from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Indexes, Mask
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import UNKNOWN
from genomerit.selection.parentage import inbred_lines
from genomerit.selection.parentage.assignment import Assignment
from genomerit.selection.parentage.evidence import Evidence, poorly_typed
from genomerit.selection.parentage.family import SEXES, Family
from genomerit.selection.parentage.loops import weakest_links
from genomerit.selection.parentage.panel import Panel, sound_markers
from genomerit.selection.parentage.search import find_matches
from genomerit.selection.parentage.swaps import find_swaps

CONFIRMED, EXCLUDED, UNTESTED = "confirmed", "excluded", "untested"
VERDICTS = {
    "": CONFIRMED,
    "line from this cross": CONFIRMED,
    "opposing homozygotes": EXCLUDED,
    "trio conflicts": EXCLUDED,
    "another fits better": EXCLUDED,
    "its own parent": EXCLUDED,
    "not recorded": UNTESTED,
    "not genotyped": UNTESTED,
    "parent not genotyped": UNTESTED,
    "inconclusive": UNTESTED,
    "same genotypes": UNTESTED,
    "poor sample": UNTESTED,
    "one of the two is wrong": UNTESTED,
    "inbred line": UNTESTED,
    "may be the offspring": UNTESTED,
}
"""By the reason."""
_KEYS = ["child", "role", "parent"]
_OPEN = "inconclusive"
_SHOWN = 3
_REASONS = pd.CategoricalDtype(list(VERDICTS))  # a pedigree may have millions of links, and text is slow to compare


@dataclass(frozen=True, eq=False)
class Findings:
    links: pd.DataFrame
    """A row for each recorded parent, and for each unknown one that has candidates."""
    parents: Indexes
    """(individuals, 2): the proposed pedigree."""
    swaps: pd.DataFrame
    evidence: Evidence
    markers: int

    @classmethod
    def of(cls, genotypes: Genotypes, autosomal: Mask, family: Family, error: float | None) -> Self:
        links = family.links.copy()
        child, _, parent = links[_KEYS].to_numpy().T
        typed = np.maximum(child, parent) < family.genotyped
        plain = typed & (family.samples[child] != family.samples[parent]) & ~family.inbred[child]
        panel = Panel.of(genotypes, sound_markers(genotypes, autosomal, np.column_stack([child, parent])[plain]))
        pairs = panel.pairs(child[typed], parent[typed]).set_axis(links.index[typed])
        both = family.slots(links[plain])
        whole = np.flatnonzero((both >= 0).all(axis=1))
        evidence = Evidence.learnt(pairs[plain[typed]], panel.trios(whole, *both[whole].T), error, panel.chromosomes)
        pairs = evidence.judged_pairs(pairs).assign(role=links["role"][typed])
        links = links.join(pairs[["conflicts", "shared", "limit"]]).assign(reason=_by_pairs(family, pairs))
        crossed = _judge_lines(links, family, panel, evidence)

        standing = _standing(links)
        testable = pairs.loc[standing.index[standing["reason"] == _OPEN]]
        assignment = Assignment(family, panel, evidence, family.slots(standing), testable)
        assignment.settled[crossed >= 0] = crossed[crossed >= 0]
        matches = find_matches(panel, evidence, family.samples)
        assignment.search(matches)
        _judge_together(links, assignment)
        links, parents = _proposal(links, assignment)

        tested, failed = (
            links.loc[links["verdict"].isin(own) & links["shared"].notna(), ["child", "parent"]].to_numpy()
            for own in ([CONFIRMED, EXCLUDED], [EXCLUDED])
        )
        swaps = find_swaps(family.genotyped, tested, failed, matches[["child", "parent"]].to_numpy())
        return cls(links, parents, swaps, evidence, panel.calls.columns)


def _first_of(cases: dict[str, Mask], others: Any) -> pd.Categorical:
    """The first reason that holds for each link, or else the one in `others`."""
    numbers, rest = _REASONS.categories.get_indexer(pd.Index(cases)), pd.Categorical(others, dtype=_REASONS).codes
    return pd.Categorical.from_codes(np.select(list(cases.values()), list(numbers), rest), dtype=_REASONS)


def _verdicts(links: pd.DataFrame) -> "pd.Categorical[str]":
    return pd.Categorical(list(VERDICTS.values())).take(links["reason"].cat.codes.to_numpy())


def _standing(links: pd.DataFrame) -> pd.DataFrame:
    """For each child and role, the first link that is still open, or else the first that is not excluded."""
    kept = links[_verdicts(links) != EXCLUDED]
    return kept.iloc[np.argsort((kept["reason"] != _OPEN).to_numpy(), kind="stable")].drop_duplicates(["child", "role"])


def _by_pairs(family: Family, pairs: pd.DataFrame) -> pd.Categorical:
    """What each link's own two individuals show."""
    child, _, parent = family.links[_KEYS].to_numpy().T
    poor, opposed = np.zeros((2, len(child)), np.bool_)
    poor[pairs.index], opposed[pairs.index] = poorly_typed(pairs), pairs["conflicts"] > pairs["limit"]
    cases = {
        "its own parent": child == parent,
        "not genotyped": child >= family.genotyped,
        "parent not genotyped": parent >= family.genotyped,
        "same genotypes": family.samples[child] == family.samples[parent],
        "poor sample": poor,
        "opposing homozygotes": opposed,
    }
    return _first_of(cases, [_OPEN])


def _judge_lines(links: pd.DataFrame, family: Family, panel: Panel, evidence: Evidence) -> Indexes:
    """Correct the reasons of inbred individuals that fit no recorded parent. Returns the parents that this settles."""
    child, role, parent = links[_KEYS].to_numpy().T
    recorded, reasons = family.recorded, links["reason"]
    selfed = recorded[child, 1 - role] == parent
    is_line = family.inbred[child] & ~np.isin(child, child[reasons == _OPEN])
    links.loc[is_line & selfed & (reasons == "same genotypes"), "reason"] = "line from this cross"
    doubted = is_line & ~selfed & reasons.isin(["opposing homozygotes", "poor sample", "same genotypes"]).to_numpy()
    links.loc[doubted & (reasons != "same genotypes"), "reason"] = "inbred line"

    lines = np.unique(child[doubted])
    lines = lines[((recorded[lines] >= 0) & (recorded[lines] < family.genotyped)).all(axis=1)]
    lines = lines[(recorded[lines] != lines[:, None]).all(axis=1)]
    fits, proven = inbred_lines.from_cross(panel, evidence, lines, *recorded[lines].T)
    settled = family.slots(links[links["reason"] == "line from this cross"])
    settled[lines[proven]] = recorded[lines[proven]]
    for line in lines[~fits]:
        if found := inbred_lines.other_cross(family, panel, evidence, line, recorded[line]):
            settled[line] = recorded[line]
            settled[line, found[0]] = found[1]
    links.loc[np.isin(child, lines[~fits]), "reason"] = "one of the two is wrong"
    links.loc[settled[child, role] == parent, "reason"] = "line from this cross"
    return settled


def _judge_together(links: pd.DataFrame, assignment: Assignment) -> None:
    """Correct the reasons that trios and the search decide."""
    family, settled = assignment.family, assignment.settled
    child, role, parent = links[_KEYS].to_numpy().T
    winner, mate = settled[child, role], settled[child, 1 - role]
    open_ = (links["reason"] == _OPEN).to_numpy()
    rival = family.slots(links[open_])[child, 1 - role]
    fails = assignment.trios(child, np.where(open_, parent, UNKNOWN), np.where(mate >= 0, mate, rival))[0]
    replaced = (winner >= 0) & (family.samples[winner] != family.samples[parent]) & links["shared"].notna().to_numpy()
    reverse = (family.longest_gaps(child, parent) <= 0) | (assignment.standing[parent] == child[:, None]).any(axis=1)
    cases = {
        "": open_ & (winner == parent),
        "trio conflicts": fails & (mate >= 0),
        "another fits better": replaced & (_verdicts(links) == UNTESTED),
        "one of the two is wrong": fails,
        "may be the offspring": open_ & reverse,
    }
    links["reason"] = _first_of(cases, links["reason"])
    links["verdict"] = _verdicts(links)


def _without_loops(kept: Indexes, assignment: Assignment) -> tuple[Indexes, Mask, Mask]:
    """Everyone's parents, which of them the search found, and which must go since they close a loop."""
    family, settled = assignment.family, assignment.settled.copy()
    everyone = np.broadcast_to(np.arange(len(family))[:, None], kept.shape)
    while True:
        parents, found = np.where(settled >= 0, settled, kept), (settled >= 0) & (settled != assignment.standing)
        # The weakest is a guessed parent, then an untested one, a found one and a confirmed one. A later birth
        # outweighs them all, and a later row breaks ties.
        strengths = np.select([found, settled >= 0], [np.where(assignment.probabilities < 0.99, 1, 3), 4], 2)
        later_row = (family.places[parents] - family.places[everyone]) / (2 * family.places.max() + 4)
        removed = weakest_links(parents, strengths - 4 * (family.longest_gaps(everyone, parents) <= 0) - later_row)
        if not (removed & found).any():
            return parents, found, removed
        settled[removed & found] = UNKNOWN


def _proposal(links: pd.DataFrame, assignment: Assignment) -> tuple[pd.DataFrame, Indexes]:
    """The links with what is `proposed` and a `note`, and everyone's parents once loops are broken."""
    family, undecided = assignment.family, assignment.undecided
    parents, found, removed = _without_loops(family.slots(_standing(links)), assignment)

    unrecorded = family.recorded[undecided["child"], undecided["role"]] < 0
    undecided = undecided[undecided["in_role"] >= np.where(unrecorded, 0.2, 0.05)]
    undecided = undecided[undecided["parent"] != assignment.standing[undecided["child"], undecided["role"]]]
    rivals = undecided.groupby(["child", "role"]).head(_SHOWN).assign(name=lambda own: family.ids[own["parent"]])
    listed = rivals.groupby(["child", "role"])["name"].agg("; ".join).rename("candidates")
    wanted = found.copy()
    wanted[undecided["child"], undecided["role"]] = True
    child, role = np.nonzero(wanted & (family.recorded < 0))
    unknown = pd.DataFrame({"child": child, "role": role, "parent": UNKNOWN, "reason": "not recorded"})
    links = pd.concat([links, unknown.astype({"reason": _REASONS})], ignore_index=True)
    links = links.assign(verdict=_verdicts(links)).join(listed, on=["child", "role"])

    child, role, parent = links[_KEYS].to_numpy().T
    proposing, chosen = found[child, role], parents[child, role]
    subject = np.where(proposing, chosen, np.where(links["verdict"] == EXCLUDED, UNKNOWN, parent))
    copies = np.bincount(family.samples, minlength=len(family))[family.samples] > 1
    notes = {
        "removed to break a loop": removed[child, role] & (chosen == parent),
        "another row's parent was kept": ~proposing & (chosen != parent),
        "born after its offspring": family.longest_gaps(child, subject) <= 0,
        "recorded as the other sex": family.sexes[subject] == SEXES[1 - role],
        "sire or dam is not known": proposing & ~assignment.sure_roles[child, role],
        "has a duplicate": proposing & copies[subject],
    }
    links["note"] = pd.Categorical.from_codes(
        np.select([own & (subject >= 0) for own in notes.values()], range(len(notes)), len(notes)),
        pd.Index([*notes, ""]),
    )
    links["proposed"] = np.where(proposing, chosen, UNKNOWN)
    links["probability"] = np.where(proposing, assignment.probabilities[child, role], np.nan)
    return links, np.where(removed, UNKNOWN, parents)
