from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples

import genomerit as gm
from genomerit.tasks.reading.pedigrees import pedigree_from


class Flock:
    """Gene dropping on 20 chromosomes of one Morgan. Sires s0 to s3 each have ten calves, by dams of their own."""

    def __init__(self, markers=2000, calves=40, seed=0):
        self.rng, self.genomes, self.records = np.random.default_rng(seed), {}, {}
        self.frequencies, self.map = self.rng.uniform(0.1, 0.9, markers), samples.marker_map(markers, 20)
        for k in range(4):
            self.found(f"s{k}")
        for k in range(calves):
            self.found(f"d{k}")
            self.cross(f"c{k}", f"s{k % 4}", f"d{k}")

    def found(self, name, inbred=False):
        drawn = self.rng.random((2, len(self.frequencies))) < self.frequencies
        self.genomes[name], self.records[name] = drawn[[0, 0]] if inbred else drawn, ["", ""]

    def gamete(self, genome):
        size = len(self.frequencies)
        switches = self.rng.random(size) < np.where(np.arange(size) % (size // 20), 20 / size, 0.5)
        return genome[np.cumsum(switches) % 2, np.arange(size)]

    def cross(self, name, sire, dam, doubled=False):
        genome = np.array([self.gamete(self.genomes[own]) for own in (sire, dam)])
        self.genomes[name], self.records[name] = np.array([self.gamete(genome)] * 2) if doubled else genome, [sire, dam]

    def calls(self, errors=0.005, missing=0.0):
        calls = pd.DataFrame({name: own.sum(axis=0) for name, own in self.genomes.items()}, dtype=float).T
        wrong = self.rng.random(calls.shape) < errors
        calls = (calls + wrong * self.rng.integers(1, 3, calls.shape)) % 3
        return calls.mask(self.rng.random(calls.shape) < missing)

    def pedigree(self, **changed):
        return pd.DataFrame([[name, *own] for name, own in (self.records | changed).items()], columns=COLUMNS)

    def check(self, pedigree, calls=None, without=(), **options):
        calls = (self.calls() if calls is None else calls).drop(list(without))
        results = gm.parentage(gm.Genotypes.from_array(calls, markers=self.map), pedigree=pedigree, **options)
        pedigree_from(results.pedigree)  # which refuses loops
        return results


COLUMNS = ["id", "sire", "dam"]
DAMS = [f"d{k}" for k in range(40)]


def link(results, name, role="sire"):
    row = results.parentage.set_index(["id", "role"]).loc[name, role]
    return row["verdict"], row["proposed"]


def altered(results):
    table = results.parentage
    return set(table.loc[(table["verdict"] == "excluded") | (table["proposed"] != ""), "id"])


def parents(results, name):
    return results.pedigree.set_index("id").loc[name, ["sire", "dam"]].tolist()


def warned(results, words):
    return any(words in own for own in results.summary["warnings"])


@pytest.mark.parametrize(
    ("markers", "errors", "missing", "dams"),
    [(2000, 0.005, 0, True), (2000, 0.005, 0, False), (2000, 0.025, 0.2, True), (400, 0.005, 0.02, True)],
)
def test_wrong_sires_are_replaced_and_true_parents_kept(markers, errors, missing, dams):
    flock = Flock(markers, calves=200)
    wrong = {f"c{k}": [f"s{(k + 1) % 4}", f"d{k}"] for k in range(0, 200, 19)}
    without = [] if dams else [f"d{k}" for k in range(200)]
    results = flock.check(flock.pedigree(**wrong), flock.calls(errors, missing), without)
    assert altered(results) == set(wrong)
    assert [link(results, name) for name in wrong] == [("excluded", flock.records[name][0]) for name in wrong]
    pd.testing.assert_frame_equal(results.pedigree, flock.pedigree(), check_dtype=False)
    assert results.verdicts["untested"].tolist() == [0, len(without)]
    assert results.summary["error_rate"]["estimated"] == pytest.approx(errors, rel=0.15)
    assert results.swaps.empty


def test_counts_and_inbreeding_are_those_of_the_autosomes():
    flock = Flock()
    flock.map.loc[1900:, "chromosome"] = "chrX"
    calls = flock.calls(missing=0.05)
    results = flock.check(flock.pedigree(c0=["s1", "d0"]), calls)
    x, table = calls.iloc[:, :1900], results.parentage
    differences = abs(x.loc[table["id"]].to_numpy() - x.loc[table["recorded"]].to_numpy())
    assert table["conflicts"].tolist() == np.sum(differences == 2, axis=1).tolist()
    assert table["markers"].tolist() == np.sum(differences >= 0, axis=1).tolist()
    assert table["proposed_conflicts"][0] == np.sum(abs(x.loc["c0"] - x.loc["s0"]) == 2)
    p = x.mean() / 2
    expected = x.notna().astype(float) @ (2 * p * (1 - p))
    assert np.allclose(results.individuals["inbreeding"], 1 - (x == 1).sum(axis=1) / expected)
    assert np.allclose(results.individuals["vanraden_inbreeding"], ((x - 2 * p) ** 2).sum(axis=1) / expected - 1)


@pytest.mark.parametrize("dams", [True, False])
@pytest.mark.parametrize("sire", [True, False])
def test_full_sibs_and_offspring_are_not_taken_for_the_sire(dams, sire):
    flock = Flock()
    for k in range(12):
        flock.cross(f"sib{k}", "s0", "d0")
        flock.cross(f"son{k}", "c0", f"d{k + 1}")
    wrong = {"c0": ["sib0", "d0"], "son0": ["s2", "d1"]}
    results = flock.check(flock.pedigree(**wrong), without=([] if dams else DAMS) + ([] if sire else ["s0"]))
    assert altered(results) == set(wrong)
    assert link(results, "c0") == ("excluded", "s0" if sire else "")
    assert link(results, "son0") == ("excluded", "c0")


def test_birth_dates_and_sex_say_who_is_whose_parent():
    flock = Flock()
    flock.cross("calf", "c0", "d1")
    pedigree = flock.pedigree(calf=["", ""], c0=["", ""])
    without = ["s0", "d0", "d1"]
    unsure = flock.check(pedigree, without=without)
    assert altered(unsure) == set()
    births = pedigree["id"].map({"calf": "2021-03-31", "c0": "2019-12-01"})
    dated = flock.check(pedigree.assign(born=births, sex=np.where(pedigree["id"] == "c0", "F", "")), without=without)
    assert altered(dated) == {"calf"}
    assert parents(dated, "calf") == ["", "c0"]
    assert dated.pedigree["birth"].tolist() == births.fillna("").tolist()


def test_genotypes_alone_give_the_trios():
    flock = Flock()
    results = flock.check(None)
    assert all(set(parents(results, name)) == set(own) for name, own in flock.records.items())


def test_a_single_trio_can_be_judged():
    flock = Flock(calves=1)
    assert set(flock.check(flock.pedigree(), without=["s1", "s2", "s3"]).parentage["verdict"]) == {"confirmed"}
    wrong = flock.check(flock.pedigree(c0=["s1", "d0"]), without=["s0", "s2", "s3"])
    assert wrong.parentage["verdict"].tolist() == ["excluded", "confirmed"]


def test_few_markers_confirm_nobody():
    flock = Flock(20)
    results = flock.check(flock.pedigree(c0=["s1", "d0"]), without=DAMS)
    assert set(results.parentage["verdict"]) == {"untested"}
    assert altered(results) == set()


def test_a_small_chip_a_poor_sample_and_a_failed_one():
    flock = Flock(6000)
    calls = flock.calls()
    calls.loc[["c0", "c1"], calls.columns % 8 > 0] = np.nan
    calls.loc["c2"], calls.loc["c3"] = flock.calls(0.06).loc["c2"], np.nan
    results = flock.check(flock.pedigree(c0=["s1", "d0"]), calls)
    verdicts = [link(results, f"c{k}") for k in range(4)]
    assert verdicts == [("excluded", "s0"), ("confirmed", ""), ("untested", ""), ("untested", "")]
    assert altered(results) == {"c0"}
    assert warned(results, "Genotype them again")


def test_an_undeclared_sex_chromosome_excludes_no_sire():
    flock = Flock()
    for name, genome in flock.genomes.items():
        if not name.startswith("d"):
            genome[0, -100:] = genome[1, -100:]
    results = flock.check(flock.pedigree())
    assert set(results.parentage["verdict"]) == {"confirmed"}
    assert warned(results, "chromosome '20'")


def test_swaps_and_duplicates_are_flagged():
    flock = Flock()
    flock.genomes["again"] = flock.genomes["s3"]
    flock.genomes["c20"] = flock.genomes["d20"]
    swapped = [("c4", "c6"), ("d10", "c10"), ("s1", "d39")]
    calls = flock.calls().rename(dict(swapped) | {second: first for first, second in swapped})
    results = flock.check(flock.pedigree(c3=["s0", "d3"]), calls.drop("c39"))
    assert {frozenset(own) for own in results.swaps[["id", "other_id"]].to_numpy()} == set(map(frozenset, swapped[:2]))
    individuals = results.individuals.set_index("id")
    assert individuals.loc[["again", "c20"], "duplicate_of"].tolist() == ["s3", "d20"]
    assert individuals.loc["c4", "swapped_with"] == "c6"
    assert link(results, "c3") == ("excluded", "s3")
    assert link(results, "c20", "dam") == ("untested", "")
    assert parents(results, "again") == ["", ""]
    assert warned(results, "fit hardly any of their recorded parents and offspring: 's1'")


def test_two_sires_samples_are_seen_to_be_swapped():
    flock = Flock()
    results = flock.check(flock.pedigree(), flock.calls().rename({"s0": "s1", "s1": "s0"}))
    assert results.swaps.to_numpy().tolist() == [["s1", "s0", 20]]


def test_loops_and_conflicting_rows_are_mended():
    flock = Flock()
    flock.cross("son", "c0", "d1")
    loops = {"c0": ["son", "d0"], "c1": ["c1", "d1"], "s2": ["ghost", ""], "ghost": ["c2", ""], "s3": ["c3", ""]}
    pedigree = pd.concat([pd.DataFrame([["c5", "s0", "d5"]], columns=COLUMNS), flock.pedigree(**loops)])
    results = flock.check(pedigree)
    assert [parents(results, own) for own in ("c0", "son", "c1", "c2", "c3", "c5", "s3")] == [
        flock.records[own] for own in ("c0", "son", "c1", "c2", "c3", "c5", "s3")
    ]
    assert link(results, "c0") == ("excluded", "s0")
    assert warned(results, "own ancestor")


@pytest.mark.parametrize(("chromosomes", "proposed"), [(20, "mimic"), (4, "")])
def test_a_half_sib_with_the_same_haplotype_may_be_chance_on_few_chromosomes(chromosomes, proposed):
    flock = Flock(calves=12)
    flock.map = samples.marker_map(2000, chromosomes)
    flock.genomes["mimic"] = np.array([flock.genomes["c0"][0], flock.gamete(flock.genomes["d4"])])
    flock.records["mimic"] = ["s0", "d4"]
    results = flock.check(flock.pedigree(), without=["s0", "d4"])
    assert link(results, "c0") == ("untested", proposed)


def test_selfing():
    flock = Flock()
    for k in range(6):
        flock.cross(f"self{k}", f"d{k}", f"d{k}")
    results = flock.check(flock.pedigree(self0=["s0", "d0"], self1=["", "d1"], self2=["s1", "s2"], c7=["d7", "d7"]))
    assert altered(results) == {"self0", "self1", "self2", "c7"}
    assert all(sorted(parents(results, name)) == sorted(own) for name, own in flock.records.items())


def test_inbred_lines_and_their_hybrids():
    flock = Flock(calves=0)
    for k in range(12):
        flock.found(f"p{k}", inbred=True)
    for k in range(36):
        flock.cross(f"line{k}", f"p{k % 6}", f"p{6 + k // 6}", doubled=True)
        flock.cross(f"hybrid{k}", f"p{k % 6}", f"p{6 + k // 6}")
    flock.cross("selfed", "p0", "p0")
    flock.cross("backcross", "hybrid3", "p3")
    flock.cross("three-way", "hybrid4", "p1")
    wrong = {"backcross": ["p9", "p3"], "three-way": ["p9", "p1"]}
    wrong |= {"line0": ["p1", "p6"], "hybrid1": ["p1", "p9"], "hybrid2": ["", ""]}
    results = flock.check(flock.pedigree(**wrong), without=["p11"])
    assert altered(results) == set(wrong)
    assert all(sorted(parents(results, name)) == sorted(own) for name, own in flock.records.items())
    assert [link(results, own)[0] for own in ("line1", "selfed", "line35")] == ["confirmed", "confirmed", "untested"]


def test_the_command_leaves_the_pedigree_alone(command):
    flock = Flock()
    flock.calls().to_csv("herd.csv", index_label="id", float_format="%.0f")
    flock.pedigree(c0=["s1", "d0"], s0=["-1", "-2"], **{"=<b>x": ["s0", ""]}).to_csv("pedigree.csv", index=False)
    before = Path("pedigree.csv").read_bytes()
    assert (
        command("parentage", "herd.csv", "--pedigree", "pedigree.csv", "--parent-groups", "codes", "--out", "out")[0]
        == 0
    )
    assert Path("pedigree.csv").read_bytes() == before
    assert Path("out/parentage.csv").read_text().startswith("id,role,recorded,conflicts,verdict,proposed,")
    assert {"s0,-1,-2", "c0,s0,d0", "'=<b>x,s0,"} <= set(Path("out/pedigree.csv").read_text().splitlines())
    page = Path("out/report.html").read_text("utf-8")
    assert "1 excluded" in page
    assert 'data-name="parentage"' in page
    status, said = command("parentage", "herd.csv", "--pedigree", "out/pedigree.csv", "--out", "out")
    assert (status, "would replace it" in said) == (2, True)


def test_bad_input_is_refused():
    flock = Flock(200, calves=4)
    with pytest.raises(gm.InputError, match=r"None of the IDs.*nearly match"):
        flock.check(flock.pedigree().map(str.upper))
    with pytest.raises(gm.InputError, match="ploidy 4"):
        gm.parentage(gm.Genotypes.from_array(2 * flock.calls(), ploidy=4))
    with pytest.raises(gm.InputError, match="write them as 0 and 2"):
        flock.check(flock.pedigree(), flock.calls().clip(upper=1))
    with pytest.raises(gm.InputError, match="no autosomal marker"):
        flock.check(flock.pedigree(), sex_chromosomes=range(1, 21))
