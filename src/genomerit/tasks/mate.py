"""`mate`: how much each candidate should contribute under a limit on inbreeding, and whom to mate with whom."""

import math
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.errors import InputError
from genomerit.selection.mating.contributions import SLACK, Optimum, Pool, optimum_contributions
from genomerit.selection.mating.mating_list import whole_matings, within_rules
from genomerit.selection.mating.pairing import PairRules, best_pairs
from genomerit.selection.mating.seating import shares_of, uses_of
from genomerit.tasks.decisions.mating_carriers import Carriers
from genomerit.tasks.decisions.mating_crosses import Crosses
from genomerit.tasks.decisions.mating_parents import Parents
from genomerit.tasks.options.mating import MOST_MATINGS, MateOptions
from genomerit.tasks.outcome import PathLike, Results
from genomerit.tasks.run import running

_COUSINS = 1 / 16
_TIE_BREAK = 1e-4


class MatingPlan(Results):
    """The tables `contributions`, `matings` and `frontier`."""

    def headlines(self) -> list[pd.DataFrame]:
        plans = pd.DataFrame([{"plan": name, **self.summary[name]} for name in ("optimum", "list")])
        return [self.matings.head(10).drop(columns="progeny_variance", errors="ignore"), plans]


@MateOptions.documents
def mate(fit: Results | PathLike, **options: Any) -> MatingPlan:
    """Find the contributions of greatest merit under a limit on the rate of inbreeding, and a list of matings."""
    parsed = MateOptions.parse(options)
    if not parsed.matings or parsed.matings > MOST_MATINGS:
        raise InputError(f"Say how many matings to plan with --matings, from 1 to {MOST_MATINGS:,}.")
    with running("mate", parsed, fit=fit) as summary:
        parents = Parents.gather(fit, parsed)
        least, most = parents.listed.limits(parsed.matings, parsed)
        carriers, crosses = Carriers.at(parsed.carriers, parents), Crosses.of(parents, parsed)
        pool = Pool(parents.merit, parents.coancestry(), parents.listed.male, least, most, parsed.matings)
        source = "the markers" if parents.pedigree is None else "the pedigree"
        _introduce(pool, source)
        with progress.stage("contributions"):
            optimum = optimum_contributions(pool, parsed.max_inbreeding_rate)
        if not optimum.feasible:
            raise _infeasible(pool, optimum, parsed)
        with progress.stage("matings"):
            free = whole_matings(pool, optimum)
            matings, rules, closest = _allowed_list(pool, optimum, free, carriers, crosses, parsed)
            table = _paired(pool, matings, rules, crosses)
        shares = shares_of(pool, matings)
        summary |= {
            "index": parents.weights,
            "coancestry": source,
            "candidates": {"merit": float(pool.merit.mean()), "coancestry": pool.base},
            "optimum": _measures(pool, optimum.shares),
            "list": _measures(pool, shares),
            "within_limit": _meets(pool, matings, optimum),
            "max_progeny_inbreeding": closest,
            "progeny": None if crosses.places is None else crosses.kind,
        }
        if not summary["within_limit"]:
            _explain_excess(pool, summary, _meets(pool, free, optimum), parsed)
        frames = {
            "contributions": _contributions(parents, pool, optimum, matings, carriers),
            "matings": table,
            "frontier": _frontier(pool, optimum),
        }
        return MatingPlan(frames, summary).saved_to(parsed.out)


def _introduce(pool: Pool, source: str) -> None:
    progress.count("candidates", size := len(pool.merit))
    who = f"{size:,} candidates without sexes, as for plants"
    if pool.male is not None:
        who = f"{pool.male.sum():,} males and {(~pool.male).sum():,} females"
    progress.say(f"Choosing among {who}. By {source}, their mean coancestry is {pool.base:z.4f}.")
    if pool.base >= 1 - SLACK:
        raise InputError(
            f"The candidates' mean coancestry is {pool.base:.3g}, so there is no rate of inbreeding to limit. "
            "They are all alike, or far from the fit's allele frequencies: add others, or use --pedigree."
        )
    if not np.ptp(pool.merit):
        progress.warn("All the candidates have the same merit, so only coancestry decides.")


def _rounded_up(rate: float) -> str:
    """So that the number can be given as the limit."""
    return f"{math.ceil(rate * 1e6 - 1e-7) / 1e6:z.6f}"


def _infeasible(pool: Pool, optimum: Optimum, options: MateOptions) -> InputError:
    lowest = _rounded_up(pool.rate(pool.mean_coancestry(optimum.shares)))
    return InputError(
        f"No contributions keep the rate of inbreeding within the limit. The lowest feasible rate is "
        f"{lowest}, and --max-inbreeding-rate is {options.max_inbreeding_rate:g}. "
        "Raise it, add less related candidates, or loosen the limits on their use."
    )


def _meets(pool: Pool, matings: Indexes, optimum: Optimum) -> bool:
    return pool.mean_coancestry(shares_of(pool, matings)) <= optimum.ceiling + 2 * SLACK


def _rules(pool: Pool, carriers: Carriers, closest: float | None, options: MateOptions) -> PairRules:
    def allowed(first: Indexes, second: Indexes) -> Mask:
        itself = first[:, None] == second
        own: Mask = (options.selfing | ~itself) if pool.male is None else pool.male[first, None] != pool.male[second]
        if closest is not None:
            distant = pool.coancestry[np.ix_(first, second)] <= closest + SLACK
            own &= distant | (itself & (options.max_progeny_inbreeding is None))
        return own & ~carriers.barred(first, second)

    return PairRules(pool.male, allowed, min(options.max_pair_matings or pool.matings, pool.matings))


