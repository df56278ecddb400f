"""`mate` from fits and files, and its forecasts against simulated progeny."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pages import Page

import genomerit as gm
from genomerit.compute.packed import Packed
from genomerit.simulation import meiosis
from genomerit.tasks.candidates.imputation import Candidates

QUIET = {"quiet": True, "threads": 1}
CHROMOSOMES, MARKERS, OLDER = 2, 96, 160


@pytest.fixture(scope="module")
def stock():
    sizes = {"individuals": 240, "chromosomes": CHROMOSOMES, "markers": MARKERS, "generations": 3, "sires": 10}
    return gm.simulate(**sizes, history=20, heritability=[0.5, 0.4], dominance=0.25, **QUIET)


def fitted(stock, genotypes=None, **options):
    """The last generation has no records."""
    terms = options.get("terms", ["additive"])
    settings = {"trait": "trait1", "variances": dict.fromkeys([*terms, "residual"], 0.3)} | options
    return gm.fit(stock.genotypes if genotypes is None else genotypes, stock.phenotypes[:OLDER], **settings, **QUIET)


@pytest.fixture(scope="module")
def fit(stock):
    return fitted(stock)


@pytest.fixture(scope="module")
def young(stock):
    return stock.pedigree[OLDER:][["id", "sex"]].reset_index(drop=True)


def planned(fit, candidates, matings=30, **options):
    return gm.mate(fit, candidates=candidates, matings=matings, **options, **QUIET)


def half_vanraden(stock):
    dosages = stock.genotypes.dosages()
    q = dosages.mean(axis=0) / 2
    return ((dosages - 2 * q) @ (dosages - 2 * q).T / (4 * q @ (1 - q)))[OLDER:, OLDER:]


def half_tabular(pedigree):
    place, A = {own: k for k, own in enumerate(pedigree["id"])}, np.zeros((len(pedigree) + 1,) * 2)
    for k, (sire, dam) in enumerate(pedigree[["sire", "dam"]].map(lambda own: place.get(own, -1)).to_numpy()):
        A[k, :k] = A[:k, k] = (A[sire, :k] + A[dam, :k]) / 2
        A[k, k] = 1 + A[sire, dam] / 2
    return A[OLDER:-1, OLDER:-1] / 2


def pairs_of(plan):
    ids = pd.Index(plan.contributions["id"])
    return ids.get_indexer(plan.matings["sire"]), ids.get_indexer(plan.matings["dam"])


def rate_of(shares, K):
    return (shares @ K @ shares - K.mean()) / (1 - K.mean())


def assert_follows(plan, K, rate):
    sires, dams = pairs_of(plan)
    uses = np.bincount(np.append(sires, dams), minlength=len(K))
    assert list(uses) == list(plan.contributions["matings"])
    assert rate_of(plan.contributions["contribution"].to_numpy(), K) == pytest.approx(rate)
    assert rate >= rate_of(uses / uses.sum(), K) == pytest.approx(plan.summary["list"]["inbreeding_rate"])
    assert plan.matings["expected_inbreeding"].to_numpy() == pytest.approx(K[sires, dams], abs=1e-6)


def test_the_command_plans_for_candidates_without_records(stock, fit, young, command, tmp_path):
    fit.summary["options"]["report"] = False
    fit.save("fit")
    young.to_csv("young.csv", index=False)
    status, said = command("mate", "fit", "--candidates", "young.csv", "--matings", 30, "--out", "plan")
    assert status == 0, said
    tables = {name: pd.read_csv(f"plan/{name}.csv") for name in ("contributions", "matings", "frontier")}
    plan, K = gm.Results(tables, json.loads((tmp_path / "plan/summary.json").read_text())), half_vanraden(stock)
    assert_follows(plan, K, 0.01)
    assert list(plan.matings) == ["sire", "dam", "expected_merit", "expected_inbreeding"]
    (sires, dams), merit = pairs_of(plan), fit.breeding_values["breeding_value"].to_numpy()[OLDER:]
    assert (set(young["sex"][sires]), set(young["sex"][dams])) == ({"M"}, {"F"})
    assert plan.matings["expected_merit"].to_numpy() == pytest.approx((merit[sires] + merit[dams]) / 2)
    assert list(plan.contributions.groupby("sex")["contribution"].sum()) == pytest.approx([0.5, 0.5])
    assert K[sires, dams].mean() < K[np.ix_(sires, dams)].mean() - 0.02
    assert plan.frontier["gain"].is_monotonic_increasing
    page = Page(tmp_path / "plan/report.html")
    assert "Gain against inbreeding" in page.figures["frontier"]
    assert page.column("Matings", "Sire") == list(plan.matings["sire"])


def test_a_pedigree_gives_the_coancestries_and_no_close_relatives_mate(stock, fit, young):
    plan = planned(fit, young, pedigree=stock.pedigree, max_inbreeding_rate=0.03)
    assert_follows(plan, half_tabular(stock.pedigree), 0.03)
    assert plan.matings["expected_inbreeding"].max() < 0.125
    with pytest.raises(gm.InputError, match="lacks 1 of the candidates"):
        planned(fit, young, pedigree=stock.pedigree[:-1])


def test_full_sibs_mate_only_for_want_of_others(stock, fit, young):
    family = young.assign(sire=np.where(young.index < 40, "s", "t"), dam=np.where(young.index < 40, "d", "e"))
    split = family.assign(max_matings=np.where(young.index < 40, 30, 0))
    plan = planned(fit, split, pedigree=family, max_inbreeding_rate=0.5)
    assert set(plan.matings["expected_inbreeding"]) == {0.25}
    assert "close relatives" in plan.summary["warnings"][0]
    assert not planned(fit, family, pedigree=family, max_inbreeding_rate=0.5).matings["expected_inbreeding"].any()
    with pytest.raises(gm.InputError, match="keeps to --max-progeny-inbreeding"):
        planned(fit, split, pedigree=family, max_inbreeding_rate=0.5, max_progeny_inbreeding=0.2)


def test_limits_on_use_hold_for_contributions_and_matings(stock, fit, young):
    males = young.index[young["sex"] == "M"]
    worst = males[fit.breeding_values["breeding_value"].to_numpy()[OLDER + males].argmin()]
    listed = young.assign(min_matings=np.where(young.index == worst, 2, np.nan))
    plan = planned(fit, listed, max_dam_matings=1, max_sire_matings=4, max_inbreeding_rate=0.006)
    assert_follows(plan, half_vanraden(stock), 0.006)
    table, most = plan.contributions, np.where(young["sex"] == "M", 4, 1)
    assert (table["matings"] <= most).all()
    assert (60 * table["contribution"] <= most + 1e-9).all()
    assert (table["matings"][worst], 60 * table["contribution"][worst]) == pytest.approx((2, 2))


def test_an_infeasible_limit_is_refused_with_one_that_works(fit, young):
    few_males = young[(young["sex"] == "F") | (young.index < 6)]
    with pytest.raises(gm.InputError, match="lowest feasible rate") as refusal:
        planned(fit, few_males, max_inbreeding_rate=0.001)
    lowest = float(re.search(r"rate is ([\d.]+),", str(refusal.value))[1])
    assert planned(fit, few_males, max_inbreeding_rate=lowest).summary["optimum"]["inbreeding_rate"] < lowest + 1e-11
    with pytest.raises(gm.InputError, match="lowest feasible rate"):
        planned(fit, few_males, max_inbreeding_rate=lowest - 2e-6)


def test_too_few_matings_for_the_limit_are_explained(stock, fit, young):
    plan = planned(fit, young, 2)
    rate = rate_of(plan.contributions["matings"].to_numpy() / 4, half_vanraden(stock))
    assert not plan.summary["within_limit"]
    assert float(re.search(r"inbreeding is ([\d.]+),", plan.summary["warnings"][0])[1]) == pytest.approx(rate, abs=1e-6)
    assert "Raise --matings" in plan.summary["warnings"][0]


def test_carriers_are_never_paired(stock, fit, young):
    dosages, markers = stock.genotypes.dosages()[OLDER:], stock.genotypes.markers
    q = stock.genotypes.frequencies()
    rare, common = abs(q - 0.3).argmin(), abs(q - 0.7).argmin()
    carrier = np.column_stack([dosages[:, rare] > 0, dosages[:, common] < 2])
    sires, dams = pairs_of(planned(fit, young))
    assert (carrier[sires] & carrier[dams]).any(axis=0).all()
    plan = planned(fit, young, carriers=[markers["marker"][rare] + "=G", markers["marker"][common]])
    sires, dams = pairs_of(plan)
    assert not (carrier[sires] & carrier[dams]).any()
    assert_follows(plan, half_vanraden(stock), 0.01)
    assert list(plan.contributions["carries"].str.contains("=A")) == list(carrier[:, 1])


def test_a_marker_outside_the_fit_tells_carriers_and_a_missing_call_may_be_one(stock, fit, young):
    lethal = np.resize([1, np.nan, 0, 0, 0], 240)
    markers = pd.concat([stock.genotypes.markers, pd.DataFrame({"marker": ["lethal"]})])
    chip = gm.Genotypes.from_array(np.column_stack([stock.genotypes.dosages(), lethal]), stock.genotypes.ids, markers)
    sires, dams = (lethal[OLDER:][own] for own in pairs_of(planned(fit, young, genotypes=chip, carriers="lethal")))
    assert (sires == 1).any()
    assert not (((sires == 1) & (dams != 0)) | ((dams == 1) & (sires != 0))).any()


def test_carriers_keep_the_fits_call_where_later_genotypes_lack_it(stock, fit, young):
    marker = abs(stock.genotypes.frequencies() - 0.3).argmin()
    chip = stock.genotypes.take_markers(np.delete(np.arange(CHROMOSOMES * MARKERS), marker))
    plan = planned(fit, young, genotypes=chip, carriers=stock.genotypes.markers["marker"][marker])
    carrier, (sires, dams) = stock.genotypes.dosages()[OLDER:, marker] > 0, pairs_of(plan)
    assert list(plan.contributions["carries"] != "") == list(carrier)
    assert not (carrier[sires] & carrier[dams]).any()


def test_an_imputed_call_clears_nobody_of_being_a_carrier(stock, young, monkeypatch):
    older, newer = (stock.genotypes.take_individuals(own) for own in np.split(np.arange(240), [OLDER]))
    marker, perfectly = abs(stock.genotypes.frequencies() - 0.3).argmin(), Candidates(newer, np.full(80, ""), [])
    monkeypatch.setattr("genomerit.tasks.decisions.mating_parents.completed", lambda *_: perfectly)
    chip = newer.take_markers(np.delete(np.arange(CHROMOSOMES * MARKERS), marker))
    plan = planned(fitted(stock, older), young, genotypes=chip, carriers=older.markers["marker"][marker])
    assert plan.contributions["carries"].str.endswith("?").all()


def test_new_candidates_are_scored_as_predict_scores_them_on_an_index(stock, young):
    older, newer = (stock.genotypes.take_individuals(own) for own in np.split(np.arange(240), [200]))
    fit = fitted(stock, older, trait=["trait1", "trait2"])
    shuffled = newer.take_markers(np.arange(newer.shape[1])[::-1])
    plan = planned(fit, young, genotypes=shuffled, index="trait1=2,trait2=-1")
    values = fit.predict(stock.genotypes, **QUIET).breeding_values.pivot(index="id", columns="trait")["breeding_value"]
    expected = (2 * values["trait1"] - values["trait2"])[young["id"]]
    assert plan.contributions["merit"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)
    whole = planned(fit, young, genotypes=stock.genotypes, index="trait1=2,trait2=-1")
    assert plan.contributions["contribution"].to_numpy() == pytest.approx(whole.contributions["contribution"], abs=1e-6)
    with pytest.raises(gm.InputError, match="no value for 40 of the IDs"):
        planned(fit, young, index="trait1=1")
    skipping = planned(fit, young, index="trait1=1", skip_unknown=True)
    assert [*skipping.contributions["id"], *skipping.summary["dropped"][0]["names"]] == list(young["id"])
    with pytest.raises(gm.InputError, match="different genotypes"):
        planned(fit, young, genotypes=replace(stock.genotypes, ids=stock.genotypes.ids[::-1]), index="trait1=1")


@pytest.mark.parametrize("genotyped", [0, 200])
def test_pedigree_and_single_step_fits_plan_for_the_ungenotyped_and_for_later_births(stock, young, genotyped):
    herd = stock.genotypes.take_individuals(np.arange(100, genotyped)) if genotyped else "none"
    model = {} if genotyped else {"terms": ["pedigree"]}
    whole, older = (fitted(stock, herd, pedigree=stock.pedigree[:end], **model) for end in (240, 220))
    merit = whole.breeding_values.set_index("id")["breeding_value"][young["id"]].to_numpy()
    for plan in (planned(whole, young), planned(older, young, pedigree=stock.pedigree[220:])):
        assert_follows(plan, half_tabular(stock.pedigree), 0.01)
        assert plan.contributions["merit"].to_numpy() == pytest.approx(merit, abs=1e-5)


def test_new_genotypes_replace_a_single_step_value_from_the_pedigree(stock, young):
    fit = fitted(stock, stock.genotypes.take_individuals(np.arange(60, 200)), pedigree=stock.pedigree)
    newer = stock.genotypes.take_individuals(np.arange(200, 240))
    plan = planned(fit, young, genotypes=newer, progeny="f1")
    expected = fit.predict(newer, **QUIET).breeding_values["breeding_value"].to_numpy()
    assert plan.contributions["merit"][40:].to_numpy() == pytest.approx(expected)
    assert plan.summary["coancestry"] == "the markers"
    assert (plan.matings["progeny_sd"] > 0).all()


def progeny_of(herd, sire, dam, kind, size, rng):
    """By meioses: a cross, then for lines a doubled gamete or many generations of selfing."""
    calls, first = herd.calls.codes(), herd.full_phase().codes()
    codes = np.where(calls == 1, 2 - first, 3 * calls // 2).astype(np.uint8)
    selfed, parts = np.repeat(np.arange(size), 2).reshape(-1, 2), []
    for rows in np.split(np.arange(herd.shape[1]), CHROMOSOMES):
        positions, genomes = (
            herd.markers["position"].to_numpy()[rows],
            meiosis.as_genomes(Packed.from_codes(codes[rows])),
        )
        genomes = meiosis.offspring(genomes, np.tile([sire, dam], (size, 1)), positions, rng)
        for _ in range({"f1": 0, "dh": 1, "ril": 14}[kind]):
            genomes = meiosis.offspring(genomes, selfed, positions, rng)
        born = meiosis.as_packed(genomes, len(rows)).codes().T
        parts.append(np.stack([born & 1, born & 1 if kind == "dh" else born >> 1], axis=2))
    return gm.Genotypes.from_array(np.concatenate(parts, axis=1), markers=herd.markers)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("f1", {"terms": ["additive", "dominance"], "fixed_marker": "snp40"}),
        ("dh", {"terms": ["additive", "dominance"]}),
        ("ril", {"terms": ["additive", "dominance"]}),
        ("f1", {"terms": ["additive", "haplotype"], "blocks": "1snp"}),
        ("dh", {"terms": ["additive", "haplotype"], "blocks": "1snp"}),
    ],
)
def test_progeny_means_and_variances_are_those_of_simulated_progeny(stock, young, kind, model):
    fit, size, rng = fitted(stock, **model), 6000, np.random.default_rng(1)
    plan = planned(fit, young["id"], 4, progeny=kind, index="trait1=-2", max_inbreeding_rate=0.2, max_pair_matings=1)
    for cross, sire, dam in zip(plan.matings[:2].itertuples(), *pairs_of(plan), strict=False):
        born = progeny_of(stock.genotypes, OLDER + sire, OLDER + dam, kind, size, rng)
        scores = -2 * fit.predict(born, reliabilities=False, **QUIET).breeding_values[["total", "breeding_value"]]
        assert abs(scores["total"].mean() - cross.expected_merit) < 4 * scores["total"].sem()
        squares = (scores["breeding_value"] - scores["breeding_value"].mean()) ** 2
        assert abs(squares.mean() - cross.progeny_variance) < 4 * squares.sem()
        assert cross.usefulness == pytest.approx(cross.expected_merit + 1.75498 * cross.progeny_sd, abs=1e-4)


def test_dominance_decides_the_pairs_and_not_the_parents(stock, young):
    fit = fitted(stock, terms=["additive", "dominance"])
    plan = planned(fit, young, max_progeny_inbreeding=2)
    (sires, dams), q = pairs_of(plan), stock.genotypes.frequencies()
    gametes = stock.genotypes.dosages()[OLDER:] / 2 - q
    means = (-2 * (gametes * fit.model.traits["trait1"].effects["dominance"]) @ gametes.T)[np.ix_(sires, dams)]
    assert plan.matings["dominance"].to_numpy() == pytest.approx(means.diagonal())
    swapped = means + means.T - means.diagonal() - means.diagonal()[:, None]
    assert swapped.max() < 1e-3 * np.ptp(means)


def test_inbred_lines_need_no_phase_and_take_a_genetic_map(stock, young, tmp_path):
    herd = stock.genotypes
    doubled = 2 * ((herd.calls.codes() == 2) | (herd.phase.codes() == 1)).T
    fit = fitted(stock, gm.Genotypes.from_array(doubled, herd.ids, herd.markers))
    plan = planned(fit, young[["id"]], 12, max_inbreeding_rate=0.05, cm_per_mb=3, max_pair_matings=1)
    sires, dams = pairs_of(plan)
    assert plan.summary["progeny"] == "dh"
    assert len(set(map(frozenset, zip(sires, dams, strict=True)))) == 12
    morgans = 3e-8 * herd.markers["position"].to_numpy() + 100 * herd.markers["chromosome"].astype(int).to_numpy()
    gaps = (doubled[OLDER + sires] - doubled[OLDER + dams]) / 2 * fit.model.traits["trait1"].effects["additive"]
    expected = np.einsum("cl,lm,cm->c", gaps, np.exp(-2 * abs(morgans - morgans[:, None])), gaps)
    assert plan.matings["progeny_variance"].to_numpy() == pytest.approx(expected)
    sparse_map = herd.markers.assign(cM=3e-6 * herd.markers["position"])[lambda own: own.index % 4 != 1]
    sparse_map[["chromosome", "marker", "cM", "position"]].to_csv(
        tmp_path / "a.map", sep="\t", index=False, header=False
    )
    sparse_map[["marker", "chromosome", "cM"]][::-1].to_csv(tmp_path / "a.csv", index=False)
    for name in ("a.map", "a.csv"):
        options = {"max_inbreeding_rate": 0.05, "genetic_map": tmp_path / name, "max_pair_matings": 1}
        assert planned(fit, young[["id"]], 12, **options).matings["progeny_variance"].to_numpy() == pytest.approx(
            expected
        )


def test_plants_without_phase_have_no_variances_until_it_is_given(stock, young):
    fit = fitted(stock, replace(stock.genotypes, phase=None))
    plan = planned(fit, young[["id"]])
    assert "usefulness" not in plan.matings
    assert "need phased haplotypes" in plan.summary["warnings"][0]
    assert (plan.matings["sire"] != plan.matings["dam"]).all()
    assert "usefulness" in planned(fit, young[["id"]], genotypes=stock.genotypes).matings
    with pytest.raises(gm.InputError, match="need phased haplotypes"):
        planned(fit, young[["id"]], progeny="dh")


def test_the_best_plant_is_selfed_only_if_it_may_be(fit, young):
    for selfing, parents in ((False, 2), (True, 1)):
        plan = planned(fit, young[["id"]], 5, selfing=selfing, max_inbreeding_rate=1)
        assert plan.summary["optimum"]["parents"] == parents
        assert (plan.matings["sire"] == plan.matings["dam"]).all() == selfing


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda own: own.assign(sex="F"), {}, "has no males"),
        (lambda own: own.assign(sex=own["sex"].mask(own.index == 3, "")), {}, "line 4, column 'sex': '' is not a sex"),
        (lambda own: own.assign(sex=1 * (own["sex"] == "M")), {}, "is not a sex"),
        (lambda own: own.rename(columns={"sex": "geschlecht"}), {}, "seems to hold sexes"),
        (lambda own: pd.concat([own, own[:1]]), {}, "is a candidate twice"),
        (lambda own: own.assign(max_matings=0.5), {}, "is not a number of matings"),
        (lambda own: own.assign(min_matings=1), {}, "add up to 40"),
        (lambda own: own.assign(min_matings=2), {"max_dam_matings": 1}, "more matings of"),
        (lambda own: own, {"matings": 41, "max_dam_matings": 1}, "may have only 40"),
        (lambda own: own, {"matings": None}, "how many matings"),
        (lambda own: own, {"selfing": True}, "is for plants"),
        (lambda own: own[["id"]], {"max_dam_matings": 1}, "--max-parent-matings"),
        (lambda own: None, {}, "--candidates"),
        (lambda own: own, {"carriers": "snp_1"}, "Did you mean 'snp1'"),
        (lambda own: own, {"carriers": "snp1=T"}, "its alleles are 'G', 'A'"),
        (lambda own: own, {"index": "trait1:total=1"}, "do not pass on"),
    ],
)
def test_bad_input_is_refused(fit, young, change, options, message):
    with pytest.raises(gm.InputError, match=message):
        planned(fit, change(young), **options)
