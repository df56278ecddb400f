"""Contributions and mating lists against exhaustive searches and a general cone solver."""

from dataclasses import replace
from itertools import combinations, combinations_with_replacement, product

import clarabel
import numpy as np
import pytest
from scipy import optimize, sparse

from genomerit.selection.mating.contributions import Pool, optimum_contributions
from genomerit.selection.mating.mating_list import whole_matings, within_rules
from genomerit.selection.mating.pairing import PairRules, best_pairs
from genomerit.selection.mating.seating import shares_of, uses_of


def random_pool(seed, size, matings, sexes=True, markers=40, limited=False):
    rng = np.random.default_rng(seed)
    families = rng.normal(size=(3, markers))[rng.integers(0, 3, size)]
    features = 0.5 * families + rng.normal(size=(size, markers))
    male = rng.permutation(size) < max(size // 3, 2) if sexes else None
    least, most = np.zeros(size, int), np.full(size, matings)
    if limited:
        most = rng.integers(-(-3 * matings // size), matings + 1, size)
        least[rng.integers(size)] = 1
    return Pool(
        features @ rng.normal(size=markers), features @ features.T / (2.5 * markers), male, least, most, matings
    )


def rate_of(pool, shares):
    return (shares @ pool.coancestry @ shares - pool.coancestry.mean()) / (1 - pool.coancestry.mean())


def rules_of(male, allowed, repeats):
    return PairRules(male, lambda first, second: allowed[np.ix_(first, second)], repeats)


def allowed_by(pool, rules):
    return rules.allowed(*[np.arange(len(pool.merit))] * 2)


def assert_within_limits(pool, shares):
    places = 2 * pool.matings * shares
    assert np.all((places >= pool.least - 1e-9) & (places <= pool.most + 1e-9))
    assert [shares[group].sum() for group in pool.groups] == pytest.approx([1 / len(pool.groups)] * len(pool.groups))


def by_faces(pool, ceiling):
    """The greatest merit: hold each candidate at a limit or leave it free, and solve Lagrange's equations."""
    size, K, best = len(pool.merit), pool.coancestry, -np.inf
    low, high = pool.least / (2 * pool.matings), pool.most / (2 * pool.matings)
    sums = np.array([np.isin(np.arange(size), group) for group in pool.groups], float)
    for states in map(np.array, product((0, 1, 2), repeat=size)):
        free, held = states == 2, np.where(states == 1, high, low) * (states != 2)
        system = np.block([[K[np.ix_(free, free)], sums[:, free].T], [sums[:, free], np.zeros((len(sums),) * 2)]])
        right = [np.append(-K[free] @ held, 1 / len(sums) - sums @ held), np.append(pool.merit[free], 0 * sums[:, 0])]
        start, direction = held.copy(), np.zeros(size)
        start[free], direction[free] = np.linalg.lstsq(system, np.transpose(right))[0][: free.sum()].T
        room, curvature = ceiling - start @ K @ start, direction @ K @ direction
        c = start + direction * np.sqrt(max(room, 0) / curvature) if curvature > 1e-14 else start
        if room > -1e-12 and np.allclose(sums @ c, 1 / len(sums)) and np.all((c > low - 1e-10) & (c < high + 1e-10)):
            best = max(best, pool.merit @ c)
    return best


def by_cone(pool, ceiling=None):
    """The best shares under a ceiling, or without one those of least coancestry."""
    size, (sizes, axes) = len(pool.merit), np.linalg.eigh(pool.coancestry)
    rows = [np.array([np.isin(np.arange(size), group) for group in pool.groups], float), np.eye(size), -np.eye(size)]
    right = [np.full(len(rows[0]), 1 / len(rows[0])), pool.most / pool.matings / 2, -pool.least / pool.matings / 2]
    cones = [clarabel.ZeroConeT(len(rows[0])), clarabel.NonnegativeConeT(2 * size)]
    square, linear = np.triu(pool.coancestry), np.zeros(size)
    if ceiling is not None:
        rows += [np.zeros((1, size)), (axes * sizes.clip(0) ** 0.5).T]
        right += [[ceiling**0.5], np.zeros(size)]
        square, linear, cones = 0 * square, -pool.merit, [*cones, clarabel.SecondOrderConeT(size + 1)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    problem = sparse.csc_matrix(square), linear, sparse.csc_matrix(np.vstack(rows)), np.concatenate(right)
    return np.array(clarabel.DefaultSolver(*problem, cones, settings).solve().x)


@pytest.mark.parametrize(("seed", "sexes", "limited"), list(product((0, 1), (True, False), (True, False))))
def test_contributions_are_those_of_brute_force(seed, sexes, limited):
    pool, rate = random_pool(seed, 6, 8, sexes, limited=limited), 0.03 + 0.05 * seed
    found = optimum_contributions(pool, rate)
    assert found.feasible
    assert_within_limits(pool, found.shares)
    assert rate_of(pool, found.shares) <= rate + 1e-12
    assert pool.merit @ found.shares == pytest.approx(by_faces(pool, pool.ceiling(rate)), abs=1e-6)


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.05, 0.9])
@pytest.mark.parametrize("case", ["plain", "limited", "plants", "few markers", "clones", "tied"])
def test_contributions_are_those_of_a_cone_solver(case, rate):
    pool = random_pool(3, 60, 30, case != "plants", 8 if case == "few markers" else 200, case == "limited")
    if case == "clones":
        copied = np.arange(60) // 2
        pool = Pool(pool.merit[copied], pool.coancestry[np.ix_(copied, copied)], pool.male, pool.least, pool.most, 30)
    if case == "tied":
        pool.merit[:] = pool.merit > 0
    found, lowest = optimum_contributions(pool, rate), rate_of(pool, by_cone(pool))
    assert found.feasible == (lowest <= rate)
    assert_within_limits(pool, found.shares)
    if found.feasible:
        assert rate_of(pool, found.shares) <= rate + 1e-12
        best = pool.merit @ by_cone(pool, pool.ceiling(rate))
        assert pool.merit @ found.shares == pytest.approx(best, abs=1e-5 * pool.merit.std())
    else:
        assert rate_of(pool, found.shares) == pytest.approx(lowest, abs=1e-7)


@pytest.mark.parametrize("limited", [False, True])
def test_the_lowest_rate_is_the_edge_of_the_feasible(limited):
    pool = random_pool(5, 40, 20, limited=limited)
    lowest = rate_of(pool, optimum_contributions(pool, -1).shares)
    assert lowest == pytest.approx(rate_of(pool, by_cone(pool)), abs=1e-7)
    assert optimum_contributions(pool, lowest + 1e-7).feasible
    assert not optimum_contributions(pool, lowest - 1e-7).feasible


def random_rules(pool, seed, barred, repeats):
    size = len(pool.merit)
    allowed = np.triu(np.random.default_rng(seed).random((size, size)) >= barred, 1)
    sexes = True if pool.male is None else pool.male != pool.male[:, None]
    return rules_of(pool.male, (allowed | allowed.T) & sexes, repeats)


def every_list(pool, rules):
    for pairs in combinations_with_replacement(map(tuple, np.argwhere(np.triu(allowed_by(pool, rules)))), pool.matings):
        uses = uses_of(pool, np.array(pairs))
        if max(map(pairs.count, pairs)) <= rules.repeats and np.all((uses >= pool.least) & (uses <= pool.most)):
            yield np.array(pairs)


def assert_within_rules(pool, matings, rules):
    assert matings.shape == (pool.matings, 2)
    assert_within_limits(pool, shares_of(pool, matings))
    assert allowed_by(pool, rules)[tuple(matings.T)].all()
    assert np.unique(np.sort(matings), axis=0, return_counts=True)[1].max() <= rules.repeats


def planned(pool, rate, rules):
    optimum = optimum_contributions(pool, rate)
    return within_rules(pool, optimum, whole_matings(pool, optimum), rules)


@pytest.mark.parametrize("seed", range(12))
def test_small_lists_are_the_best_of_all(seed):
    """Or, where no list is under the ceiling, the best of the lowest."""
    pool, rate = random_pool(seed, 7, 3, sexes=seed % 2, limited=seed % 3 == 0), 0.06
    rules = random_rules(pool, seed, 0.5 * (seed // 2 % 2), 1 + seed // 4)
    lists, found = [shares_of(pool, own) for own in every_list(pool, rules)], planned(pool, rate, rules)
    assert_within_rules(pool, found, rules)
    ceiling = max(rate, min(rate_of(pool, own) for own in lists)) + 1e-10
    assert rate_of(pool, shares_of(pool, found)) <= ceiling
    best = max(pool.merit @ own for own in lists if rate_of(pool, own) <= ceiling)
    assert pool.merit @ shares_of(pool, found) == pytest.approx(best)


@pytest.mark.parametrize("seed", [2, 49, 52, 82])
def test_a_short_list_does_not_end_at_the_first_that_no_move_betters(seed):
    """That one is 0.05 to 0.11 standard deviations short of the best."""
    pool = random_pool(seed, 24, 3, sexes=False)
    rules = random_rules(pool, seed, 0.75, 1)
    lists = np.reshape(list(combinations(np.argwhere(np.triu(allowed_by(pool, rules))).tolist(), 3)), (-1, 6))
    under = pool.coancestry[lists[:, :, None], lists[:, None]].mean(axis=(1, 2)) <= pool.ceiling(0.04)
    assert pool.merit[planned(pool, 0.04, rules)].mean() == pytest.approx(pool.merit[lists[under]].mean(axis=1).max())


def test_a_long_list_that_is_paired_later_gains_as_much(monkeypatch):
    monkeypatch.setattr("genomerit.selection.mating.mating_list._LONG_LIST", 1000)
    pool = random_pool(4, 100, 1000, sexes=False, markers=300)
    rules, optimum = random_rules(pool, 0, 0.1, 1), optimum_contributions(pool, 0.005)
    found = within_rules(pool, optimum, whole_matings(pool, optimum), rules, paired_later=True)
    assert_within_rules(pool, found, rules)
    assert rate_of(pool, shares_of(pool, found)) <= 0.005 + 1e-11
    assert pool.merit[found].mean() > pool.merit[planned(pool, 0.005, rules)].mean() - 1e-3 * pool.merit.std()


def test_a_list_is_found_just_where_the_rules_leave_one():
    outcomes = set()
    for seed in range(24):
        pool = random_pool(seed, 7, 3, sexes=seed % 2, limited=seed % 3 == 0)
        rules = random_rules(pool, seed, (0.6, 0.85)[seed // 2 % 2], 1 + seed // 12)
        found, exists = planned(pool, 0.06, rules), next(every_list(pool, rules), None) is not None
        outcomes.add(exists)
        assert (found is not None) == exists
        if exists:
            assert_within_rules(pool, found, rules)
    assert outcomes == {True, False}


@pytest.mark.parametrize("sexes", [True, False])
def test_a_large_list_keeps_every_limit(sexes):
    pool = random_pool(1, 200, 60, sexes, 300, limited=True)
    rules = random_rules(pool, 2, 0.5, 1)
    found = planned(pool, 0.01, rules)
    assert_within_rules(pool, found, rules)
    assert rate_of(pool, shares_of(pool, found)) <= 0.01 + 1e-11


@pytest.mark.parametrize("sexes", [True, False])
def test_keeping_carriers_apart_loses_little_more_than_it_must(sexes):
    """Carriers can give half of the genes at most, so any price on them gives a bound on merit."""
    pool = random_pool(1, 150, 100, sexes, 300)
    carrier = (np.arange(150) % 2 == 0) | (pool.merit > np.quantile(pool.merit, 0.9))
    rules = rules_of(pool.male, allowed_by(pool, random_rules(pool, 0, 0, 100)) & ~np.outer(carrier, carrier), 100)

    def bound(price):
        priced = replace(pool, merit=pool.merit - price * carrier)
        return priced.merit @ optimum_contributions(priced, 0.01).shares + price / 2

    found, least = planned(pool, 0.01, rules), min(map(bound, np.linspace(0, 2, 9) * pool.merit.std()))
    assert_within_rules(pool, found, rules)
    assert 0.99 * least < pool.merit @ shares_of(pool, found) <= least < 0.95 * bound(0)


@pytest.mark.parametrize("sexes", [True, False])
def test_without_a_ceiling_different_crosses_are_the_best_pairs(sexes):
    pool = random_pool(2, 60, 40, sexes)
    rules = random_rules(pool, 0, 0.2, 1)
    sums = np.sort((pool.merit + pool.merit[:, None])[np.triu(allowed_by(pool, rules))])
    assert pool.merit[planned(pool, 1, rules)].sum() == pytest.approx(sums[-40:].sum())


def test_a_search_among_the_likeliest_moves_alone_gains_as_much(monkeypatch):
    pool = random_pool(6, 300, 80, markers=300, limited=True)
    optimum = optimum_contributions(pool, 0.005)
    whole = shares_of(pool, whole_matings(pool, optimum))
    monkeypatch.setattr("genomerit.selection.mating.whole_numbers._MOST_GIVERS", 30)
    monkeypatch.setattr("genomerit.selection.mating.whole_numbers._MOST_MOVES", 900)
    thinned = shares_of(pool, whole_matings(pool, optimum))
    assert rate_of(pool, thinned) <= 0.005 + 1e-11
    assert pool.merit @ thinned == pytest.approx(pool.merit @ whole, rel=2e-3)


def test_pairs_are_those_of_the_assignment_problem():
    """Enough of them that only some become variables."""
    rng, male = np.random.default_rng(0), np.arange(150) < 50
    sires, dams = np.resize(np.arange(50), 130), np.resize(np.arange(50, 150), 130)
    costs = rng.random((150, 150))
    costs += costs.T
    found = best_pairs(np.column_stack([sires, dams]), costs[:50, 50:], rules_of(male, male != male[:, None], 130))
    by_places = costs[np.ix_(sires, dams)]
    assert costs[tuple(found.T)].sum() == pytest.approx(by_places[optimize.linear_sum_assignment(by_places)].sum())


@pytest.mark.parametrize("sexes", [True, False])
def test_many_different_crosses_cost_what_a_program_of_all_pairs_finds(sexes):
    """Each parent has many mates, so most pairs are held empty or full. Without sexes the program is only a bound."""
    rng, male = np.random.default_rng(0), np.arange(180) < 90 if sexes else None
    allowed = male != male[:, None] if sexes else ~np.eye(180, dtype=bool)
    pairs, costs, demand = np.argwhere(np.triu(allowed)), rng.random((180, 180)), rng.random(180)
    costs += costs.T
    start, rules = pairs[rng.random(len(pairs)) < demand[pairs].prod(axis=1)], rules_of(male, allowed, 1)
    found = best_pairs(start, costs[np.ix_(*rules.sides(np.unique(start)))], rules)
    uses = np.bincount(start.ravel(), minlength=180)
    assert list(np.bincount(found.ravel(), minlength=180)) == list(uses)
    assert len(np.unique(np.sort(found), axis=0)) == len(start)
    ends = sparse.coo_array((np.ones(pairs.size), (pairs.ravel(), np.arange(len(pairs)).repeat(2))))
    least = optimize.linprog(costs[tuple(pairs.T)], A_eq=ends, b_eq=uses, bounds=(0, 1)).fun
    assert costs[tuple(found.T)].sum() == pytest.approx(least, rel=1e-9 if sexes else 1e-4)


def test_different_crosses_under_a_ceiling_lose_little_more_than_they_must():
    """The best parents would need more mates than there are. Fractions of crosses give a bound on merit."""
    pool = random_pool(4, 60, 300, sexes=False, markers=300)
    rules = random_rules(pool, 0, 0, 1)
    pairs, found = np.argwhere(np.triu(allowed_by(pool, rules))), planned(pool, 0.005, rules)
    shares = shares_of(pool, found)
    assert_within_rules(pool, found, rules)
    assert rate_of(pool, shares) <= 0.005 + 1e-11

    def bound(price):
        """cᵀKc lies above its tangent at the list, and the best pairs by that tangent are easily found."""
        scores = np.sort((pool.merit - 2 * price * pool.coancestry @ shares)[pairs].sum(axis=1))
        return scores[-300:].sum() / 600 + price * (shares @ pool.coancestry @ shares + pool.ceiling(0.005))

    least = min(map(bound, np.geomspace(1, 1000, 300) * pool.merit.std()))
    assert least - 0.01 * pool.merit.std() < pool.merit @ shares <= least
    assert least < pool.merit @ optimum_contributions(pool, 0.005).shares


def test_plants_in_two_triangles_are_paired_whole():
    """Half a mating along each side of both triangles would cost nothing."""
    costs = 1.0 * (np.arange(6) // 3 != np.arange(6)[:, None] // 3)
    found = best_pairs(np.arange(6).reshape(3, 2), costs, rules_of(None, ~np.eye(6, dtype=bool), 3))
    assert sorted(found.ravel()) == list(range(6))
    assert costs[tuple(found.T)].sum() == 1