def _allowed_list(
    pool: Pool, optimum: Optimum, free: Indexes, carriers: Carriers, crosses: Crosses, options: MateOptions
) -> tuple[Indexes, PairRules, float | None]:
    """With its rules and the highest inbreeding that they allow. Only the default bar on relatives ever gives way."""
    given = options.max_progeny_inbreeding

    def attempt(closest: float | None) -> tuple[Indexes, PairRules, float | None] | None:
        rules = _rules(pool, carriers, closest, options)
        found = within_rules(pool, optimum, free, rules, crosses.depend_on_pairs)
        return None if found is None else (found, rules, closest)

    usual = pool.ceiling(_COUSINS)
    result = attempt(usual if given is None else given)
    if given is None and not (result and (_meets(pool, result[0], optimum) or not _meets(pool, free, optimum))):
        loose = attempt(None)
        if loose and (not result or _meets(pool, loose[0], optimum)):
            progress.warn(
                f"No list was found within the limits that keeps every mating's inbreeding under {usual:.4f}, "
                "so some mates are close relatives. See expected_inbreeding, or set --max-progeny-inbreeding."
            )
            result = loose
    if result is None:
        raise InputError(
            f"No list of {pool.matings:,} matings was found that keeps to {_pair_flags(options)} within the limits on "
            "each parent's use. Loosen those, lower --matings, or add candidates."
        )
    return result


def _pair_flags(options: MateOptions) -> str:
    given = {
        "--carriers": options.carriers or None,
        "--max-progeny-inbreeding": options.max_progeny_inbreeding,
        "--max-pair-matings": options.max_pair_matings,
    }
    return " and ".join(flag for flag, value in given.items() if value is not None) or "the rules on pairs"


def _explain_excess(pool: Pool, summary: dict[str, Any], met_without_rules: bool, options: MateOptions) -> None:
    if met_without_rules:
        cause = f"No list within the limit was found that keeps to {_pair_flags(options)}. Loosen them"
    else:
        cause = f"Whole matings give genes in steps of 1/{2 * pool.matings:,}, which is too coarse. Raise --matings"
    rate, found, best = options.max_inbreeding_rate, summary["list"], summary["optimum"]
    progress.warn(
        f"The contributions keep to the limit of {rate:g}, but the mating list does not: its rate of inbreeding is "
        f"{_rounded_up(found['inbreeding_rate'])}, the lowest found, and it gains {found['gain']:.3g} against their "
        f"{best['gain']:.3g}. {cause}, or raise the limit."
    )


def _paired(pool: Pool, matings: Indexes, rules: PairRules, crosses: Crosses) -> pd.DataFrame:
    """Pairs of the greatest usefulness or merit where those depend on the pairing, and else the least related."""
    used = np.unique(matings)
    sires, dams = rules.sides(used)
    columns, coancestry = crosses.forecasts(sires, dams), pool.coancestry[np.ix_(sires, dams)]
    worth = columns.get("usefulness", columns["expected_merit"])
    if crosses.depend_on_pairs:
        own_part = worth - (pool.merit[sires, None] + pool.merit[dams]) / 2
        better = best_pairs(matings, _TIE_BREAK * (np.ptp(own_part) or 1) * coancestry - own_part, rules)
        matings = matings if better is None else better
    # Without sexes the plant that is used more comes first, as the one that gives pollen.
    precedence = uses_of(pool, matings) if pool.male is None else pool.male.astype(np.intp)
    matings = np.take_along_axis(matings, np.argsort(-precedence[matings], axis=1, kind="stable"), axis=1)
    pairs, ids = rules.cells(used, matings), crosses.parents.ids
    columns = {"expected_merit": columns["expected_merit"], "expected_inbreeding": coancestry} | columns
    table = pd.DataFrame({"sire": ids[matings[:, 0]], "dam": ids[matings[:, 1]]})
    table = table.assign(**{name: own[pairs] for name, own in columns.items()})
    return table.iloc[np.argsort(-worth[pairs], kind="stable")].reset_index(drop=True)


def _measures(pool: Pool, shares: Floats, coancestry: float | None = None) -> dict[str, float]:
    merit = float(pool.merit @ shares)
    return {
        "inbreeding_rate": pool.rate(pool.mean_coancestry(shares) if coancestry is None else coancestry),
        "merit": merit,
        "gain": merit - float(np.mean([pool.merit[group].mean() for group in pool.groups])),
        "parents": int(np.count_nonzero(shares)),
    }


def _contributions(
    parents: Parents, pool: Pool, optimum: Optimum, matings: Indexes, carriers: Carriers
) -> pd.DataFrame:
    columns = {
        "id": parents.ids,
        "sex": "" if pool.male is None else np.where(pool.male, "M", "F"),
        "contribution": optimum.shares,
        "matings": uses_of(pool, matings),
        "merit": pool.merit,
        "coancestry": pool.kinship(optimum.shares),
    }
    return pd.DataFrame(columns | ({"carries": carriers.listed()} if carriers.labels else {}))


def _frontier(pool: Pool, optimum: Optimum) -> pd.DataFrame:
    table = pd.DataFrame([_measures(pool, optimum.shares), *(_measures(pool, *own) for own in optimum.frontier)])
    return table[~table["inbreeding_rate"].round(9).duplicated()].sort_values("inbreeding_rate", ignore_index=True)
