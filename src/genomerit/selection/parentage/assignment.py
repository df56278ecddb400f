"""Choosing each individual's parents among those that fit.

Opposing homozygotes cannot tell a parent from an offspring, so the surest parents are settled first. Each one that is
settled then rules out the reverse, and lets a trio test the candidates for the other role.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.pedigree import UNKNOWN
from genomerit.selection.parentage.evidence import Evidence, log_odds
from genomerit.selection.parentage.family import DAM, SEXES, SIRE, Family
from genomerit.selection.parentage.panel import Panel

_TIERS = (0.9999, 0.99, 0.9)
_TO_CONFIRM_ALONE, _TO_OVERRULE = 0.999, 0.999
_LEAST_EVIDENCE = np.log(50)  # against a stranger, without help from the record
_WRONG_RECORDS, _REVERSED_RECORDS, _SELFING = 0.05, 1e-4, 0.01
_PAIRED, _MOST_ROUNDS, _LEAST_GAPS = 8, 60, 20
_KEYS = ["child", "role", "parent"]


@dataclass(eq=False)
class Assignment:
    family: Family
    panel: Panel
    evidence: Evidence
    standing: Indexes
    """(individuals, 2): the recorded parents that pairs do not exclude, or −1."""
    recorded: pd.DataFrame
    """Those of them that can be tested, as judged pairs with a `role`."""
    settled: Indexes = field(init=False)
    """(individuals, 2), like `probabilities`, and `sure_roles`, which is False where sire and dam may change places."""
    probabilities: Floats = field(init=False)
    sure_roles: Mask = field(init=False)
    undecided: pd.DataFrame = field(init=False)
    """The candidates that are left for each open role, the likeliest first."""

    def __post_init__(self) -> None:
        self.settled = np.full(self.standing.shape, UNKNOWN)
        self.probabilities, self.sure_roles = np.full(self.standing.shape, np.nan), np.ones(self.standing.shape, bool)
        chances = self._chances(self._recorded_options())
        self._settle(chances[chances["eligible"] & (chances["probability"] >= _TO_CONFIRM_ALONE)])

    def search(self, matches: pd.DataFrame) -> None:
        """`matches` are judged pairs that fit."""
        found, breeders = self._possible(matches), np.asarray(self.family.offspring.any(axis=1))
        breeders |= np.bincount(matches["parent"], minlength=len(self.family)) > 2  # they cannot all be its parents
        pairs = matches.loc[self.family.fixed[matches["parent"]], ["child", "parent"]].to_numpy().T
        lines = sparse.csr_array((np.ones(pairs.shape[1], np.intp), (pairs[0], pairs[1])), (len(self.family),) * 2)
        for _ in range(_MOST_ROUNDS):
            found = self._still_possible(found)
            plausible = self._found_options(found[~self._sibling_hybrids(found, lines)], breeders)
            chances = self._chances(pd.concat([self._recorded_options(), plausible]))
            best = chances.loc[chances["eligible"], "probability"].max()
            if not best >= _TIERS[-1]:
                break
            tier = next(own for own in _TIERS if best >= own)
            self._settle(chances[chances["eligible"] & (chances["probability"] >= tier)])
        self.undecided = chances[self.settled[chances["child"], chances["role"]] < 0]

    def _settle(self, chosen: pd.DataFrame) -> None:
        chosen = chosen.drop_duplicates(["child", "role"])
        slots = chosen["child"].to_numpy(), chosen["role"].to_numpy()
        self.settled[slots], self.probabilities[slots] = chosen["parent"], chosen["probability"]
        self.sure_roles[slots] = chosen["in_role"] >= _TIERS[-1] * chosen["probability"]

    def _possible(self, matches: pd.DataFrame) -> pd.DataFrame:
        """Each match in each role that sex and age allow. No parent is half as young as the youngest confirmed one."""
        family = self.family
        children, roles = np.nonzero(self.settled >= 0)
        gaps = family.births[children] - family.births[self.settled[children, roles]]
        least = np.quantile(gaps[gaps >= 0], 0.01) / 2 if np.sum(gaps >= 0) >= _LEAST_GAPS else 0
        young = family.longest_gaps(matches["child"].to_numpy(), matches["parent"].to_numpy()) <= least
        matches = matches[~young & ~matches["one_way"]]
        options = pd.concat([matches.assign(role=role) for role in (SIRE, DAM)], ignore_index=True)
        child, role, parent = options[_KEYS].to_numpy().T
        recorded = family.samples[parent] == self._samples(self.standing[child, role])
        return pd.DataFrame(options[(family.sexes[parent] != SEXES[1 - role]) & ~recorded])

    def _still_possible(self, options: pd.DataFrame) -> pd.DataFrame:
        """Less those for a role that is filled, those who are the child's offspring, and those that a trio refutes."""
        samples = self.family.samples
        child, role, parent = options[_KEYS].to_numpy().T
        known = np.where(self.settled >= 0, self.settled, self.standing)
        offspring = (self._samples(known[parent]) == samples[child, None]).any(axis=1)
        options = options[(self.settled[child, role] < 0) & ~offspring]
        child, role, parent = options[_KEYS].to_numpy().T
        mates = self.settled[child, 1 - role]
        fails, support = self.trios(child, parent, mates)
        return pd.DataFrame(options.assign(in_trio=(mates >= 0) & (support > 0))[~fails])

    def _sibling_hybrids(self, options: pd.DataFrame, lines: sparse.csr_array) -> Mask:
        """Two hybrids of one fixed line share a whole haplotype, as a parent and child do.

        `lines` has a 1 where an individual fits such a line. One that is the child's other parent makes a backcross.
        """
        family = self.family
        child, role, parent = options[_KEYS].to_numpy().T
        if not lines.nnz:
            return np.zeros(len(options), np.bool_)
        mates, grandparents = self.settled[child, 1 - role], self.settled[parent]
        common = lines[child].multiply(lines[parent]).sum(axis=1)
        backcross = (mates >= 0) & (grandparents == mates[:, None]).any(axis=1) & family.fixed[mates]
        half_known = (grandparents < 0).any(axis=1) & ((grandparents >= 0) & family.fixed[grandparents]).any(axis=1)
        return np.asarray(
            ((common > backcross) | (half_known & ~family.offspring[parent].any(axis=1))) & ~family.fixed[parent]
        )

    def _samples(self, individuals: Indexes) -> Indexes:
        return np.where(individuals >= 0, self.family.samples[individuals], UNKNOWN)

    def trios(self, children: Array, first: Array, second: Array) -> tuple[Mask, Floats]:
        """Whether each fails, and its support. Neither, where a parent is −1."""
        whole = (first >= 0) & (second >= 0)
        fails, support = np.zeros(len(whole), np.bool_), np.zeros(len(whole))
        judged = self.evidence.judged_trios(self.panel.trios(children[whole], first[whole], second[whole]))
        fails[whole], support[whole] = judged["fails"], judged["support"]
        return fails, support

    def _sibs(self, child: Array, parent: Array) -> Mask:
        """Whether the records give the two a parent in common."""
        own, other = self.family.recorded[child], self.family.recorded[parent]
        return np.asarray(((own == other) & (own >= 0)).any(axis=1))

    def _recorded_options(self) -> pd.DataFrame:
        options = self.recorded[self.settled[self.recorded["child"], self.recorded["role"]] < 0]
        child, _, parent = options[_KEYS].to_numpy().T
        reverse = (self.family.longest_gaps(child, parent) <= 0) | (self.standing[parent] == child[:, None]).any(axis=1)
        wrong, sibs = _WRONG_RECORDS, self._sibs(child, parent)
        full_sibs = np.where(sibs | options["clustered"], wrong, wrong / 100)
        odds = log_odds(options, wrong, wrong / 10, full_sibs, np.where(reverse, 1, _REVERSED_RECORDS))
        return options[[*_KEYS, "stranger"]].assign(
            odds=np.where(options["clustered"], np.minimum(odds, 0), odds), mimics=0.0
        )

    def _found_options(self, options: pd.DataFrame, breeders: Mask) -> pd.DataFrame:
        family = self.family
        child, role, parent = options[_KEYS].to_numpy().T
        unknown = family.recorded[child, role] < 0
        untested = self.standing[child, role] >= family.genotyped
        excluded = ~unknown & (self.standing[child, role] < 0)
        # Powers of ten in favour of this direction. Wrong parents are rare, and few individuals become parents.
        earlier = (family.generations[parent] < family.generations[child]) & (family.places[parent] >= 0)
        points = 1.5 * excluded + unknown + 2 * breeders[parent] + earlier
        options = options.assign(points=points + 4 * options["in_trio"])
        best = options.groupby(["child", "parent"])["points"].max()
        reverse = best.reindex(pd.MultiIndex.from_arrays([parent, child])).to_numpy(np.float64)
        offspring = np.nan_to_num(10 ** (reverse - options["points"].to_numpy()))

        in_role = family.offspring[parent, role] > 0
        strangers = np.where(in_role, np.sum(family.offspring[: family.genotyped] > 0, axis=0)[role], family.genotyped)
        orphan = (family.recorded[child] < 0).all(axis=1)
        half_sibs = np.minimum(strangers, np.where(in_role, 5, 50))
        full_sibs = np.select([self._sibs(child, parent), orphan], [10, 1], 0.02) * np.where(in_role, 0.2, 1)
        # A wrong record has a true parent behind it, but a founder's parents are seldom genotyped.
        founder = orphan & (family.places[child] >= 0) & ~(family.births[child] > family.births[parent])
        rarity = np.select([excluded, untested, founder], [1 / 3, 1 / _WRONG_RECORDS, 50], 1)
        odds = log_odds(options, rarity * strangers, rarity * half_sibs, rarity * full_sibs, offspring)
        # No number of markers rules out a mimic, so a few chromosomes cannot prove what the records speak against.
        older = earlier | (family.births[child] > family.births[parent])
        contemporary = ~orphan & ~older & (family.places[parent] >= 0)
        grandparent = untested & (family.recorded[self.standing[child, role]] == parent[:, None]).any(axis=1)
        suspects = np.select([contemporary, grandparent | ((rarity > 1) & ~in_role)], [200, 5], 0)
        mimics = self.evidence.mimicry * rarity * suspects
        # A mother tree may have shed the pollen too, so a trio overrules a sex that only the roles suggest.
        allowed = (family.likely_sexes[parent] != SEXES[1 - role]) | options["in_trio"].to_numpy()
        options = options[[*_KEYS, "stranger"]].assign(odds=odds, mimics=mimics, sample=family.samples[parent])[allowed]
        # Of duplicates, the one that the pedigree knows best.
        order = np.lexsort((family.places[parent[allowed]] < 0, -family.offspring[parent[allowed]].sum(axis=1)))
        return pd.DataFrame(options.iloc[order].drop_duplicates(["child", "role", "sample"]).drop(columns="sample"))

    def _matings(self, options: pd.DataFrame) -> pd.DataFrame:
        """Each child's possible pairs of parents, with −1 for someone else, and the probability of each."""
        children, sides = options["child"].unique(), []
        options = options.sort_values("odds", ascending=False, kind="stable")
        beside_settled = self.settled[options["child"], 1 - options["role"]] >= 0
        options = options[beside_settled | (options.groupby(["child", "role"]).cumcount() < _PAIRED)]
        for role in (SIRE, DAM):
            fixed = pd.DataFrame({"child": children, "parent": self.settled[children, role], "odds": 0, "stranger": 0})
            sides.append(pd.concat([fixed, options[options["role"] == role].drop(columns=["role", "mimics"])]))
        matings = sides[SIRE].merge(sides[DAM], on="child", suffixes=("_0", "_1"))
        child, sire, dam = matings[["child", "parent_0", "parent_1"]].to_numpy(np.intp).T
        fails, support = self.trios(child, sire, dam)
        odds = matings[["odds_0", "odds_1"]].to_numpy(np.float64)
        # A selfed parent's pair counts once, and the lack of any other parent's alleles speaks for the rest.
        selfed = (sire >= 0) & (self._samples(sire) == self._samples(dam))
        as_recorded = (self.standing[child] == sire[:, None]).all(axis=1)
        once = np.where((self.settled[child] >= 0).any(axis=1), 0, odds.max(axis=1))
        once += np.where(as_recorded, -np.log(_WRONG_RECORDS), np.log(_SELFING))
        matings["odds"] = np.where(fails, -np.inf, np.where(selfed, once, odds.sum(axis=1)) + support)
        weights = np.exp(matings["odds"] - matings.groupby("child")["odds"].transform("max"))
        return matings.assign(probability=weights / weights.groupby(child).transform("sum"), support=support)

    def _chances(self, options: pd.DataFrame) -> pd.DataFrame:
        """Each option's `probability` of being a parent, that of being one `in_role`, and whether it is `eligible`."""
        matings, sides = self._matings(options), []
        for role in (SIRE, DAM):
            own = matings.assign(role=role, parent=matings[f"parent_{role}"])
            own["evidence"] = own["support"] - own[f"stranger_{role}"]
            sides.append(own[(own["parent"] >= 0) & (self.settled[own["child"], role] < 0)])
        both = pd.concat(sides).sort_values("probability", ascending=False, kind="stable")
        table = both.groupby(_KEYS, as_index=False).agg(in_role=("probability", "sum"), evidence=("evidence", "first"))
        either = both[~both.index.duplicated() | (both["parent_0"] != both["parent_1"])]
        totals = either.groupby(["child", "parent"])["probability"].sum().clip(upper=1)
        table = table.join(totals, on=["child", "parent"]).merge(options[[*_KEYS, "mimics"]], on=_KEYS)
        table[["probability", "in_role"]] = table[["probability", "in_role"]].div(1 + table["mimics"], axis=0)
        table = table.sort_values("in_role", ascending=False, kind="stable")
        child, role, parent = table[_KEYS].to_numpy(np.intp).T
        # Where nothing tells the roles apart, one is settled, and the next round's trio finds the other parent.
        first = ~table.duplicated(["child", "parent"]) & ((table["in_role"] > 0.6) | ~table.duplicated("child"))
        rival = self.standing[child, role]
        overrules = (rival >= 0) & (rival < self.family.genotyped) & (rival != parent)
        eligible = first & (table["evidence"] >= _LEAST_EVIDENCE) & ~(overrules & (table["in_role"] < _TO_OVERRULE))
        return table.assign(eligible=eligible)
